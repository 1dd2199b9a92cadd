# Scores a saved model on any data set, under any noise.
# For example: checkpoint=run/model.pt dataset=table dataset.path=labelled.csv noise=laplace
defaults:
  - dataset: null # the one that the model was trained on
  - noise: gaussian
  - command
  - _self_

checkpoint: null # a run's model.pt
seed: null # for the noise; null takes the training run's
accelerator: auto # a GPU if there is one; or cpu, or cuda

hydra:
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}

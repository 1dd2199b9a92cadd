# Fits a model, scores it on held-out bags, clean and under noise, and writes a folder of results.
# For example: dataset=table dataset.path=my.csv dataset.bag=group dataset.target=mass hydra.run.dir=run
defaults:
  - dataset: gama
  - model: auto
  - noise: gaussian
  - trainer: default
  - command
  - _self_
  - experiment: null

seed: 0 # for the first frequencies, the order of batches and the test noise
folds: null # a number replaces the validation error by that of k-fold cross-validation. Without test bags, null is 5
resume: null # the folder of an interrupted run, which goes on there with its own settings

hydra:
  run:
    dir: ${run_folder:${resume},outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  callbacks:
    summary:
      _target_: phasenet.cli.multirun.SweepSummary

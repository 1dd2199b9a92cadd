defaults:
  - dataset: gama
  - model: phase_net
  - noise: gaussian
  - trainer: default
  - command
  - _self_

seed: 0 # for the first frequencies, the order of batches and the test noise
resume: null # the folder of an interrupted run, which goes on there with its own settings

hydra:
  run:
    dir: ${run_folder:${resume},outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}

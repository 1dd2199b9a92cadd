defaults:
  - dataset: gama
  - model: robust
  - noise: gaussian
  - trainer: default
  - command
  - _self_
  - experiment: null

seed: 0 # for the first frequencies, the order of batches and the test noise
folds: null # a number replaces the validation error by that of k-fold cross-validation
resume: null # the folder of an interrupted run, which goes on there with its own settings

hydra:
  run:
    dir: ${run_folder:${resume},outputs/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}}
  sweep:
    dir: multirun/${now:%Y-%m-%d}/${now:%H-%M-%S-%f}
  callbacks:
    summary:
      _target_: phasenet.multirun.SweepSummary

# What the commands share: they log to the terminal alone, and Hydra writes no files of its own.
hydra:
  output_subdir: null
  run:
    dir: .
  job_logging:
    root:
      level: WARNING
  job:
    chdir: false
defaults:
  - override hydra/job_logging: none
  - _self_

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
  help:
    app_name: python -m phasenet.${hydra.job.config_name}
    header: ${hydra.help.app_name} [group=choice] [option=value] …
    footer: Add --cfg job to see the settings that a command line gives.
defaults:
  - override hydra/job_logging: none
  - _self_

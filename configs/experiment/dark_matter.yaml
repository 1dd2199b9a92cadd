# @package _global_
# The paper's dark-matter experiment, on simulated clusters: tuned on 3,000 validation bags and tested on 3,000.
defaults:
  - override /dataset: dark_matter
  - override /model: plrr
noise: {repeats: 100}

# @package _global_
# The authors' ridge settings for MISR1. Their bandwidth, 2, and penalty, 0.001, are among those tried.
defaults:
  - override /dataset: aerosol
  - override /model: plrr
model: {num_frequencies: 125}
noise: {repeats: 100}
folds: 3

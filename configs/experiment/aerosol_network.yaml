# @package _global_
# The authors' network settings for MISR1. Their rate and penalties are for unstandardised inputs and do not carry over.
defaults:
  - override /dataset: aerosol
  - override /model: phase_net
model: {num_frequencies: 60, bandwidth: 1.0, batch_size: 20}
trainer: {max_epochs: 100, patience: 100}
noise: {repeats: 100}
folds: 3

# Learned frequencies, phase and amplitude together, and noise added during training.
name: robust
noise: 3.0 # the noise level to prepare for, as in noise.levels; 0 is none. A data set's training_noise replaces it
use_size: false # whether the prediction may use a bag's number of points as an input
num_frequencies: 96
ridge_frequencies: 192
members: 3 # of the ensemble
width: 64 # of each member's two hidden layers
batch_size: 64 # bags; smaller if that makes fewer than 16 batches
learning_rate: 0.003
weight_decay: 0.5

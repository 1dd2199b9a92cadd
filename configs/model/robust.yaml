# Learned frequencies, phase and amplitude together, and noise added during training.
name: robust
noise: 3.0 # the noise level to prepare for, as in noise.levels; 0 is none. With dataset=gama the default is 0
use_size: false # whether the prediction may use a bag's number of points as an input
num_frequencies: 64
ridge_frequencies: 160 # of the ridge model that helps on clean bags
members: 2 # of the ensemble
width: 40 # of each member's two hidden layers
batch_size: 128 # bags; smaller if that makes fewer than 16 batches
learning_rate: 0.004
weight_decay: 0.5

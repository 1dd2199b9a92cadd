# Kernel ridge models on φ and on the cumulant function, weighted by how they do on left-out bags, beside a network.
name: auto
noise: 3.0 # the noise level to prepare for, as in noise.levels; 0 is none
use_size: false # whether the prediction may use a bag's number of points as an input
ridge_frequencies: 512 # at most, in each of the ridge models' views of a bag
num_frequencies: 64 # that the network learns
members: 2 # of its ensemble
width: 40 # of each member's two hidden layers
batch_size: 256 # bags
learning_rate: 0.004
weight_decay: 0.5

# The paper's network on learned phase features.
name: phase_net
noise: 0.0 # the noise level to prepare for, as in noise.levels; 0 is none, as in the paper
num_frequencies: 128
bandwidth: 1.5 # of the first frequencies, as a multiple of the median heuristic's
learn_frequencies: true
batch_size: 64 # bags
learning_rate: 0.002 # the frequencies take five times this
frequency_penalty: 0.0001 # on the sum of squares, with inputs and targets standardised
weight_penalty: 0.1

# How any data set is split. The shares are of all the bags.
test_fraction: 0.2 # scored once, after training
validation_fraction: 0.16 # for early stopping and tuning
split_seed: 0 # separate from seed, so that the runs of a sweep share their test bags

# How any data set is split. The shares are of all the bags.
test_fraction: 0.2 # scored once, after training; 0 scores every bag by cross-validation, and fits the model to all
validation_fraction: 0.12 # for early stopping and tuning
calibration_fraction: 0.1 # for a regression's intervals, up to 1,000 bags; 0 gives none. model=auto needs none
split_seed: 0 # separate from seed, so that the runs of a sweep share their test bags

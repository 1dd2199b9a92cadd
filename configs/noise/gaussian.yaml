# Noise added to the test bags. Each bag and feature draws a variance between 0 and level × the feature's variance.
family: gaussian
levels: [0.1, 0.25, 0.5, 1.0, 2.0, 3.0]
repeats: null # noisy copies of the test bags at each level; null is 20, or as few as 4 if the bags are many
features: null # a list of the features that get noise; null is all
protocol: paper # physical adds the noise before any absolute value, and leaves alone what is constant within bags

# Ridge regression on phase features.
name: plrr
num_frequencies: 128
# The best of these on the validation bags is kept. Bandwidths are multiples of the median heuristic's.
bandwidths: [0.0625, 0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32]
penalties: [1.0e-8, 1.0e-7, 1.0e-6, 1.0e-5, 3.0e-5, 1.0e-4, 3.0e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100]

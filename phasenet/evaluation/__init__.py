"""How good a model is: scores, noise sweeps, and what it relies on."""

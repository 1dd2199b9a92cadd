"""Fitting and scoring. Only this package imports Lightning, and only once a network is trained."""

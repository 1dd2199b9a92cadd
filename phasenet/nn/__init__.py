"""Layers, their frequencies, noise, and the encoder in front of them."""

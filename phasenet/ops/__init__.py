"""Bags, and the fused operations on them."""

"""Predictions should not change when the input or the network is perturbed."""

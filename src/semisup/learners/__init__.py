"""Predictors that are no network: linear models, trees, neighbours and blends."""

"""A generator plays against a discriminator, and a classifier learns from their game."""

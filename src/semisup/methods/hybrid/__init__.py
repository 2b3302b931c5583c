"""Guessed labels, consistency and mixing in one loss."""

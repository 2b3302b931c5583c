"""Choosing a method and a representation from the data and the budget."""

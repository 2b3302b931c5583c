"""The loss terms that methods share, as plain functions of tensors."""

"""Graph neural networks. Their names and layers are part of the format of saved models."""

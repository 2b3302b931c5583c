"""Networks: plain modules on tensors, and the pretrained encoders."""

"""Pretrained image and text encoders, through timm and transformers."""

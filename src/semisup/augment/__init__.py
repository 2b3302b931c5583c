"""Augmentation of whole batches on the device, with separate random draws for each row.

Images are float (N, C, H, W) in [0, 1]. No function changes its input.
"""

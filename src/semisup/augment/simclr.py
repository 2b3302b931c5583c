"""The views of SimCLR (Chen et al., 2020), at the strength that it uses on small images."""

import math

import torch
from torch import Tensor

from semisup.augment import color
from semisup.augment.geometry import affine, affine_matrices, uniform

_JITTER = 0.4


def crop_and_jitter(images: Tensor) -> Tensor:
    """A crop of 8% of the area or more, scaled back up; colour jitter for 80% of the images; grey for 20%."""
    stretch = uniform(images, -math.log(4 / 3), math.log(4 / 3), 1).exp()
    sides = (uniform(images, 0.08, 1, 1) * torch.cat([stretch, 1 / stretch], 1)).sqrt().clamp(max=1)
    room = (1 - sides) / 2 * uniform(images, -1, 1, 2)
    shift = torch.stack([room[:, 0] * images.shape[3], room[:, 1] * images.shape[2]], 1)
    matrices = affine_matrices(images.new_zeros(len(images)), shift=shift, zoom=1 / sides)
    images = affine(images, matrices, mode="bilinear")

    amounts = uniform(images, -_JITTER, _JITTER, 4, 1, 1, 1) * (uniform(images, 0, 1, 1, 1, 1, 1) < 0.8)
    light, contrast, saturation, hue = amounts.unbind(1)
    images = color.contrast(color.brightness(images, 1 + light), 1 + contrast)
    return color.saturation(color.hue(images, hue / 4), (1 + saturation) * (uniform(images, 0, 1, 1, 1, 1) >= 0.2))

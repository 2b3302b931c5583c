"""Covering part of an image."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.augment.geometry import uniform


def cutout(images: Tensor, share: float | Tensor = 0.5, fill: float = 0.5) -> Tensor:
    """Cutout (DeVries and Taylor, 2017): a square of `share` of the shorter side, centred anywhere."""
    side = share * min(images.shape[2:])
    side = side.ceil() if isinstance(side, Tensor) else round(side)
    return images.lerp(images.new_full((), fill), rectangle(images, side, side))


def random_erasing(images: Tensor, chance: float = 0.5) -> Tensor:
    """Random erasing (Zhong et al., 2020): noise over a rectangle of 2 to 40% of the image, wholly inside it."""
    height, width = images.shape[2:]
    area = uniform(images, 0.02, 0.4, 1) * height * width * (uniform(images, 0, 1, 1) < chance)
    aspect = uniform(images, math.log(0.3), -math.log(0.3), 1).exp()
    spans = []
    for size, length in ((height, (area * aspect).sqrt()), (width, (area / aspect).sqrt())):
        length = length.round().clamp(max=size)
        spans.append(_span(size, (uniform(images, 0, 1, 1) * (size - length + 1)).floor(), length))
    return images.lerp(torch.rand_like(images), _crossing(*spans))


def hide_and_seek(images: Tensor, grid: int = 4, chance: float = 0.5) -> Tensor:
    """Hide-and-Seek (Singh and Lee, 2017): each cell of a grid may turn the batch's mean colour."""
    hidden = (uniform(images, 0, 1, 1, grid, grid) < chance).float()
    return images.lerp(images.mean((0, 2, 3), keepdim=True), F.interpolate(hidden, images.shape[2:]))


def grid_mask(images: Tensor, gap: float = 0.6, fill: float = 0.5) -> Tensor:
    """GridMask (Chen et al., 2020): evenly spaced squares, with `gap` of their period between them."""
    period = (uniform(images, 96 / 224, 1, 1) * min(images.shape[2:])).ceil()
    spans = [
        ((torch.arange(size, device=images.device) + (uniform(images, 0, 1, 1) * period).floor()) % period)
        .lt(((1 - gap) * period).round())
        .float()
        for size in images.shape[2:]
    ]
    return images.lerp(images.new_full((), fill), _crossing(*spans))


def rectangle(images: Tensor, height: int | Tensor, width: int | Tensor) -> Tensor:
    """(N, 1, H, W) masks, each 1 in a rectangle that is centred anywhere and cut off at the borders."""
    spans = [
        _span(size, torch.randint(size, (len(images), 1), device=images.device) - length // 2, length)
        for size, length in zip(images.shape[2:], (height, width), strict=True)
    ]
    return _crossing(*spans)


def stray_stroke(images: Tensor, ink: float, chance: float) -> Tensor:
    """Draw a short straight line of the shade `ink` somewhere in the middle of a share `chance` of the images."""
    height, width = images.shape[2:]
    side = min(height, width)
    y = (torch.arange(height, device=images.device) - height * uniform(images, 0.2, 0.8, 1))[:, :, None]
    x = (torch.arange(width, device=images.device) - width * uniform(images, 0.2, 0.8, 1))[:, None, :]
    angle, half_length = uniform(images, 0, torch.pi, 1, 1), side * uniform(images, 0.07, 0.2, 1, 1)
    along = (x * angle.cos() + y * angle.sin()).abs_().sub_(half_length).clamp_(min=0)
    across = (y * angle.cos() - x * angle.sin()).abs_()
    cover = torch.maximum(along, across).neg_().add_(0.5 + side / 28).clamp_(0, 1)
    cover *= (uniform(images, 0, 1, 1, 1) < chance) * min(1.0, side / 28)
    return images.lerp(images.new_full((), ink), cover[:, None])


def _span(size: int, start: Tensor, length: int | Tensor) -> Tensor:
    offset = torch.arange(size, device=start.device) - start
    return ((offset >= 0) & (offset < length)).float()


def _crossing(rows: Tensor, columns: Tensor) -> Tensor:
    return rows[:, None, :, None] * columns[:, None, None, :]

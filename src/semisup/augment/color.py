"""Pillow's colour operations, for batches. Each strength has the shape (N, 1, 1, 1)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.data.pixels import grey


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return (images * factor).clamp_(0, 1)


def saturation(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(grey(images), images, factor)


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    return _blend(grey(images).mean((1, 2, 3), keepdim=True), images, factor)


def sharpness(images: Tensor, factor: Tensor) -> Tensor:
    """Blend with a 3×3 smoothing that weighs the centre 5 and each neighbour 1, and spares the border."""
    smooth = images.clone()
    rows = images[:, :, :-2] + images[:, :, 1:-1] + images[:, :, 2:]
    around = rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:]
    smooth[:, :, 1:-1, 1:-1] = around.add_(images[:, :, 1:-1, 1:-1], alpha=4).div_(13)
    return _blend(smooth, images, factor)


def blur(images: Tensor) -> Tensor:
    """The mean of the ring of pixels at a distance of two."""
    padded = F.pad(images, (2, 2, 2, 2), mode="replicate")
    return (25 * F.avg_pool2d(padded, 5, 1) - 9 * F.avg_pool2d(padded[:, :, 1:-1, 1:-1], 3, 1)).div_(16).clamp_(0, 1)


def hue(images: Tensor, turns: Tensor) -> Tensor:
    """Turn each colour about the axis of greys, by a share of a full turn."""
    if images.shape[1] != 3:
        return images
    angle, mean = 2 * math.pi * turns, images.mean(1, keepdim=True)
    across = (images.roll(1, 1) - images.roll(-1, 1)) / math.sqrt(3)
    return (mean + (images - mean) * angle.cos() + across * angle.sin()).clamp_(0, 1)


def posterize(images: Tensor, bits: Tensor) -> Tensor:
    step = 2 ** (8 - bits.floor())
    return _levels(images).div_(step).floor_().mul_(step / 255)


def solarize(images: Tensor, threshold: Tensor) -> Tensor:
    """Invert the values at or above `threshold`, which runs from 0 to 1."""
    return (images.sub(threshold).ge_(0) - images).abs_()


def autocontrast(images: Tensor) -> Tensor:
    darkest, brightest = images.amin((2, 3), keepdim=True), images.amax((2, 3), keepdim=True)
    flat = darkest == brightest
    return (images - darkest.masked_fill(flat, 0)).div_((brightest - darkest).masked_fill(flat, 1))


def equalize(images: Tensor) -> Tensor:
    """Flatten each channel's histogram."""
    levels = _levels(images).flatten(0, 1).flatten(1).long()
    counts = images.new_zeros(len(levels), 256).scatter_add_(1, levels, images.new_ones(1).expand(levels.shape))
    running = counts.cumsum(1)
    below_brightest = running.masked_fill(running == levels.shape[1], 0).amax(1, keepdim=True)
    # Pillow rounds this down to a whole number, which leaves images under 256 pixels unchanged.
    step = (below_brightest / 255).floor()
    table = ((running - counts + (step / 2).floor()) / step).floor_().clamp_(max=255)
    table = torch.where(step > 0, table, torch.arange(256, device=images.device))
    return table.div_(255).gather(1, levels).view(images.shape)


def thickness(images: Tensor, amount: Tensor) -> Tensor:
    """Grow bright areas by up to a pixel where `amount` is 1, and dark ones where it is -1."""
    sign = amount.sign()
    padded = F.pad(images * sign, (0, 1, 0, 1), value=-1.0)
    rows = torch.maximum(padded[:, :, :-1], padded[:, :, 1:])
    return torch.lerp(images, torch.maximum(rows[..., :-1], rows[..., 1:]).mul_(sign), amount.abs())


def _blend(base: Tensor, images: Tensor, factor: Tensor) -> Tensor:
    return (images * factor).add_(base * (1 - factor)).clamp_(0, 1)


def _levels(images: Tensor) -> Tensor:
    return (images * 255).round_().clamp_(0, 255)

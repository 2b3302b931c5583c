"""AutoAugment's published policies (Cubuk et al., 2019), as torchvision lists them."""

import re

import torch
from torch import Tensor

from semisup.augment import color
from semisup.augment.operations import MOVES, Operations, by_factor

_FACTORS = {
    "brightness": color.brightness,
    "color": color.saturation,
    "contrast": color.contrast,
    "sharpness": color.sharpness,
}
OPERATIONS = Operations(
    {
        "identity": lambda images, level: images,
        "autocontrast": lambda images, level: color.autocontrast(images),
        "equalize": lambda images, level: color.equalize(images),
        "invert": lambda images, level: 1 - images,
        "posterize": lambda images, level: color.posterize(images, 8 - (4 * level).round()),
        "solarize": lambda images, level: color.solarize(images, 1 - level),
        **{name: by_factor(operation, 1.9) for name, operation in _FACTORS.items()},
    },
    shift=150 / 331,
)


class AutoAugment:
    """Each image gets one of 25 pairs of operations, each with its chance and magnitude, and a random sign."""

    def __init__(self, policy: str) -> None:
        """`policy` is "cifar10", "svhn" or "imagenet"."""
        from torchvision import transforms

        pairs = transforms.AutoAugment(transforms.AutoAugmentPolicy(policy)).policies
        table = [[_entry(*operation) for operation in pair] for pair in pairs]
        self.table = torch.tensor(table)

    def __call__(self, images: Tensor) -> Tensor:
        for entries in self.table[torch.randint(len(self.table), (len(images),))].unbind(1):
            choices, chances, magnitudes, signed = entries.T
            signs = 2 * torch.randint(2, (len(images),)) - 1
            levels = torch.where(signed.bool(), (1 + signs * magnitudes) / 2, magnitudes)
            images = OPERATIONS.apply(images, choices.long() * (torch.rand(len(images)) < chances), levels)
        return images


def _entry(name: str, chance: float, magnitude: int | None) -> list[float]:
    name = re.sub("([XY])$", r"_\1", name).lower()
    return [OPERATIONS.names.index(name), chance, (magnitude or 0) / 9, name in (*MOVES, *_FACTORS)]

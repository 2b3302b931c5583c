"""RandAugment (Cubuk et al., 2020) with the 14 operations and the ranges that FixMatch uses."""

from torch import Tensor

from semisup.augment import color
from semisup.augment.operations import Operations

OPERATIONS = Operations(
    {
        "identity": lambda images, level: images,
        "autocontrast": lambda images, level: color.autocontrast(images),
        "equalize": lambda images, level: color.equalize(images),
        "brightness": lambda images, level: color.brightness(images, 0.05 + 0.9 * level),
        "color": lambda images, level: color.saturation(images, 0.05 + 0.9 * level),
        "contrast": lambda images, level: color.contrast(images, 0.05 + 0.9 * level),
        "sharpness": lambda images, level: color.sharpness(images, 0.05 + 0.9 * level),
        "posterize": lambda images, level: color.posterize(images, 4 + 5 * level),
        "solarize": color.solarize,
    }
)


def randaugment(images: Tensor, operations: int = 2) -> Tensor:
    """Give each image its own `operations` operations, each at a random level."""
    for _ in range(operations if len(images) else 0):
        images = OPERATIONS.apply_random(images)
    return images

"""Weak and strong views of a batch of 448 CIFAR-10 images, against Pillow image by image.

    python benchmarks/augment.py DATA

Both sides do the same work, from bytes to float batches: two shifts and flips, two RandAugment operations and
Cutout. Pillow's side is written for speed, without torchvision's wrappers.
"""

import random
import sys
import timeit

import numpy as np
import torch
from data_sets import cifar10
from PIL import Image, ImageEnhance, ImageOps

from semisup.augment.views import PhotoViews
from semisup.data.rows import Rows

GREY = (128, 128, 128)


def enhance(kind):
    return lambda image, level: kind(image).enhance(0.05 + 0.9 * level)


def warp(position, scale):
    def apply(image, level):
        matrix = [1, 0, 0, 0, 1, 0]
        matrix[position] = scale * (2 * level - 1)
        return image.transform(image.size, Image.Transform.AFFINE, matrix, fillcolor=GREY)

    return apply


OPERATIONS = [
    lambda image, level: image,
    lambda image, level: ImageOps.autocontrast(image),
    lambda image, level: ImageOps.equalize(image),
    lambda image, level: ImageOps.posterize(image, int(4 + 5 * level)),
    lambda image, level: ImageOps.solarize(image, 256 * level),
    lambda image, level: image.rotate(60 * level - 30, fillcolor=GREY),
    *map(enhance, [ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Sharpness]),
    *[warp(1, 0.3), warp(3, 0.3), warp(2, 9.6), warp(5, 9.6)],
]


def pillow_weak(padded):
    x, y = random.randrange(9), random.randrange(9)
    image = padded.crop((x, y, x + 32, y + 32))
    return ImageOps.mirror(image) if random.random() < 0.5 else image


def pillow_strong(padded):
    image = pillow_weak(padded)
    for operation in random.choices(OPERATIONS, k=2):
        image = operation(image, random.random())
    x, y = random.randrange(32), random.randrange(32)
    image.paste(GREY, (x - 8, y - 8, x + 8, y + 8))
    return image


def with_pillow(images):
    padded = [Image.fromarray(image) for image in np.pad(images, [(0, 0), (4, 4), (4, 4), (0, 0)], "reflect")]
    views = [np.stack([np.asarray(view(image)) for image in padded]) for view in (pillow_weak, pillow_strong)]
    return [torch.from_numpy(view).permute(0, 3, 1, 2) / 255 for view in views]


def with_torchvision(images):
    """What most training scripts do: torchvision's transforms on one Pillow image at a time."""
    from torchvision import transforms

    weak = [transforms.RandomCrop(32, 4, padding_mode="reflect"), transforms.RandomHorizontalFlip()]
    strong = [
        *weak,
        transforms.RandAugment(2),
        transforms.ToTensor(),
        transforms.RandomErasing(1, (0.25, 0.25), (1, 1)),
    ]
    pictures = [Image.fromarray(image) for image in images]
    views = transforms.Compose([*weak, transforms.ToTensor()]), transforms.Compose(strong)
    return [torch.stack([view(picture) for picture in pictures]) for view in views]


def batched(rows):
    batch, views = rows[torch.arange(len(rows))], PhotoViews(flip=True)
    return views.weak(batch), views.strong(batch)


def milliseconds(function, argument):
    return 1000 * np.median(timeit.repeat(lambda: function(argument), number=1, repeat=40))


if __name__ == "__main__":
    images = cifar10(sys.argv[1], "train_1")[0][:448]
    rows = Rows(torch.tensor(images).permute(0, 3, 1, 2).contiguous(), "pixels")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    peers = {
        "Pillow": milliseconds(with_pillow, images),
        "Pillow through torchvision": milliseconds(with_torchvision, images),
    }
    print(", ".join(f"{name}: {time:.1f} ms" for name, time in peers.items()))
    for count in (threads, 1):
        torch.set_num_threads(count)
        ours = milliseconds(batched, rows)
        print(
            f"semisup, {count} threads: {ours:.1f} ms;",
            ", ".join(f"{time / ours:.1f}× {name}" for name, time in peers.items()),
        )

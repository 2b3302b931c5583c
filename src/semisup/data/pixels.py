"""Images to equal-sized pixel rows in [0, 1]."""

from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.clock import Clock
from semisup.base.disk import GrowingTensor
from semisup.base.packing import saved
from semisup.base.placement import Placement
from semisup.data import decoding
from semisup.data.inputs import Images
from semisup.data.rows import Rows

_PIXELS_PER_CHUNK = 2**20
_LUMA = (0.299, 0.587, 0.114)


@saved("pixels", migrate_format_1=lambda fields: fields | {"rescales_high_depth": False})
@dataclass
class Pixels:
    height: int
    width: int
    channels: int
    black: float = 0.0
    white: float = 255.0
    from_bytes: bool = True
    """Whether training saw bytes, so that floats in [0, 1] are understood later, and the reverse."""
    rescales_high_depth: bool = False
    """Whether `black` and `white` also apply to image files of more than 8 bits. 8-bit images then keep 0 to 255."""

    @classmethod
    def for_images(cls, images: Images, height: int, width: int, channels: int | None = None) -> "Pixels":
        """Arrays and 16-bit or float files may use any range, such as 0 to 1, 0 to 16 or standard scores."""
        if not isinstance(images.values, np.ndarray):
            if (intensity_range := decoding.find_intensity_range(images.values)) is None:
                return cls(height, width, channels or 3)
            return cls(height, width, channels or 3, *intensity_range, from_bytes=False, rescales_high_depth=True)
        darkest, brightest = float(images.values.min()), float(images.values.max())
        is_high_depth = brightest > 255
        # Half precision cannot resolve a narrow range that lies far from 0.
        black = darkest if is_high_depth and brightest > darkest > brightest / 2 else min(darkest, 0.0)
        white = next((usual for usual in (1.0, 255.0) if black == 0 and usual / 2 < brightest <= usual), brightest)
        from_bytes = images.values.dtype == np.uint8 and white > 1
        channels = channels or images.values.shape[3]
        return cls(height, width, channels, black, max(white, black + 1e-12), from_bytes, is_high_depth)

    def prepare(self, inputs: Images, placement: Placement, clock: Clock) -> Rows:
        values = GrowingTensor(len(inputs))
        size = _PIXELS_PER_CHUNK // (self.height * self.width) + 1
        size = size if isinstance(inputs.values, np.ndarray) else min(size, 16 * torch.get_num_threads())
        ready = self.matched_to(inputs)
        for rows in clock.chunks("reading the images", len(inputs), size):
            values.append(ready.read(inputs, rows))
        return Rows(values.finish(), "pixels")

    def matched_to(self, images: Images) -> "Pixels":
        """The same pixels for images that come as bytes where training saw floats, or the reverse."""
        values = images.values
        if self.rescales_high_depth:
            is_8_bit = isinstance(values, np.ndarray) and values.dtype == np.uint8
            return replace(self, black=0.0, white=255.0) if is_8_bit else self
        if not isinstance(values, np.ndarray) or (values.dtype == np.uint8 and values.max() > 1):
            return replace(self, black=0.0, white=255.0) if self.white <= 1 else self
        if self.from_bytes and values.dtype.kind == "f" and values.max() <= 1:
            return replace(self, white=self.white / 255)
        return self

    def read(self, images: Images, rows: slice) -> Tensor:
        """(N, C, H, W) bytes, or half-precision floats where bytes would lose detail."""
        black, white = self.black, self.white
        if isinstance(images.values, np.ndarray):
            array = images.values[rows]
        elif self.rescales_high_depth:
            array = decoding.decode(images.values, rows, self.height, self.width, self.channels, (black, white))
            black, white = 0, 255
        else:
            array = decoding.decode(images.values, rows, self.height, self.width, self.channels)
        as_bytes = array.dtype == np.uint8 and (black, white) == (0, 255)
        batch = torch.from_numpy(array.astype(np.uint8 if as_bytes else np.float32)).permute(0, 3, 1, 2)
        if as_bytes and batch.shape[1:] == (self.channels, self.height, self.width):
            return batch
        batch = _with_channels((batch.float() - black) / (white - black), self.channels)
        if batch.shape[2:] != (self.height, self.width):
            batch = F.interpolate(batch, (self.height, self.width), mode="bicubic", antialias=True)
        batch = batch.clamp(0, 1)
        return batch.mul(255).round().byte() if as_bytes else batch.half()


def typical_size(images: Images) -> tuple[int, int, bool]:
    """The median height and width, and whether all images seem to have that size."""
    if isinstance(images.values, np.ndarray):
        return images.values.shape[1], images.values.shape[2], True
    sizes = decoding.sizes(images.values)
    height, width = np.median(sizes, axis=0)
    return round(height), round(width), bool((sizes == sizes[0]).all())


def without_unused_color(pixels: Pixels, rows: Rows) -> tuple[Pixels, Rows]:
    """Keep one channel where three are the same, as in grey pictures saved as colour files."""
    chunks, values = rows.values.split(_PIXELS_PER_CHUNK // rows.width + 1), GrowingTensor(len(rows))
    if pixels.channels != 3 or any((chunk != chunk[:, :1]).any() for chunk in chunks):
        return pixels, rows
    for chunk in chunks:
        values.append(chunk[:, :1])
    return replace(pixels, channels=1), replace(rows, values=values.finish())


def grey(images: Tensor) -> Tensor:
    if images.shape[1] == 1:
        return images
    return (images[:, :1] * _LUMA[0]).add_(images[:, 1:2], alpha=_LUMA[1]).add_(images[:, 2:3], alpha=_LUMA[2])


def _with_channels(images: Tensor, channels: int) -> Tensor:
    if images.shape[1] == channels:
        return images
    if images.shape[1] == 4:
        images = torch.lerp(torch.full_like(images[:, :3], 0.5), images[:, :3], images[:, 3:])
    if channels == 1:
        return grey(images)
    images = images.expand(-1, 3, -1, -1)
    return images if channels == 3 else F.pad(images, (0, 0, 0, 0, 0, 1), value=1.0)

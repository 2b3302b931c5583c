"""How the rows are spread, which is all that a generator or an encoder needs to fit itself to them."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows

_SAMPLE = 1024
_MOST_SAMPLE_VALUES = 2**24
_LARGEST_DENSE_IMAGE = 1024
_SMALLEST_CONVOLVED_IMAGE = 16 * 16


@saved("row-scale")
@dataclass
class RowScale:
    """Each feature is `origin + unit * value`.

    The value of a `bounded` feature lies in [0, 1]: a pixel, a flag, or whether a sparse row has an entry. That of any
    other is a standard score.
    """

    form: str
    mean: Tensor
    origin: Tensor
    unit: Tensor
    bounded: Tensor
    distance: float
    """How far a row lies from the mean row."""
    halvings: int = 0
    """The convolutions between an image and its dense layers. Small images are quicker without any."""

    @classmethod
    def of(cls, rows: Rows) -> "RowScale":
        sample = rows.spread(min(_SAMPLE, max(64, _MOST_SAMPLE_VALUES // rows.width))).cpu()
        spread, mean = torch.std_mean(sample, 0, correction=0)
        origin, unit, bounded = torch.zeros_like(mean), torch.ones_like(mean), torch.ones_like(mean, dtype=torch.bool)
        if rows.form == "sparse":
            unit = sample.sum(0) / sample.count_nonzero(0).clamp(min=1)
        elif rows.form != "pixels":
            low, high = sample.aminmax(dim=0)
            bounded = rows.binary_features()
            origin, unit = torch.where(bounded, low, mean), torch.where(bounded, high - low, spread)
        scale = cls(rows.form, mean, origin, unit, bounded, max(float(spread.norm()), 1e-6))
        return scale.convolutional() if rows.width > _LARGEST_DENSE_IMAGE else scale

    @classmethod
    def of_codes(cls, mean: Tensor, spread: Tensor) -> "RowScale":
        """For the code of another network."""
        mean, spread = mean.cpu(), spread.cpu()
        return cls("embeddings", mean, mean, spread, torch.zeros_like(mean, dtype=torch.bool), float(spread.norm()))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.mean.shape)

    def convolutional(self) -> "RowScale":
        """For networks that halve an image until it has 7 px or less. Other rows, and tiny images, stay as they are."""
        if self.form != "pixels" or self.mean[0].numel() < _SMALLEST_CONVOLVED_IMAGE:
            return self
        return replace(self, halvings=math.ceil(math.log2(max(self.shape[1:]) / 7)))

    @property
    def coarsest(self) -> tuple[int, ...]:
        """An image's height and width after its halvings."""
        return tuple(math.ceil(side / 2**self.halvings) for side in self.shape[1:])

    @property
    def per_unit(self) -> Tensor:
        """`1 / unit`, and 0 for a feature that never varies."""
        return torch.where(self.unit == 0, 0, 1 / self.unit)

    def with_flags_drawn(self, rows: Tensor) -> Tensor:
        """Each bounded feature at one of its two ends, by chance."""
        chances = ((rows - self.origin) * self.per_unit).clamp(0, 1)
        return torch.where(self.bounded, self.origin + self.unit * chances.bernoulli(), rows)

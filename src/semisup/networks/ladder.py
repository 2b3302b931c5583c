"""The Ladder network's decoder (Rasmus et al., 2015), which fits itself to an encoder's layers."""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def normalized(values: Tensor) -> Tensor:
    """Batch norm with no shift, scale or memory."""
    gain = torch.ones(values.shape[1], device=values.device)  # without one, the CPU's backward pass is slow
    return F.batch_norm(values, None, None, gain, training=True)


class Combinator(nn.Module):
    """Denoises a layer: (noisy - m(v)) * s(v) + m(v), for the signal v from above.

    m and s are a1 * sigmoid(a2 * v + a3) + a4 * v + a5, with an `a` for each unit or channel.
    """

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        initial = torch.zeros(2, 5, shape[0], *[1] * (len(shape) - 1))
        initial[:, 1] = 1
        # One axis, so that optimisers treat these as the gains and biases that they are.
        self.shape, self.a = initial.shape, nn.Parameter(initial.flatten())

    def forward(self, noisy: Tensor, above: Tensor) -> Tensor:
        mean, scale = (
            torch.addcmul(a5, a4, above).addcmul_(a1, torch.addcmul(a3, a2, above).sigmoid_())
            for a1, a2, a3, a4, a5 in self.a.view(self.shape)
        )
        return torch.addcmul(mean, noisy - mean, scale)


class Descent(nn.Module):
    """Maps a layer to the shape of the one below it."""

    def __init__(self, above: tuple[int, ...], below: tuple[int, ...]) -> None:
        super().__init__()
        self.below, self.spatial = below, len(above) == len(below) == 3
        if not self.spatial:
            self.layer: nn.Module = nn.Linear(math.prod(above), math.prod(below), bias=False)
            return
        # Where the encoder pooled, each position gives a block of positions.
        self.block = round(below[1] / above[1])
        self.layer = nn.Conv2d(
            above[0], below[0] * self.block**2, 3 if self.block == 1 else 1, padding="same", bias=False
        )

    def forward(self, values: Tensor) -> Tensor:
        if not self.spatial:
            # Channels come last in memory, as in the encoder. Mixed layouts make every later operation slow.
            return self.layer(values.flatten(1)).view(-1, *self.below[1:], self.below[0]).movedim(-1, 1)
        values = F.pixel_shuffle(self.layer(values), self.block)
        return values if values.shape[1:] == self.below else F.interpolate(values, self.below[1:])


class Decoder(nn.Module):
    def __init__(self, shapes: list[tuple[int, ...]]) -> None:
        """`shapes` are those of the layers to denoise, from the top down."""
        super().__init__()
        self.combinators = nn.ModuleList(Combinator(shape) for shape in shapes)
        self.descents = nn.ModuleList([nn.Identity(), *(Descent(*pair) for pair in itertools.pairwise(shapes))])

    def forward(self, probabilities: Tensor, noisy: list[Tensor], dtype: torch.dtype = torch.float32) -> list[Tensor]:
        """Each layer's denoised values, from the top down."""
        denoised = [probabilities]
        for descend, combine, values in zip(self.descents, self.combinators, noisy, strict=True):
            with torch.autocast(values.device.type, dtype, dtype != torch.float32, cache_enabled=False):
                above = normalized(descend(denoised[-1]))
            denoised.append(combine(values.float(), above.float()))
        return denoised[1:]

"""Codes to rows: images of any size, table rows, embeddings or sparse rows."""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Bernoulli, Normal
from torch.nn.modules.batchnorm import _BatchNorm

from semisup.networks.row_scale import RowScale

# Without a floor, a feature that can be told exactly would earn an endless likelihood.
_LEAST_DEVIATION = 0.1


class Norm(_BatchNorm):
    """Batch norm, or with `reference`, the virtual batch norm of Salimans et al. (2016).

    The first `reference` rows are then normalised among themselves, and each other row by them and itself.
    """

    reference = 0

    def _check_input_dim(self, values: Tensor) -> None:
        """Vectors and images alike."""

    def forward(self, values: Tensor) -> Tensor:
        if len(values) == 1:
            return F.batch_norm(values, self.running_mean, self.running_var, self.weight, self.bias, eps=self.eps)
        if not self.reference:
            return super().forward(values)
        fixed, rows = (part.reshape(*part.shape[:2], -1) for part in values.tensor_split([self.reference]))
        mean, square = (
            torch.lerp(fixed.pow(n).mean((0, 2), True), rows.pow(n).mean(2, True), 1 / (self.reference + 1))
            for n in (1, 2)
        )
        rows = (rows - mean) * ((square - mean.square()).clamp(min=0) + self.eps).rsqrt()
        return torch.cat([super().forward(fixed), rows * self.weight[:, None] + self.bias[:, None]]).view_as(values)


class Generator(nn.Module):
    """Its rows start out around the data's mean row. Codes may have several leading axes."""

    origin: Tensor
    unit: Tensor
    per_unit: Tensor
    bounded: Tensor
    start: Tensor

    def __init__(self, scale: RowScale, inputs: int, hidden: int, normed: bool = True) -> None:
        super().__init__()
        self.scale, self.inputs, self.hidden = scale, inputs, hidden
        self.body = (_convolutional if scale.halvings else _dense)(scale, inputs, hidden, normed)
        self.all_bounded = bool(scale.bounded.all())
        odds = ((scale.mean - scale.origin) * scale.per_unit).logit(0.02 if scale.form == "pixels" else 1e-3)
        self.register_buffer("start", odds * scale.bounded, persistent=False)
        for name in ("origin", "unit", "per_unit", "bounded"):
            self.register_buffer(name, getattr(scale, name), persistent=False)

    def outputs(self, codes: Tensor) -> Tensor:
        """The logits of bounded features, and the standard scores of the others."""
        values, shape = self.body(codes.flatten(0, -2)), self.scale.shape
        if self.scale.halvings:
            values = values[:, :, : shape[1], : shape[2]]
        return values.reshape(*codes.shape[:-1], *shape) + self.start

    def forward(self, codes: Tensor) -> Tensor:
        outputs = self.outputs(codes)
        if self.scale.form == "pixels":
            return outputs.sigmoid()
        return torch.addcmul(self.origin, self.unit, torch.where(self.bounded, outputs.sigmoid(), outputs))

    def draw(self, codes: Tensor) -> Tensor:
        return self(codes)


class Decoder(Generator):
    """p(row | code): Bernoulli for bounded features, and Gaussian with a learnt deviation for each other one."""

    def __init__(self, scale: RowScale, inputs: int, hidden: int) -> None:
        super().__init__(scale, inputs, hidden, normed=False)
        self.noise = None if self.all_bounded else nn.Parameter(torch.full(scale.shape, -0.5))

    def deviation(self) -> Tensor:
        assert self.noise is not None
        # Doubled, so that it settles within a short run.
        return _LEAST_DEVIATION + F.softplus(2 * self.noise + 1)

    def surprise(self, codes: Tensor, rows: Tensor) -> Tensor:
        """-log p(row | code), summed over the features. A mean would let the prior silence the code."""
        outputs, values = self.outputs(codes), (rows - self.origin) * self.per_unit
        density = Bernoulli(logits=outputs, validate_args=False).log_prob(values.clamp(0, 1))
        if not self.all_bounded:
            gaussian = Normal(outputs, self.deviation(), validate_args=False).log_prob(values)
            density = torch.where(self.bounded, density, gaussian)
        return -density.flatten(codes.ndim - 1).sum(-1)

    def draw(self, codes: Tensor) -> Tensor:
        """Bounded features stay at their means."""
        rows = self(codes)
        if self.all_bounded:
            return rows
        return rows + torch.randn_like(rows) * self.deviation() * self.unit * ~self.bounded


def channel_widths(scale: RowScale, hidden: int) -> list[int]:
    """For an image, from the coarsest grid to the finest."""
    return [min(hidden, math.ceil(hidden / 8) * 2**level) for level in reversed(range(scale.halvings))]


def _dense(scale: RowScale, inputs: int, hidden: int, normed: bool) -> nn.Module:
    layers: list[nn.Module] = []
    for width in (inputs, hidden):
        layers += [nn.Linear(width, hidden, bias=not normed), Norm(hidden) if normed else nn.Identity(), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(hidden, math.prod(scale.shape)))


def _convolutional(scale: RowScale, inputs: int, hidden: int, normed: bool) -> nn.Module:
    widths = [*channel_widths(scale, hidden), scale.shape[0]]
    grid = (widths[0], *scale.coarsest)
    layers: list[nn.Module] = [nn.Linear(inputs, math.prod(grid)), nn.Unflatten(1, grid)]
    for wide, narrow in itertools.pairwise(widths):
        layers += [Norm(wide) if normed else nn.Identity(), nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, 2, 1)]
    return nn.Sequential(*layers)

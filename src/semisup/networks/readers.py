"""The encoders and discriminators that work beside a classifier. They have no batch norm, so rows stay independent."""

import itertools
import math

import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Normal

from semisup.networks.generator import channel_widths
from semisup.networks.mlp import GaussianNoise
from semisup.networks.row_scale import RowScale

_LEAK = 0.2
_NOISE, _NOISE_ON_PIXELS = 0.6, 1.2
# Adam moves every weight alike, so a longer row would move a dense layer's sums too far in one step.
_LONGEST_DENSE_ROW = 8.0


def gaussian(outputs: Tensor) -> Normal:
    """The first half of `outputs` are the means. Deviations start small, so that a decoder can read the code."""
    mean, spread = outputs.chunk(2, -1)
    return Normal(mean, F.softplus(spread - 1) + 1e-3, validate_args=False)


def tamed(codes: Tensor) -> Tensor:
    """Smoothly held below twice the length of standard noise.

    An encoder that plays against a discriminator can otherwise always gain by making its codes longer.
    """
    return codes * (1 + codes.square().mean(-1, True) / 4).rsqrt()


class Reader(nn.Module):
    """Rows to `hidden` features."""

    mean: Tensor

    def __init__(self, scale: RowScale, hidden: int) -> None:
        super().__init__()
        self.register_buffer("mean", scale.mean, persistent=False)
        width, layers = scale.mean.numel(), list[nn.Module]()
        self.gain = min(math.sqrt(width), math.inf if scale.halvings else _LONGEST_DENSE_ROW) / scale.distance
        if scale.halvings:
            widths = [scale.shape[0], *reversed(channel_widths(scale, hidden))]
            for narrow, wide in itertools.pairwise(widths):
                layers += [nn.Conv2d(narrow, wide, 3, 2, 1), nn.LeakyReLU(_LEAK)]
            width = widths[-1] * math.prod(scale.coarsest)
        self.body = nn.Sequential(*layers, nn.Flatten(), nn.Linear(width, hidden), nn.LeakyReLU(_LEAK))

    def forward(self, rows: Tensor) -> Tensor:
        return self.body((rows - self.mean) * self.gain)


class Joint(nn.Module):
    """One hidden layer on several inputs. They broadcast, so a row meets every class without being read again."""

    def __init__(self, inputs: list[int], hidden: int, outputs: int) -> None:
        super().__init__()
        self.parts = nn.ModuleList(nn.Linear(width, hidden, bias=not n) for n, width in enumerate(inputs))
        self.last = nn.Linear(hidden, outputs)

    def features(self, *inputs: Tensor) -> Tensor:
        first, *others = (part(values) for part, values in zip(self.parts, inputs, strict=True))
        return F.leaky_relu(sum(others, first), _LEAK)

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.last(self.features(*inputs))


class RowNetwork(nn.Module):
    """A row, and any codes of the widths `beside`, to `outputs` values: an encoder or a discriminator."""

    def __init__(self, scale: RowScale, hidden: int, outputs: int, *beside: int) -> None:
        super().__init__()
        self.reader, self.joint = Reader(scale, hidden), Joint([hidden, *beside], hidden, outputs)

    def features(self, rows: Tensor, *codes: Tensor) -> Tensor:
        return self.joint.features(self.reader(rows), *codes)

    def forward(self, rows: Tensor, *codes: Tensor) -> Tensor:
        return self.joint.last(self.features(rows, *codes))


class LabelDiscriminator(RowNetwork):
    """d(row, class) for every class at once: a score of the row plus one of the pair (Miyato and Koyama, 2018).

    Noise on its input keeps the generator from settling on one row for each class.
    """

    def __init__(self, scale: RowScale, hidden: int, classes: int) -> None:
        super().__init__(scale, hidden, 1 + classes)
        share = _NOISE_ON_PIXELS if scale.form == "pixels" else _NOISE
        self.noise = GaussianNoise(share * scale.distance / math.sqrt(scale.mean.numel()))

    def of_every_class(self, rows: Tensor) -> Tensor:
        scores = super().forward(self.noise(rows))
        return scores[:, :1] + scores[:, 1:]

    def forward(self, rows: Tensor, *codes: Tensor) -> Tensor:
        (labels,) = codes
        return self.of_every_class(rows).gather(1, labels[:, None])


class CodedHead(nn.Module):
    """Class scores from a network's features and a Gaussian code of the row, which has an encoder of its own."""

    def __init__(self, scale: RowScale, features: int, latent: int, hidden: int, classes: int) -> None:
        super().__init__()
        self.scale, self.sizes = scale, [features, latent, hidden, classes]
        self.encoder = RowNetwork(scale, hidden, 2 * latent)
        self.joint = Joint([features, latent], hidden, classes)

    def encode(self, rows: Tensor) -> Normal:
        code = gaussian(self.encoder(rows))
        return Normal(tamed(code.mean), tamed(code.stddev), validate_args=False)

    def forward(self, features: Tensor, codes: Tensor) -> Tensor:
        return self.joint(features, codes)

"""Fully connected networks for table rows, embeddings and flattened images."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

DEEP_WIDTHS = (1000, 500, 250, 250, 250)


class GaussianNoise(nn.Module):
    def __init__(self, deviation: float) -> None:
        super().__init__()
        self.deviation = deviation

    def forward(self, x: Tensor) -> Tensor:
        return x.add(torch.randn_like(x), alpha=self.deviation) if self.training else x


def mlp(shape: tuple[int, ...], dropout: float) -> tuple[nn.Module, int]:
    layers = [nn.Linear(math.prod(shape), 256), nn.ReLU(), nn.Dropout(dropout), nn.Linear(256, 256), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *layers), 256


def normed_mlp(shape: tuple[int, ...], dropout: float, widths: tuple[int, ...] = (256, 256)) -> tuple[nn.Module, int]:
    """With batch norm in every layer, which gives the Ladder network its rungs."""
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in itertools.pairwise((math.prod(shape), *widths)):
        layers += [nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs), nn.ReLU(), nn.Dropout(dropout)]
    return nn.Sequential(*layers), widths[-1]


def linear(shape: tuple[int, ...], dropout: float) -> tuple[nn.Module, int]:
    """No activation. On sparse rows it is the sum of a vector per word, as in fastText.

    Its input is centred, so guesses cannot all drift into one class, as an MLP's do on wide rows with few labels.
    """
    words = nn.Linear(math.prod(shape), 32, bias=False)
    nn.init.normal_(words.weight, std=0.002)  # words that training never reaches should say nothing
    return nn.Sequential(nn.Flatten(), words, nn.Dropout(dropout)), 32


def noisy_mlp(shape: tuple[int, ...], dropout: float) -> tuple[nn.Module, int]:
    """The weight-normalised discriminator of Salimans et al. (2016), with noise before every layer."""
    layers: list[nn.Module] = [nn.Flatten()]
    width = math.prod(shape)
    for index, wider in enumerate(DEEP_WIDTHS):
        linear = nn.Linear(width, wider)
        nn.init.kaiming_normal_(linear.weight)
        layers += [GaussianNoise(0.5 if index else 1.0), weight_norm(linear), nn.ReLU(), nn.Dropout(dropout)]
        width = wider
    return nn.Sequential(*layers), width

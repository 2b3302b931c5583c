"""Small dense networks on a network's features."""

import copy
import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.clock import Clock
from semisup.base.packing import saved
from semisup.data.rows import Rows
from semisup.networks.predictor import NetworkPredictor, OnFeatures


def dense_head(*widths: int, dropout: float = 0.0) -> nn.Sequential:
    """Linear layers from the first width to the last, with ReLU between them and dropout before each."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Dropout(dropout), nn.Linear(inputs, outputs), nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def folded(weight: Tensor, bias: Tensor, head: nn.Sequential) -> nn.Sequential:
    """A copy of `head` whose first linear layer also does the linear map before it."""
    head = copy.deepcopy(head)
    first = next(layer for layer in head if isinstance(layer, nn.Linear))
    first.bias.data, first.weight.data = first(bias).detach(), (first.weight @ weight).detach()
    return head


@saved("heads")
@dataclass
class HeadsPredictor(OnFeatures):
    """The mean probabilities of dense heads on a network's features."""

    heads: list[list[list[Tensor]]]
    """For each head, each layer's weight and bias."""

    @classmethod
    def of(cls, trunk: NetworkPredictor, heads: Iterable[nn.Module]) -> "HeadsPredictor":
        layers = [[layer for layer in head.modules() if isinstance(layer, nn.Linear)] for head in heads]
        return cls(trunk, [[[p.detach().clone() for p in layer.parameters()] for layer in head] for head in layers])

    def build(self, device: torch.device) -> None:
        self.heads = [[[part.to(device) for part in layer] for layer in head] for head in self.heads]

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.of_batch(rows[index])

    def of_batch(self, batch: Tensor) -> Tensor:
        features, votes = self.trunk.network.features(batch), []
        for *hidden, last in self.heads:
            values = features
            for layer in hidden:
                values = F.linear(values, *layer).relu_()
            votes.append(F.linear(values, *last).log_softmax(-1))
        return torch.stack(votes).logsumexp(0)


@saved("open-set")
@dataclass
class OpenSetPredictor(OnFeatures):
    """A network with a yes-or-no head for each class. A row is as novel as its class's head says no."""

    weight: Tensor
    bias: Tensor

    def build(self, device: torch.device) -> None:
        self.weight, self.bias = self.weight.to(device), self.bias.to(device)

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.trunk(rows, index)

    def scores_and_novelty(self, rows: Rows, clock: Clock | None = None) -> tuple[Tensor, Tensor]:
        def both(index: Tensor) -> Tensor:
            scores, features = self.trunk.network.scores_and_features(rows[index])
            belongs = F.linear(features, self.weight, self.bias).gather(1, scores.argmax(1, keepdim=True))
            return torch.cat([scores, (-belongs).sigmoid()], 1)

        joined = self.in_batches(both, rows, None, clock)
        return joined[:, :-1], joined[:, -1]

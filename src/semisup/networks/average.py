"""A running average of a network's weights."""

import copy
from typing import Any, cast

import torch
from torch import Tensor, nn

from semisup.networks.modes import held_statistics, noiseless
from semisup.networks.network import Network


class Average(nn.Module):
    """A copy of `source` that follows it over the last `span` of a stage. The engine updates it after each step.

    Until `span` has gone by, it is the plain mean of all steps, so the initial weights never linger.
    Its batch-norm statistics are its own: a teacher gathers them as it runs, and a predictor recomputes them.
    """

    def __init__(self, source: Network, span: float) -> None:
        super().__init__()
        self.network = copy.deepcopy(source).requires_grad_(False)
        self.span = span
        pairs = list(zip(self.network.parameters(), source.parameters(), strict=True))
        self._averaged, self._followed = [mine for mine, _ in pairs], [theirs for _, theirs in pairs]
        self._source = [source]  # in a list, so that the source is not registered twice

    def forward(self, rows: Tensor) -> Tensor:
        return self.network(rows)

    @torch.no_grad()
    def predict(self, rows: Tensor) -> Tensor:
        """Probabilities without noise, by the batch's own statistics, since a mere follower gathers none."""
        with noiseless(self.network), held_statistics(self.network):
            return self.network(rows).softmax(-1)

    @torch.no_grad()
    def update(self, progress: float, advance: float) -> None:
        """Take in a step that moved the stage on by `advance`, to `progress`."""
        rate = advance / max(advance, min(self.span, progress))
        torch._foreach_lerp_(self._averaged, self._followed, rate)  # type: ignore[arg-type]

    @torch.no_grad()
    def snapshot(self) -> Network:
        """A copy with the averaged weights and the source's buffers."""
        network = copy.deepcopy(self.network)
        for mine, theirs in zip(network.buffers(), self._source[0].buffers(), strict=True):
            mine.copy_(theirs)
        return network


class Followed(Average):
    """The average of a module that predicts together with the averaged network."""

    def __init__(self, source: nn.Module, span: float) -> None:
        super().__init__(cast(Network, source), span)

    @property
    def module(self) -> Any:
        return self.network

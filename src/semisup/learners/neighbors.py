"""Predicting for new rows from the training rows nearest to them."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows
from semisup.graphs.neighbors import Search
from semisup.graphs.space import Space
from semisup.networks.predictor import Predictor


@saved("neighbors")
@dataclass
class NeighborPredictor(Predictor):
    """A vote by inverse squared distance, so a training row gets its own probabilities back."""

    retained_data = "the coordinates and predictions of its training rows"

    space: Space
    points: Tensor
    probabilities: Tensor
    count: int
    reach: float
    """Well beyond this distance from all points, the vote fades into even shares."""
    metric: Tensor | None = None

    @cached_property
    def search(self) -> Search:
        return Search(self.points, self.count)

    def __getstate__(self) -> dict[str, object]:
        """A copy or a pickle builds its own search."""
        return {name: value for name, value in vars(self).items() if name != "search"}

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        queries = self.space(rows, index)
        distances, found = self.search(queries if self.metric is None else queries @ self.metric)
        weights = 1 / (distances / distances[:, -1:].clamp(min=1e-20) + 1e-9)
        vote = (weights[:, :, None] * self.probabilities[found]).sum(1) / weights.sum(1, keepdim=True)
        evidence = ((4 * self.reach**2 + 1e-8) / distances[:, :1]).clamp(max=1) ** 2
        return torch.lerp(torch.full_like(vote, 1 / vote.shape[1]), vote, evidence).clamp(min=1e-12).log()

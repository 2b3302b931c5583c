"""Predictors of numbers from the values of the nearest rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from scipy.spatial import KDTree
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows
from semisup.graphs.space import Space
from semisup.learners.aggregation import MIN_GROUP_SIZE, RowGroups
from semisup.networks.predictor import Predictor, Wrapping


@saved("nearest-mean", migrate_format_1=lambda fields: fields | {"is_aggregated": False})
@dataclass
class NearestMean(Predictor):
    """The mean of the `values` of the nearest points, by the Minkowski distance of that `order`."""

    space: Space
    points: Tensor
    values: Tensor
    count: int
    order: float = 2.0
    is_aggregated: bool = False
    """Whether `points` and `values` are group means instead of single rows."""

    @property
    def retained_data(self) -> str | None:
        return None if self.is_aggregated else "the coordinates and target values of its training rows"

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points.numpy())

    def nearest(self, queries: Tensor) -> tuple[Tensor, Tensor]:
        """Distances in rising order, and positions."""
        count = min(self.count, len(self.points))
        distances, found = self._tree.query(queries.numpy(), count, p=self.order, workers=torch.get_num_threads())
        return torch.from_numpy(distances).float().view(-1, count), torch.from_numpy(found).view(-1, count)

    def aggregate_points(self) -> Self:
        """Replace the points by group means. Each is repeated in proportion to its rows, to preserve the density."""
        groups = RowGroups.fit(self.points, len(self.points))
        means = replace(self, points=groups.compute_means(self.points), count=1)
        row_counts = means.nearest(self.points)[1][:, 0].bincount(minlength=len(groups))
        selected = torch.repeat_interleave((row_counts / MIN_GROUP_SIZE).round().long().clamp(min=1))
        values, count = groups.compute_means(self.values), max(1, round(self.count * len(selected) / len(self.points)))
        return replace(self, points=means.points[selected], values=values[selected], count=count, is_aggregated=True)

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.values[self.nearest(self.space(rows, index))[1]].mean(1)


@saved("surroundings")
@dataclass
class Surroundings:
    """Two more columns for a row: the mean of its neighbours' values, and how far away those lie."""

    neighbors: NearestMean
    center: Tensor
    scale: Tensor

    def __call__(self, rows: Rows, index: Tensor) -> Rows:
        distances, found = self.neighbors.nearest(self.neighbors.space(rows, index))
        around = torch.cat([self.neighbors.values[found].mean(1), (distances.mean(1, True) + 1e-3).log()], 1)
        return Rows(torch.cat([rows[index].cpu(), (around - self.center) / self.scale], 1), "columns")


@saved("with-surroundings")
@dataclass
class WithSurroundings(Wrapping):
    surroundings: Surroundings

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.inner.scores(self.surroundings(rows, index))

"""k-means, with the rule that assigns points to centres left open."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.graphs.space import Space
from semisup.learners.linear import LinearPredictor

Assignment = Callable[[Tensor], Tensor]
"""From the squared distances (points, centres) to a cluster for each point."""
# Real clusters spread along few directions, however many there are. Counting all would make every guess sure.
_EFFECTIVE_DIMENSIONS = 8


@dataclass
class Partition:
    centers: Tensor
    clusters: Tensor
    cost: float
    """The sum of the points' squared distances to their centres."""

    def predictor(self, space: Space) -> LinearPredictor:
        """The nearest centre wins."""
        variance = self.cost / len(self.clusters) / min(self.centers.shape[1], _EFFECTIVE_DIMENSIONS)
        variance += 1e-4 * float(self.centers.square().mean()) + 1e-12
        return LinearPredictor(torch.cat([self.centers.T, -self.centers.square().sum(1)[None] / 2]) / variance, space)


def squared_distances(points: Tensor, centers: Tensor) -> Tensor:
    distances = torch.addmm(centers.square().sum(1), points, centers.T, alpha=-2)
    return distances.add_(points.square().sum(1, keepdim=True)).clamp_(min=0)


def nearest_center(distances: Tensor) -> Tensor:
    return distances.min(1).indices


def means_of(points: Tensor, clusters: Tensor, count: int) -> Tensor:
    sums = points.new_zeros(count, points.shape[1]).index_add_(0, clusters, points)
    return sums / clusters.bincount(minlength=count).clamp(min=1)[:, None]


def first_centers(points: Tensor, seeds: Tensor, count: int) -> Tensor:
    """The mean of each class of `seeds`, where -1 is none, and then the draws of greedy k-means++."""
    known = seeds >= 0
    centers = means_of(points[known], seeds[known], int(seeds.max()) + 1)
    if not len(centers):
        centers = points[torch.randint(len(points), (1,))]
    gaps = squared_distances(points, centers).amin(1)
    while len(centers) < count:
        drawn = points[(gaps + 1e-20).multinomial(4, replacement=True)]
        left = torch.minimum(gaps[:, None], squared_distances(points, drawn))
        best = left.sum(0).argmin()
        centers, gaps = torch.cat([centers, drawn[best][None]]), left[:, best]
    return centers


def lloyd(points: Tensor, centers: Tensor, most_rounds: int, assign: Assignment = nearest_center) -> Partition:
    """It stops once a round gains less than a part in ten thousand."""
    partition, count = Partition(centers, torch.zeros(0), torch.inf), len(centers)
    for _ in range(most_rounds):
        distances = squared_distances(points, centers)
        clusters = assign(distances)
        gaps = distances.gather(1, clusters[:, None])[:, 0]
        centers, empty = means_of(points, clusters, count), clusters.bincount(minlength=count) == 0
        centers[empty] = points[gaps.topk(int(empty.sum())).indices]
        before, partition = partition.cost, Partition(centers, clusters, float(gaps.sum()))
        if abs(before - partition.cost) <= 1e-4 * partition.cost:
            break
    return partition

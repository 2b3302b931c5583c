from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.data.constraints import Constraints
from semisup.data.rows import total_variance
from semisup.engine.run import Run
from semisup.learners.constrained import only_pinned
from semisup.learners.kmeans import Assignment, Partition, first_centers
from semisup.methods.classical.clustering import KMeansLike


@documented
@dataclass(kw_only=True)
class PCKMeans(KMeansLike):
    """k-means that pays a price for each pair that it breaks, and so withstands some wrong pairs.

        minimise Σ |x - centre(x)|² + weight * variance * (the broken pairs)

    Rows change cluster one by one for as long as that pays. The largest groups of must-linked rows that are known to
    lie apart give the first centres. Seeds keep their clusters.

    Departures: the price is in units of the rows' variance, so that it suits any data. Only given pairs cost, not those
    that follow from them.
    """

    name = "pck-means"
    citation = "Basu, Banerjee and Mooney (2004), Active Semi-Supervision for Pairwise Constrained Clustering"

    weight: float = setting(1.0, "The price of a broken pair, as a share of a row's variance.", low=0)

    def price(self, points: Tensor) -> float:
        return self.weight * total_variance(points.numpy())

    def cost(self, partition: Partition, constraints: Constraints, points: Tensor) -> float:
        return partition.cost + self.price(points) * constraints.broken(partition.clusters.numpy())

    def start(self, points: Tensor, seeds: Tensor, constraints: Constraints, count: int) -> Tensor:
        groups, apart = torch.from_numpy(constraints.groups), torch.from_numpy(constraints.apart)
        sizes, seeds = groups.bincount(), seeds.clone()
        if not (seeds >= 0).any():
            open_groups = sizes > 2  # two rows are a worse start than a draw, which a restart can at least repeat
            for cluster in range(count):
                if not open_groups.any():
                    break
                largest = (sizes * open_groups).argmax()
                seeds[groups == largest] = cluster
                open_groups &= torch.isin(torch.arange(len(sizes)), apart.flip(1)[apart == largest])
        return first_centers(points, seeds, count)

    def assignment(self, run: Run, constraints: Constraints, points: Tensor) -> Assignment:
        must = constraints.must[constraints.must[:, 0] != constraints.must[:, 1]]
        pairs = torch.cat([torch.from_numpy(must), torch.from_numpy(constraints.cannot)])
        prices = self.price(points) * torch.tensor([-1.0] * len(must) + [1.0] * len(constraints.cannot))
        involved, pairs = pairs.unique(return_inverse=True)

        def assign(costs: Tensor) -> Tensor:
            costs = only_pinned(costs, run.data.targets)
            clusters = costs.min(1).indices
            clusters[involved] = settled(costs[involved], pairs, prices)
            return clusters

        return assign


def settled(costs: Tensor, pairs: Tensor, prices: Tensor) -> Tensor:
    """Clusters from which no row gains by moving. A pair pays its price if its rows share a cluster."""
    (own, other), prices = torch.cat([pairs, pairs.flip(1)]).T, prices.repeat(2)[:, None].double()
    costs, clusters = costs.double(), costs.argmin(1)
    while len(costs):
        total = costs.index_add(0, own, prices * F.one_hot(clusters[other], costs.shape[1]))
        least, best = total.min(1)
        gains = total.gather(1, clusters[:, None])[:, 0] - least
        if not (gains > 1e-9).any():
            break
        # Of two linked rows only one moves at a time, or they could swap places for ever.
        turn = gains.argsort(stable=True).argsort()
        moves = (gains > 1e-9) & (turn >= turn.scatter_reduce(0, own, turn[other], "amax"))
        clusters = best.where(moves, clusters)
    return clusters

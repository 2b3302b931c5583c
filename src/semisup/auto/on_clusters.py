"""`auto` for clustering: the pairs choose among many partitions, and a metric learnt from the winner refines it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from semisup.auto.distillation import distill_predictor
from semisup.auto.manifolds import class_metric
from semisup.auto.pool import are_embeddings
from semisup.data.constraints import Constraints
from semisup.data.rows import evenly
from semisup.data.tasks import Clustering
from semisup.engine.run import Run
from semisup.graphs.graph import Graph
from semisup.graphs.operators import symmetric
from semisup.graphs.space import Space
from semisup.learners.constrained import assign_keeping
from semisup.learners.kmeans import first_centers, lloyd, means_of, squared_distances
from semisup.learners.neighbors import NeighborPredictor
from semisup.networks.predictor import Predictor

_DIMENSIONS, _NEIGHBORS, _MOST_ROWS = 128, 10, 10_000
_REFINEMENTS, _LLOYD_ROUNDS = 2, 20
# In broken pairs: what a partition pays for the logarithm of its spread, in the smoothed and the diffusion view, and
# at most, so that enough pairs can overrule the data's own clusters.
_SPREAD_PRICES, _MOST_FOR_SPREAD = (12.0, 6.0), 8.0
_MERGING_PRICE = 10.0


def cluster(run: Run, most_rows: int) -> Predictor:
    data, task = run.data, run.data.task
    assert isinstance(task, Clustering)
    given, everyone = task.constraints, torch.arange(len(data.rows))
    tied = torch.from_numpy(np.vstack([given.must, given.cannot])).flatten()
    most_rows = max(min(most_rows, _MOST_ROWS), 2 * task.outputs)
    index = torch.cat([tied, data.labeled, evenly(everyone, most_rows)]).unique()
    space = Space.fit(data.rows, index, _DIMENSIONS, are_embeddings(data.rows))
    must, cannot = (np.searchsorted(index.numpy(), pairs) for pairs in (given.must, given.cannot))
    search = PartitionSearch(
        space(data.rows, index),
        space.unit_length,
        replace(given, must=must, cannot=cannot, groups=given.groups[index.numpy()]),
        data.targets[index],
        task.outputs,
    )
    clusters, description = search.best_partition(run)
    for _ in range(_REFINEMENTS):
        metric, graph, shares, clusters = search.refined(clusters)
    predictor = NeighborPredictor(space, search.points @ metric, shares, _NEIGHBORS, graph.reach, metric)
    run.assigned = torch.full_like(everyone, -1).index_copy_(0, index, clusters)
    run.findings |= {"partition": description, "broken_by_the_data_alone": search.broken_at_first}
    return distill_predictor(predictor, data, most_rows)


class PartitionSearch:
    def __init__(self, points: Tensor, unit_length: bool, constraints: Constraints, seeds: Tensor, count: int) -> None:
        self.points, self.unit_length, self.constraints, self.seeds = points, unit_length, constraints, seeds
        self.count, self.keep = count, partial(assign_keeping, constraints=constraints)
        must, cannot = _pairs_among(seeds)
        self.must = torch.cat([torch.from_numpy(constraints.must), must])
        self.cannot = torch.cat([torch.from_numpy(constraints.cannot), cannot])
        self.broken_at_first = 0

    def best_partition(self, run: Run) -> tuple[Tensor, str]:
        """Clusters that may still break constraints, numbered as the seeds are."""
        graph, count = self._graph(self.points), self.count
        views = self._views(graph)
        sizes = [
            min(size, len(self.points))
            for size in (count, count * 3 // 2 + 1, count + 1, 3 * count, count + 2, 2 * count, count)
        ]
        attempts = [(name, size) for size in sizes for name in views]

        def attempt(number: int) -> Tensor:
            (name, size), seeds = attempts[number], self.seeds if number % 2 == 0 else torch.full_like(self.seeds, -1)
            pieces = lloyd(views[name], first_centers(views[name], seeds, size), _LLOYD_ROUNDS).clusters
            return self._merged(views[name], pieces, size)

        first, seconds = run.timed(lambda: attempt(0))
        found = [first, *(attempt(number + 1) for number in run.rounds(len(attempts) - 1, 30 * seconds, "clustering"))]
        prices = zip(_SPREAD_PRICES, views.values(), strict=False)
        spreads = sum(price * torch.stack([_log_spread(view, own, count) for own in found]) for price, view in prices)
        spreads = spreads - _MOST_FOR_SPREAD * torch.tensor([self._are_islands(graph, own) for own in found])
        spreads = spreads - spreads.min()
        broken = torch.tensor([self._broken(own) for own in found])
        best = int((broken + spreads.clamp(max=_MOST_FOR_SPREAD) + 1e-3 * spreads).argmin())
        self.broken_at_first = self.constraints.broken(found[int(spreads.argmin())].numpy())
        name, size = attempts[best]
        return self._numbered(found[best]), f"k-means on {name}" + f", merged from {size} clusters" * (size > count)

    def refined(self, clusters: Tensor) -> tuple[Tensor, Graph, Tensor, Tensor]:
        """The metric in which `clusters` are round, its graph, and each row's new shares and cluster."""
        metric = class_metric(self.points, clusters.unique(return_inverse=True)[1], 0.3 if self.unit_length else 0.1)
        graph = self._graph(self.points @ metric)
        votes = graph.smooth(F.one_hot(clusters, self.count).float(), 10, keep=0.02)
        smoothed = self._smoothed(graph, self.points @ metric)
        moved = lloyd(smoothed, means_of(smoothed, clusters, self.count), 10, self.keep).clusters
        # Centres would cut through rings and arcs, which shows as many more cut edges.
        if graph.cut(moved) <= 1.5 * graph.cut(votes.argmax(1)):
            votes = graph.smooth(F.one_hot(moved, self.count).float(), 10, keep=0.02)
        else:
            moved = clusters
        settled = self.keep(-votes)
        return metric, graph, F.normalize(votes + F.one_hot(settled, self.count) + 0.02 / self.count, p=1), settled

    def _views(self, graph: Graph) -> dict[str, Tensor]:
        lazy = (symmetric(graph.adjacency) + scipy.sparse.eye_array(len(graph), dtype=np.float32)) / 2
        vectors, values, _ = randomized_svd(
            lazy, min(3 * self.count, len(graph)), n_oversamples=20, n_iter=30, random_state=0
        )
        vectors, decay = torch.from_numpy(vectors), torch.from_numpy(2 * values - 1).clamp(min=0) ** 20
        views = {
            "features smoothed over a nearest-neighbour graph": self._smoothed(graph, self.points),
            "a diffusion map": F.normalize(vectors * decay),
            "a spectral embedding": F.normalize(vectors[:, : self.count * 3 // 2]),
            "a narrow spectral embedding": F.normalize(vectors[:, : self.count]),
        }
        return views | {name: self.points @ metric for name, metric in self._metrics_of_pairs()}

    def _metrics_of_pairs(self) -> Iterator[tuple[str, Tensor]]:
        """They keep the directions in which rows differ, but must-linked rows do not."""
        if len(self.must) < 3:
            return
        near, far = (
            (self.points[pairs[:, 0]] - self.points[pairs[:, 1]]).double() for pairs in (self.must, self.cannot)
        )
        usual = 2 * self.points.double().T.cov(correction=0).view(near.shape[1], -1)
        usual = usual + (1e-3 * usual.diag().mean() + 1e-12) * torch.eye(len(usual))
        within = (near.T @ near + 0.05 * len(usual) * usual) / (len(near) + 0.05 * len(usual))
        between = (far.T @ far + len(usual) * usual) / (len(far) + len(usual))
        ratios = between.diag() / within.diag()
        yield (
            "columns weighed by the pairs",
            torch.diag(((ratios - 1).clamp(min=1e-3) / usual.diag()).sqrt() * ratios.sqrt()).float(),
        )
        whitening = torch.linalg.inv(torch.linalg.cholesky(within)).T
        axes = torch.linalg.eigh(whitening.T @ between @ whitening)[1]
        yield "directions learnt from the pairs", (whitening @ axes[:, -max(1, self.count - 1) :]).float()

    def _merged(self, view: Tensor, pieces: Tensor, size: int) -> Tensor:
        """Join pieces, by Ward's rule and by the pairs between them, until `count` are left."""
        sizes, centers = pieces.bincount(minlength=size).float(), means_of(view, pieces, size)
        against, owners = torch.zeros(size, size), torch.arange(size)
        for pairs, sign in ((self.must, -1.0), (self.cannot, 1.0)):
            against.index_put_(tuple(pieces[pairs].T), torch.tensor(sign), accumulate=True)
        against, spread = against + against.T, float((view - centers[pieces]).square().sum()) + 1e-9
        closed = torch.eye(size, dtype=torch.bool)
        for _ in range(size - self.count):
            growth = sizes[:, None] * sizes / (sizes[:, None] + sizes + 1e-9) * squared_distances(centers, centers)
            prices = against + _MERGING_PRICE * (growth / spread).log1p()
            kept, gone = divmod(int(prices.masked_fill(closed, torch.inf).argmin()), size)
            spread += float(growth[kept, gone])
            sizes[kept] += sizes[gone]
            centers[kept].lerp_(centers[gone], sizes[gone] / sizes[kept].clamp(min=1))
            against[kept] += against[gone]
            against[:, kept] += against[:, gone]
            closed[gone] = closed[:, gone] = True
            owners[owners == gone] = kept
        return owners.unique(return_inverse=True)[1][pieces]

    def _numbered(self, clusters: Tensor) -> Tensor:
        seeded = self.seeds >= 0
        met = (clusters[seeded] * self.count + self.seeds[seeded]).bincount(minlength=self.count**2)
        return torch.from_numpy(linear_sum_assignment(met.view(self.count, -1), maximize=True)[1])[clusters]

    def _are_islands(self, graph: Graph, clusters: Tensor) -> bool:
        """Large clusters that hardly touch are good ones, whatever their shape."""
        return graph.cut(clusters) < 0.002 and int(clusters.bincount().min()) * 5 * self.count >= len(clusters)

    def _broken(self, clusters: Tensor) -> int:
        return int(clusters[self.must].diff().count_nonzero() + (clusters[self.cannot].diff() == 0).sum())

    def _graph(self, points: Tensor) -> Graph:
        count = min(_NEIGHBORS, max(1, len(points) // (2 * self.count)))
        return Graph.of_neighbors(points, count, falloff=1.0 if self.unit_length else 4.0)

    def _smoothed(self, graph: Graph, points: Tensor) -> Tensor:
        smoothed = graph.smooth(points, 6, keep=0.1)
        return F.normalize(smoothed) if self.unit_length else smoothed


def _pairs_among(seeds: Tensor) -> tuple[Tensor, Tensor]:
    """Enough must-links and cannot-links to stand for the seeds. All of them would be quadratic."""
    rows = (seeds >= 0).nonzero()[:, 0]
    rows = rows[seeds[rows].argsort(stable=True)]
    shifts = {1, 2, *(math.ceil(len(rows) * share) for share in (0.2, 0.35, 0.5))}
    pairs = torch.cat([torch.stack([rows, rows.roll(shift)], 1) for shift in sorted(shifts)])
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    alike = seeds[pairs[:, 0]] == seeds[pairs[:, 1]]
    return pairs[alike], pairs[~alike]


def _log_spread(view: Tensor, clusters: Tensor, count: int) -> Tensor:
    within = (view - means_of(view, clusters, count)[clusters]).square().sum()
    return (within + 1e-3 * (view - view.mean(0)).square().sum() + 1e-12).log()

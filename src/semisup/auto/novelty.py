"""Finding the clusters that no label belongs to."""

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.auto.pool import FEWEST_UNLABELED, are_embeddings
from semisup.data.dataset import Dataset
from semisup.data.rows import evenly
from semisup.graphs.graph import Graph
from semisup.graphs.neighbors import nearest
from semisup.graphs.propagation import seeds_of, solve_laplacian
from semisup.graphs.space import Space
from semisup.learners.aggregation import RowGroups
from semisup.learners.novelty import NoveltyMap
from semisup.learners.outliers import MIN_ROWS, OutlierDetector

_DIMENSIONS, _NEIGHBORS = 64, 12
_MOST_LABELED, _MOST_UNLABELED = 2000, 5000
_MAX_CENTERS = 1000


def map_novelty(data: Dataset) -> NoveltyMap | None:
    """None where distances between rows say little: for tokens, the pixels of photos, and nodes of a given graph."""
    rows = data.rows
    if rows.form == "tokens" or rows.nodes is not None or (rows.form == "pixels" and rows.shape[0] > 1):
        return None
    unlabeled = evenly((data.targets < 0).nonzero()[:, 0], _MOST_UNLABELED)
    index = torch.cat([evenly(data.labeled, _MOST_LABELED), unlabeled])
    space = Space.fit(rows, evenly(index, 2000), _DIMENSIONS, are_embeddings(rows))
    points, novelty = space(rows, index), torch.zeros(len(index))
    if len(unlabeled) >= FEWEST_UNLABELED:
        strangeness = _strangeness(points, data.targets[index], space.unit_length)
        # Its rank among the unlabelled rows. Where those are few, even the strangest are likely to be ordinary.
        ranks = torch.searchsorted(strangeness[-len(unlabeled) :].sort().values, strangeness) / len(unlabeled)
        novelty = ranks * (1 - len(data.labeled) / len(rows))
    groups = RowGroups.fit(points, _MAX_CENTERS)
    space = groups.refit_space(space, rows, index)
    points = space(rows, index)
    centers = groups.compute_means(points)
    reach = float(nearest(points, centers, 1)[0].quantile(0.95)) + 1e-12
    members = index[groups.member_indices]
    detector = OutlierDetector.fit(rows, members) if rows.form != "sparse" and len(members) >= MIN_ROWS else None
    return NoveltyMap(space, centers, groups.compute_means(novelty), reach, detector)


def _strangeness(points: Tensor, targets: Tensor, unit_length: bool) -> Tensor:
    """How little of any label spreads to a row, and how far its neighbourhood lies from the labels'."""
    graph = Graph.of_neighbors(points, _NEIGHBORS, falloff=1.0 if unit_length else 4.0)
    seeds, smoothed = seeds_of(targets, int(targets.max()) + 1), graph.smooth(points, 8, keep=0.1)
    seeds = seeds[:, seeds.any(0)] / seeds.sum(0)[seeds.any(0)]
    smoothed = F.normalize(smoothed) if unit_length else smoothed
    references = [smoothed[targets >= 0], *[seeds.T @ smoothed] * unit_length]  # embeddings' classes are round
    signs = [graph.smooth(nearest(smoothed, own, 1)[0].sqrt(), 10, keep=0.05)[:, 0] for own in references]
    reached = solve_laplacian(graph, seeds, 40, alpha=0.99).amax(1)
    signs.append(-(reached.clamp(min=0) + 1e-6 * reached.mean()).log())
    return torch.stack([(sign - sign.mean()) / (sign.std() + 1e-12) for sign in signs]).sum(0)

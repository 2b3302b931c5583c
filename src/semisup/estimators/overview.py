"""A compact view of the training rows, kept for the report and for choosing what to label next."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse
import torch
import torch.nn.functional as F
from sklearn.cluster import kmeans_plusplus
from sklearn.feature_extraction.text import TfidfTransformer
from torch import Tensor

from semisup.data.folds import deal_folds
from semisup.data.rows import Rows, evenly, hash_matrix_rows
from semisup.data.tasks import is_labeled
from semisup.graphs.neighbors import nearest
from semisup.graphs.space import Space, compared_by_angle
from semisup.learners.linear import linear_scores, logistic_steps

_DIMENSIONS = 48
_MOST_VALUES = 2**22
_MOST_ROWS, _LEAST_ROWS, _MOST_LABELED = 20_000, 2000, 1000
_UNCERTAIN_SHARE = 0.3
_CANDIDATES_PER_SUGGESTION = 100
_LLOYD_STEPS = 5
_VALUES_PER_CHUNK = 2**22


@dataclass
class Overview:
    codes: np.ndarray
    """Every row's class number or standard score, or the mark for none."""
    index: Tensor
    """The rows that have `points`."""
    points: Tensor
    is_duplicate: Tensor
    """For each row, whether it has the features of a labelled row or of an earlier row in `index`."""
    is_categorical: bool
    """Whether all columns are categories or flags, so that rows with equal features can be different things."""
    held_out: np.ndarray | None = None
    """For regression: (rows, 2) labels, and what was predicted without them."""

    @property
    def labeled(self) -> np.ndarray:
        return is_labeled(self.codes)

    @classmethod
    def of(cls, rows: Rows, codes: np.ndarray) -> "Overview":
        labeled = torch.from_numpy(is_labeled(codes))
        most = _MOST_ROWS if rows.form != "pixels" else min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_VALUES // rows.width))
        index = torch.cat([evenly(labeled.nonzero()[:, 0], _MOST_LABELED), evenly((~labeled).nonzero()[:, 0], most)])
        if rows.form == "tokens":
            rows = _token_counts(rows)
        space = Space.fit(rows, evenly(index, _LEAST_ROWS), _DIMENSIONS, compared_by_angle(rows))
        points = space(rows, index)
        points = points - points.mean(0)
        points /= points.square().sum(1).mean().sqrt() + 1e-12
        return cls(codes, index, points, _find_duplicates(rows, labeled, index), rows.category_share() == 1)

    def remoteness(self) -> np.ndarray:
        """Each row's squared distance to the nearest labelled one, and 0 for rows without a point."""
        distances = torch.zeros(len(self.codes))
        distances[self.index] = nearest(self.points, self.points[self.labeled[self.index.numpy()]], 1)[0][:, 0]
        # Outliers lie farthest, and their labels would tell nothing about the rest.
        return distances.clamp(max=distances[self.index].quantile(0.95)).numpy()

    def suggest(self, doubt: np.ndarray, count: int) -> np.ndarray:
        """Unlabelled rows at the centres of `count` clusters of uncertain ones, the weightiest cluster first.

        Duplicates are not returned, so there may be fewer than `count`. In a categorical table they come last instead.
        """
        uncertainty = torch.from_numpy(doubt).float() + 1e-12
        free = torch.from_numpy(~self.labeled) & ~self.is_duplicate
        known = free[self.index].nonzero()[:, 0]
        wanted = max(2 * count, min(_CANDIDATES_PER_SUGGESTION * count, round(_UNCERTAIN_SHARE * len(known))))
        known = known[uncertainty[self.index[known]].argsort(descending=True, stable=True)[:wanted]]
        chosen = self.index[known[_cluster_centers(self.points[known], uncertainty[self.index[known]], count)]]
        # Where there are too few distinct rows with points, the least sure of the others follow.
        free[chosen] = False
        if count <= len(self.index):  # rows without a point were not checked for duplicates
            free &= torch.zeros_like(free).index_fill_(0, self.index, True)
        fallbacks = [mask.nonzero()[:, 0] for mask in (free, self.is_duplicate & self.is_categorical)]
        ranked = [indices[uncertainty[indices].argsort(descending=True, stable=True)] for indices in fallbacks]
        return torch.cat([chosen, *ranked])[:count].numpy()

    def linear_cross_validation(self, classes: int) -> tuple[Tensor, Tensor]:
        """Held-out labels, and what a logistic regression on the other labels makes of them."""
        targets = torch.from_numpy(self.codes)[self.index]
        points, targets = self.points[targets >= 0], targets[targets >= 0]
        guesses, folds = torch.zeros_like(targets), deal_folds(targets, 5, 0, _MOST_LABELED)
        for held in folds:
            weights = torch.ones(len(targets)).index_fill_(0, held, 0)
            fitted = logistic_steps(points, F.one_hot(targets, classes).float(), weights, 0.1 / len(targets), 50)
            guesses[held] = linear_scores(points[held], fitted).argmax(1)
        held = torch.cat([targets[:0], *folds])
        return targets[held], guesses[held]


def _find_duplicates(rows: Rows, labeled_mask: Tensor, index: Tensor) -> Tensor:
    """Compare features, not inputs, so that ignored columns do not count. Nodes of a graph are never duplicates."""
    is_duplicate = torch.zeros_like(labeled_mask)
    if rows.nodes is None and not labeled_mask.all():
        indices = torch.cat([evenly(labeled_mask.nonzero()[:, 0], _MOST_ROWS), index[~labeled_mask[index]]])
        chunks = indices.split(_VALUES_PER_CHUNK // rows.width + 1)
        hashes = pd.Index(np.concatenate([hash_matrix_rows(rows.matrix(chunk)) for chunk in chunks]))
        is_duplicate[indices] = torch.from_numpy(hashes.duplicated())
    return is_duplicate & ~labeled_mask


def _token_counts(rows: Rows) -> Rows:
    """Token numbers have no geometry, but TF-IDF weights of them do."""
    tokens = rows.values.numpy()
    present = tokens >= 0
    counts = scipy.sparse.csr_array((np.ones(present.sum(), np.float32), (present.nonzero()[0], tokens[present])))
    counts.resize(len(rows), counts.shape[1])
    return Rows(scipy.sparse.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(counts)), "sparse")


def _cluster_centers(points: Tensor, weights: Tensor, count: int) -> Tensor:
    """The positions of the points nearest to the centres of a weighted k-means, by falling weight of cluster."""
    if len(points) <= count:
        return torch.arange(len(points))
    _, first = kmeans_plusplus(points.double().numpy(), count, sample_weight=weights.double().numpy(), random_state=0)
    centers = points[first]
    for _ in range(_LLOYD_STEPS):
        cluster = nearest(points, centers, 1)[1][:, 0]
        masses = cluster.bincount(weights, minlength=count)
        centers = (
            torch.zeros_like(centers).index_add_(0, cluster, weights[:, None] * points)
            / masses.clamp(min=1e-12)[:, None]
        )
    order = masses.argsort(descending=True, stable=True)[: int((masses > 0).sum())]
    return torch.tensor(list(dict.fromkeys(nearest(centers[order], points, 1)[1][:, 0].tolist())))

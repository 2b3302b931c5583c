"""Microaggregation: rows are replaced by the means of small groups of similar, distinct rows."""

import operator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from semisup.data.rows import Rows, product
from semisup.graphs.space import Space
from semisup.learners.kmeans import means_of

MIN_GROUP_SIZE = 5
_DUPLICATE_TOLERANCE = 1e-3
_OUTLIER_FACTOR = 3.0
_POWER_ITERATIONS = 2


def find_distinct(points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the indices of the distinct points, and each point's index among those.

    Points that round to the same multiples of 0.001 standard deviations are duplicates.
    """
    step = _DUPLICATE_TOLERANCE * points.std(0, correction=0) + 1e-6 * points.abs().amax(0) + 1e-30
    cells = np.ascontiguousarray((points / step).round().int().numpy())
    _, first, inverse = np.unique(cells.view(f"V{cells[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
    order = first.argsort()
    return torch.from_numpy(first[order]), torch.from_numpy(order.argsort()[inverse])


def bisect_points(points: Tensor, min_size: int, groups: Tensor | None = None) -> Tensor:
    """Split `groups` along their principal axes until none has 2 * `min_size` points, and return the group indices."""
    groups = torch.zeros(len(points), dtype=torch.long) if groups is None else groups.unique(return_inverse=True)[1]
    generator = torch.Generator().manual_seed(0)
    while ((sizes := groups.bincount()) >= 2 * min_size).any():
        offsets = points - means_of(points, groups, len(sizes))[groups]
        projections = offsets @ torch.randn(points.shape[1], generator=generator)
        for _ in range(_POWER_ITERATIONS):
            axes = means_of(offsets * projections[:, None], groups, len(sizes))
            projections = (offsets * torch.nn.functional.normalize(axes)[groups]).sum(1)
        order = torch.from_numpy(np.lexsort((projections.numpy(), groups.numpy())))
        ranks = order.argsort() - (sizes.cumsum(0) - sizes)[groups]
        # Splitting at the mean keeps separate clusters apart. The margin bounds the number of iterations.
        margins = (sizes // 8).clamp(min=min_size)
        cuts = groups[projections < 0].bincount(minlength=len(sizes)).clamp(margins, sizes - margins)
        is_upper = (sizes >= 2 * min_size)[groups] & (ranks >= cuts[groups])
        groups = (2 * groups + is_upper).unique(return_inverse=True)[1]
    return groups


@dataclass
class RowGroups:
    """Disjoint groups of at least `MIN_GROUP_SIZE` distinct points, or one group if there are fewer in total."""

    member_indices: Tensor
    """The points that are in a group. Repeated points and outliers are in none."""
    group_indices: Tensor
    """The group of each member."""
    point_count: int

    @classmethod
    def fit(cls, points: Tensor, max_groups: int, strata: Tensor | None = None) -> Self:
        """Points share a group only within one of the `strata`, except that strata of too few points are merged."""
        members = find_distinct(points)[0]
        strata = torch.zeros(len(points), dtype=torch.long) if strata is None else strata
        min_size = max(MIN_GROUP_SIZE, len(members) // max_groups)
        groups = bisect_points(points[members], min_size, _merge_small_strata(strata[members]))
        # An outlier dominates its group's mean, from which it could be estimated.
        distances = (points[members] - means_of(points[members], groups, int(groups.max()) + 1)[groups]).norm(dim=1)
        is_outlier = distances > _OUTLIER_FACTOR * np.quantile(distances.numpy(), 0.8, method="lower")
        if is_outlier.any():
            members = members[~is_outlier]
            groups = bisect_points(points[members], min_size, _merge_small_strata(strata[members]))
        return cls(members, groups, len(points))

    def __len__(self) -> int:
        return int(self.group_indices.max()) + 1

    def compute_means(self, values: Tensor) -> Tensor:
        return product(self._build_averaging_matrix(), values)

    def compute_residuals(self, values: Tensor) -> Tensor:
        """Return each member's offset from its group's mean."""
        return values[self.member_indices] - self.compute_means(values)[self.group_indices]

    def refit_space(self, space: Space, rows: Rows, index: Tensor) -> Space:
        """Refit `space` on the group means of `rows[index]`. Principal axes of few rows, or of outliers, are rows."""
        if space.axes is None:
            return space
        averaging = self._build_averaging_matrix().tocsc()
        batch_size = len(index) if rows.form == "sparse" else 2**22 // rows.width + 1
        batches = [slice(start, start + batch_size) for start in range(0, len(index), batch_size)]
        means = reduce(operator.add, (averaging[:, batch] @ rows.matrix(index[batch]) for batch in batches))
        # `space` can hide an outlier from `fit`, such as by normalising it, although it dominates its group's raw mean.
        center = np.asarray(means.mean(axis=0))
        distances = np.concatenate([_compute_distances(rows.matrix(index[batch]), center) for batch in batches])
        distances = distances[self.member_indices.numpy()]
        is_outlier = distances > _OUTLIER_FACTOR * np.quantile(distances, 0.8)
        inlier_groups = np.setdiff1d(np.arange(len(self)), self.group_indices.numpy()[is_outlier])
        means = means[inlier_groups] if len(inlier_groups) else means
        axes = Space.fit(wrap_matrix(means), torch.arange(means.shape[0]), space.axes.shape[1]).axes
        assert axes is not None
        if axes.shape[1] < space.axes.shape[1]:  # random axes separate the rows that too few means cannot
            shape = rows.width, space.axes.shape[1] - axes.shape[1]
            axes = torch.linalg.qr(
                torch.cat([axes, torch.randn(shape, generator=torch.Generator().manual_seed(0))], 1)
            ).Q
        return replace(
            space, center=torch.as_tensor(means.mean(axis=0), dtype=torch.float32) @ axes, axes=axes.contiguous()
        )

    def _build_averaging_matrix(self) -> scipy.sparse.csr_array:
        weights = 1 / self.group_indices.bincount()[self.group_indices]
        coordinates = self.group_indices.numpy(), self.member_indices.numpy()
        return scipy.sparse.csr_array((weights.numpy(), coordinates), (len(self), self.point_count))


def wrap_matrix(matrix: np.ndarray | scipy.sparse.sparray) -> Rows:
    """The inverse of `Rows.matrix`, for predictors that flatten their input."""
    if isinstance(matrix, np.ndarray):
        return Rows(torch.from_numpy(matrix), "columns")
    return Rows(scipy.sparse.csr_array(matrix), "sparse")


def _compute_distances(matrix: np.ndarray | scipy.sparse.csr_array, center: np.ndarray) -> np.ndarray:
    return np.sqrt(((matrix * matrix).sum(axis=1) - 2 * (matrix @ center) + center @ center).clip(min=0))


def _merge_small_strata(strata: Tensor) -> Tensor:
    is_small = strata.bincount()[strata] < MIN_GROUP_SIZE
    merged_stratum = strata.max() + 1 if is_small.sum() >= MIN_GROUP_SIZE else strata.bincount().argmax()
    return strata.where(~is_small, merged_stratum)

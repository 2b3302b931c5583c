"""The coordinates in which rows are compared."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from sklearn.utils.extmath import randomized_svd
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows, evenly, product

_VALUES_TO_FIT = 2**22
_SPARSE_ROWS_TO_FIT = 20_000
_VALUES_PER_PASS = 2**22


@saved("space")
@dataclass
class Space:
    """Rows are turned onto `axes`, centred, and then cut off at `limit` or scaled to length 1."""

    center: Tensor
    axes: Tensor | None = None
    unit_length: bool = False
    limit: float | None = None

    @classmethod
    def fit(cls, rows: Rows, index: Tensor, dimensions: int, unit_length: bool = False) -> "Space":
        """Rows wider than `dimensions` keep that many principal components."""
        sparse = rows.form == "sparse"
        sample = rows.matrix(evenly(index, _SPARSE_ROWS_TO_FIT if sparse else max(500, _VALUES_TO_FIT // rows.width)))
        mean = np.asarray(sample.mean(axis=0), dtype=np.float32)
        if rows.width <= dimensions:
            return cls(torch.from_numpy(mean), None, unit_length)
        count = min(dimensions, *sample.shape)
        _, _, axes = randomized_svd(sample if sparse else sample - mean, count, n_iter=3, random_state=0)
        return cls(torch.from_numpy(axes @ mean), torch.from_numpy(axes.T.copy()), unit_length)

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        size = len(index) if rows.form == "sparse" and self.axes is not None else _VALUES_PER_PASS // rows.width
        points = torch.cat([self._turned(rows.matrix(part)) for part in index.split(size + 1)]) - self.center
        if self.limit is not None:
            points = points.clamp(-self.limit, self.limit)
        return F.normalize(points) if self.unit_length else points

    def _turned(self, matrix: np.ndarray | scipy.sparse.csr_array) -> Tensor:
        if self.axes is not None:
            return product(matrix, self.axes)
        return torch.as_tensor(matrix.toarray() if isinstance(matrix, scipy.sparse.csr_array) else matrix)


def compared_by_angle(rows: Rows) -> bool:
    """The length of an embedding, or of a text's word counts, says little about its class."""
    return rows.form in ("embeddings", "sparse")

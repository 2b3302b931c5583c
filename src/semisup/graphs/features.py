"""Prepared rows as a graph network's input."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.preprocessing import normalize
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows, evenly
from semisup.data.tables import WIDE
from semisup.graphs.space import Space
from semisup.graphs.sparse import Sparse

_PIXEL_COMPONENTS = 128
# The papers' weight decay suits word counts that add up to 1, which on their graphs is about this length.
_SPARSE_LENGTH = 0.2
_DENSE_LENGTH = 2.0


@saved("node-features")
@dataclass
class NodeFeatures:
    """Wide sparse rows each get the length `scale`. Others are centred in `space`, and multiplied by it."""

    space: Space | None
    scale: float
    width: int

    @classmethod
    def fit(cls, rows: Rows, index: Tensor, length: float | None = None) -> "NodeFeatures":
        """`length` is that of a typical row."""
        if rows.form == "sparse" and rows.width >= WIDE:
            return cls(None, length or _SPARSE_LENGTH, rows.width)
        space = Space.fit(rows, index, _PIXEL_COMPONENTS if rows.form == "pixels" else rows.width)
        sample = space(rows, evenly(index, 2000))
        return cls(
            space, (length or _DENSE_LENGTH) / (float(sample.square().sum(1).mean().sqrt()) or 1.0), sample.shape[1]
        )

    def __call__(self, rows: Rows, index: Tensor, device: torch.device) -> Tensor | Sparse:
        if self.space is not None:
            return self.space(rows, index).mul_(self.scale).to(device)
        matrix = normalize(rows.matrix(index), copy=False)
        matrix.data *= np.float32(self.scale)
        return Sparse.of(matrix, device)

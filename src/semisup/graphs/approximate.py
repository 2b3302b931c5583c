"""Nearest neighbours among so many points that comparing with all would be slow."""

import math
import sys

import torch
from torch import Tensor

MOST_EXACT = 100_000
MOST_PRODUCTS_FOR_A_GRAPH = 4e10
_POINTS_TO_TRAIN_A_CELL, _CELLS_SEARCHED = 40, 24


def needs_index(points: Tensor, for_graph: bool) -> bool:
    """A graph can bear a few wrong links sooner than a prediction can, and `auto` builds many graphs."""
    slow = len(points) > MOST_EXACT or (for_graph and len(points) * points.numel() > MOST_PRODUCTS_FOR_A_GRAPH)
    # On macOS, the OpenMP libraries of FAISS and PyTorch crash each other.
    return slow and sys.platform != "darwin"


class Index:
    """FAISS's inverted file: the points lie in k-means cells, and a query searches the cells nearest to it."""

    def __init__(self, points: Tensor) -> None:
        import faiss

        cells, values = 2 * math.isqrt(len(points)), points.contiguous().numpy()
        self._index = faiss.IndexIVFFlat(faiss.IndexFlatL2(points.shape[1]), points.shape[1], cells)
        self._index.cp.max_points_per_centroid, self._index.cp.min_points_per_centroid = _POINTS_TO_TRAIN_A_CELL, 1
        self._index.train(values)
        self._index.add(values)
        self._index.nprobe = _CELLS_SEARCHED

    def positions(self, queries: Tensor, count: int) -> Tensor:
        values = queries.contiguous().numpy()
        found = torch.from_numpy(self._index.search(values, count)[1])
        if (short := found[:, -1] < 0).any():  # the cells around an outlier hold too few
            self._index.nprobe = self._index.nlist
            found[short] = torch.from_numpy(self._index.search(values[short.numpy()], count)[1])
            self._index.nprobe = _CELLS_SEARCHED
        return found

"""A weighted, undirected graph."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from semisup.base.clock import Clock
from semisup.base.placement import graph_device
from semisup.data.rows import product
from semisup.graphs.neighbors import nearest_others
from semisup.graphs.sparse import Sparse


@dataclass
class Graph:
    adjacency: scipy.sparse.csr_array
    reach: float = 0.0
    """For a nearest-neighbour graph: the distance within which nearly every point finds its neighbours."""

    def __post_init__(self) -> None:
        self.degrees = torch.from_numpy(self.adjacency.sum(axis=1))[:, None]

    @classmethod
    def of_neighbors(cls, points: Tensor, count: int, falloff: float = 4.0, clock: Clock | None = None) -> "Graph":
        """Link each point to its `count` nearest by exp(-falloff d² / d_last²)."""
        distances, positions = nearest_others(points, count, clock)
        weights = torch.exp(-falloff * distances / distances[:, -1:].clamp(min=1e-20))
        return cls.of_lists(positions, weights, float(np.quantile(distances[:, -1].numpy(), 0.99)) ** 0.5)

    @classmethod
    def of_lists(cls, neighbors: Tensor, weights: Tensor, reach: float = 0.0) -> "Graph":
        """From as many neighbours for every node. The two directions are averaged."""
        starts = np.arange(len(neighbors) + 1) * neighbors.shape[1]
        parts = weights.flatten().numpy(), neighbors.flatten().numpy(), starts
        directed = scipy.sparse.csr_array(parts, (len(neighbors),) * 2)
        return cls((directed + directed.T).tocsr() * np.float32(0.5), reach)

    def __len__(self) -> int:
        return self.adjacency.shape[0]

    def sum(self, values: Tensor) -> Tensor:
        """Each node's weighted sum of its neighbours' values."""
        return product(self.adjacency, values)

    def summing_on(self, device: torch.device) -> Callable[[Tensor], Tensor]:
        """`sum` for values there, to be used many times."""
        return self.sum if device.type == "cpu" else Sparse.of(self.adjacency, device).__matmul__

    def smooth(self, values: Tensor, steps: int, keep: float = 0.2) -> Tensor:
        """Average over neighbours `steps` times, each time going back to the own value by `keep`."""
        values, summed = values.to(graph_device()), self.summing_on(graph_device())
        smoothed, share = values, (1 - keep) / self.degrees.clamp(min=1e-20).to(values.device)
        for _ in range(steps):
            smoothed = summed(smoothed).mul_(share).add_(values, alpha=keep)
        return smoothed.cpu()

    def cut(self, classes: Tensor) -> float:
        """The share of the edges' weight that joins different classes."""
        links, labels = self.adjacency.tocoo(), classes.numpy()
        return float(links.data[labels[links.row] != labels[links.col]].sum() / links.data.sum())

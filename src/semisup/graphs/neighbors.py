"""Nearest neighbours, in blocks: exact, or approximate among very many points."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.clock import Clock
from semisup.base.placement import graph_device
from semisup.graphs.approximate import Index, needs_index

_DISTANCES_PER_BLOCK = {"cpu": 2**21, "cuda": 2**28}
_LARGEST_BLOCK = 2048
_FAR = 1e30


class Search:
    """Keep one to search the same points again and again."""

    def __init__(self, points: Tensor, count: int, for_graph: bool = False) -> None:
        self.points, self.count = points, min(count, len(points))
        device = graph_device()
        self.index = Index(points) if device.type == "cpu" and needs_index(points, for_graph) else None
        if self.index is not None:
            self.block = _LARGEST_BLOCK
            return
        self.block = min(_LARGEST_BLOCK, max(64, points.shape[1], _DISTANCES_PER_BLOCK[device.type] // len(points)))
        # Selecting costs far more than a minimum does. The nearest points lie in the groups with the smallest minima,
        # so only those groups are searched.
        self.size = max(1, math.isqrt(len(points) // self.count))
        self.groups = math.ceil(len(points) / self.size)
        # |q - p|² ranks like (q, 1) · (-2p, |p|²), which is one matrix product.
        targets = torch.cat([-2 * points, points.square().sum(1, keepdim=True)], 1)
        targets = F.pad(targets, (0, 0, 0, self.groups * self.size - len(points)))
        targets[len(points) :, -1] = _FAR
        self.targets = targets.T.contiguous().to(device)

    def __call__(self, queries: Tensor, clock: Clock | None = None) -> tuple[Tensor, Tensor]:
        """The squared distances to each query's nearest points, in rising order, and their positions."""
        if self.index is not None:
            find = partial(self.index.positions, count=self.count)
        else:
            shape = min(self.block, len(queries)), self.targets.shape[1]
            find = partial(self._exact, buffer=self.targets.new_empty(shape))
        blocks = (clock or Clock()).chunks("finding neighbours", len(queries), self.block)
        parts = [self.sorted(queries[rows], find(queries[rows])) for rows in blocks]
        return torch.cat([distances for distances, _ in parts]), torch.cat([found for _, found in parts])

    def sorted(self, queries: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
        """Measured again, because the product loses the digits that tell a duplicate from a close row."""
        exact, order = (self.points[found] - queries[:, None]).square_().sum(-1).sort(stable=True)
        return exact, found.gather(1, order)

    def _exact(self, queries: Tensor, buffer: Tensor) -> Tensor:
        ranks = torch.mm(F.pad(queries.to(buffer.device), (0, 1), value=1.0), self.targets, out=buffer[: len(queries)])
        best = ranks.view(-1, self.size, self.groups).amin(1).topk(self.count, largest=False, sorted=False).indices
        candidates = (best[:, :, None] + self.groups * torch.arange(self.size, device=best.device)).flatten(1)
        chosen = ranks.gather(1, candidates).topk(self.count, largest=False, sorted=False).indices
        return candidates.gather(1, chosen).cpu()


def nearest(queries: Tensor, points: Tensor, count: int, clock: Clock | None = None) -> tuple[Tensor, Tensor]:
    return Search(points, count)(queries, clock)


def nearest_others(points: Tensor, count: int, clock: Clock | None = None) -> tuple[Tensor, Tensor]:
    """The same for each of `points` among the others."""
    distances, positions = Search(points, count + 1, for_graph=True)(points, clock)
    own = positions == torch.arange(len(points))[:, None]
    own[:, -1] |= ~own.any(1)  # among many duplicates, a point may not have found itself
    return distances[~own].view(len(points), -1), positions[~own].view(len(points), -1)

"""Which rows a step sees. That follows from the seed and the step alone."""

from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.base.processes import Processes
from semisup.engine.randomness import derive_seed


@dataclass
class Batch:
    """This process's share of a step's rows, on the device, with their positions in the data."""

    labeled: Tensor
    targets: Tensor
    unlabeled: Tensor
    labeled_index: Tensor
    unlabeled_index: Tensor


class Sampler:
    """Goes through each pool of rows in shuffled epochs."""

    def __init__(self, seed: int, processes: Processes) -> None:
        self.seed, self.processes = seed, processes
        self.step = 0
        self._orders: dict[str, tuple[tuple[int, int], Tensor]] = {}

    def draw(self, stream: str, pool: Tensor, count: int) -> Tensor:
        """This process's part of the step's `count` entries of `pool`. Streams are independent."""
        count //= self.processes.count
        start = (self.step * self.processes.count + self.processes.rank) * count
        parts = [pool[:0]]
        while count:
            epoch, offset = divmod(start, len(pool))
            parts.append(pool[self._order(stream, epoch, len(pool))[offset : offset + count]])
            start, count = start + len(parts[-1]), count - len(parts[-1])
        return torch.cat(parts)

    def _order(self, stream: str, epoch: int, size: int) -> Tensor:
        if stream not in self._orders or self._orders[stream][0] != (epoch, size):
            generator = torch.Generator().manual_seed(derive_seed(self.seed, stream, epoch))
            self._orders[stream] = (epoch, size), torch.randperm(size, generator=generator)
        return self._orders[stream][1]

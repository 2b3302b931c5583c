"""Working together with the other processes that `torchrun` started. Alone, every call is free."""

import atexit
import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from semisup.base.errors import InputError


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    count: int = 1

    @property
    def is_first(self) -> bool:
        """The first process alone writes files and shows progress."""
        return self.rank == 0

    def mean(self, value: Tensor) -> Tensor:
        """The mean over processes, without gradient. Running figures in a stage's state go through this."""
        if self.count == 1:
            return value.detach()
        total = value.detach().clone()
        dist.all_reduce(total)
        return total / self.count

    def gather(self, rows: Tensor) -> Tensor:
        """The rows of all processes, which each have as many, without gradient. For queues and tables of rows."""
        if self.count == 1:
            return rows.detach()
        parts = [torch.empty_like(rows, memory_format=torch.contiguous_format) for _ in range(self.count)]
        dist.all_gather(parts, rows.detach().contiguous(), group=_host_group() if rows.is_cpu else None)
        return torch.cat(parts)

    def mean_by_row(self, index: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """The distinct positions in all processes' `index`, and the mean of each one's values."""
        distinct, slots, counts = self.gather(index).unique(return_inverse=True, return_counts=True)
        distinct, slots, counts = (part.to(values.device, non_blocking=True) for part in (distinct, slots, counts))
        sums = values.new_zeros(len(distinct), values.shape[1]).index_add_(0, slots, self.gather(values))
        return distinct, sums / counts[:, None]

    def average_in_place(self, tensors: Sequence[Tensor]) -> None:
        """One message for all of them: `DistributedDataParallel` breaks on several passes or optimisers a step."""
        if self.count > 1 and tensors:
            flat = self.mean(torch.cat([tensor.flatten() for tensor in tensors]))
            for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(part.view(tensor.shape))

    def largest(self, *values: float) -> list[float]:
        """Decisions that depend on the time or on signals have to agree."""
        if self.count == 1:
            return list(values)
        agreed = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(agreed, dist.ReduceOp.MAX, group=_host_group())
        return agreed.tolist()

    def split[T](self, count: int, work: Callable[[np.ndarray], T]) -> list[T]:
        """Each process does `work` on its stretch of `count` positions, and all get all results, in order."""
        if self.count == 1 or count < self.count:
            return [work(np.arange(count))]
        try:
            own: T | Exception = work(np.array_split(np.arange(count), self.count)[self.rank])
        except (InputError, OSError) as error:  # the others would wait for ever
            own = error
        results: list[Any] = [None] * self.count
        dist.all_gather_object(results, own, group=_host_group())
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    def from_first[T](self, value: T) -> T:
        if self.count == 1:
            return value
        box = [value]
        dist.broadcast_object_list(box, src=0, group=_host_group())
        return box[0]


def launched_rank() -> int:
    return int(os.environ.get("RANK", 0)) if dist.is_available() and dist.is_torchelastic_launched() else 0


def join_processes(device: torch.device) -> Processes:
    if not dist.is_available() or not (dist.is_initialized() or dist.is_torchelastic_launched()):
        return Processes()
    if not dist.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(_leave)
    return Processes(dist.get_rank(), dist.get_world_size())


def _leave() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


@functools.cache
def _host_group() -> Any:
    """Small messages between hosts, which must not wait for a GPU's queue."""
    return None if dist.get_backend() == "gloo" else dist.new_group(backend="gloo")

"""Corrupting table rows with cells from other rows."""

from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.data.rows import Rows

_DONOR_VALUES = 2**22


@dataclass
class Donors:
    rows: Tensor
    groups: Tensor
    """The source column of each feature, so that one-hot features move together."""

    def __post_init__(self) -> None:
        self.columns = int(self.groups.max()) + 1

    @classmethod
    def of(cls, rows: Rows) -> "Donors":
        groups = torch.arange(rows.width) if rows.groups is None else rows.groups
        return cls(rows.spread(_DONOR_VALUES // rows.width + 2), groups.to(rows.device))

    def cells(self, count: int) -> Tensor:
        """Rows in which each cell comes from a donor of its own."""
        donor = torch.randint(len(self.rows), (count, self.columns), device=self.rows.device)
        return self.rows.gather(0, donor[:, self.groups])

    def swap(self, batch: Tensor, chance: float) -> Tensor:
        cells = self.cells(len(batch))
        swapped = torch.rand(len(batch), self.columns, device=batch.device) < chance
        return torch.where(swapped[:, self.groups], cells, batch)

    def swap_exactly(self, batch: Tensor, count: int) -> Tensor:
        order = torch.rand(len(batch), self.columns, device=batch.device).argsort(1)
        return torch.where((order < count)[:, self.groups], self.cells(len(batch)), batch)

    def changed(self, before: Tensor, after: Tensor) -> Tensor:
        """1 for each column whose value differs."""
        differences = before.new_zeros(len(before), self.columns).index_add_(1, self.groups, (before != after).float())
        return differences.clamp_(max=1)

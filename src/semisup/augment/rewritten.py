"""Strong views that were made before training, from the texts themselves."""

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.data.rows import Rows

_VALUES_PER_PASS = 2**22


class Rewritten:
    """Swaps each row for one of its rewritten copies.

    Rows are found by their content, so a method asks for this view as for any other. Rows that are not in the data,
    such as generated ones, stay as they are.
    """

    def __init__(self, rows: Rows, copies: list[Rows]) -> None:
        self.copies = copies
        generator = torch.Generator().manual_seed(0)
        self.factors = (2 * torch.randint(2**61, (rows.width,), generator=generator) + 1).to(rows.device)
        parts = torch.arange(len(rows)).split(_VALUES_PER_PASS // rows.width + 1)
        self.keys, self.positions = torch.cat([self._keys(rows[part]) for part in parts]).sort(stable=True)

    def __call__(self, batch: Tensor) -> Tensor:
        keys = self._keys(batch)
        nearest = torch.searchsorted(self.keys, keys).clamp_(max=len(self.keys) - 1)
        chosen = torch.randint(len(self.copies), (len(batch),), device=batch.device)
        known, positions = self.keys[nearest] == keys, self.positions[nearest]
        for number, copy in enumerate(self.copies):
            # Rewritten tokens are cut or padded to the width of the batch.
            rows = F.pad(copy[positions], (0, batch.shape[1] - copy.width), value=-1)
            batch = torch.where((known & (chosen == number))[:, None], rows, batch)
        return batch

    def _keys(self, batch: Tensor) -> Tensor:
        bits = batch.contiguous().view(torch.int32) if batch.is_floating_point() else batch
        return (bits * self.factors).sum(1)

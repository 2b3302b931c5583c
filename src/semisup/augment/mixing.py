"""Mixup (Zhang et al., 2018) and CutMix (Yun et al., 2019)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.augment.geometry import uniform
from semisup.augment.occlusion import rectangle


@dataclass
class Mix:
    """Each row's partner and the share that it keeps of itself, so that rows and targets are mixed alike."""

    partner: Tensor
    kept: Tensor
    patch: Tensor | None = None
    """For CutMix: 1 where an image shows its partner."""

    @classmethod
    def draw(cls, rows: Tensor, alpha: float, *, keep_larger: bool = False, cut: bool = False) -> "Mix":
        """Shares from Beta(alpha, alpha). With `keep_larger`, a row keeps at least half of itself, as in MixMatch."""
        kept = torch.distributions.Beta(alpha, alpha).sample((len(rows),)).to(rows.device, non_blocking=True)
        if keep_larger:
            kept = torch.maximum(kept, 1 - kept)
        partner = torch.randperm(len(rows), device=rows.device)
        if not cut:
            return cls(partner, kept)
        side = (1 - kept[:, None]).sqrt()
        patch = rectangle(rows, (side * rows.shape[2]).floor(), (side * rows.shape[3]).floor())
        return cls(partner, 1 - patch.mean((1, 2, 3)), patch)

    def rows(self, rows: Tensor) -> Tensor:
        if self.patch is None:
            return self.targets(rows)
        return torch.lerp(rows, rows.index_select(0, self.partner), self.patch)

    def targets(self, values: Tensor) -> Tensor:
        kept = self.kept.view(-1, *[1] * (values.ndim - 1))
        return torch.lerp(values.index_select(0, self.partner), values, kept)

    def owners(self) -> Tensor:
        """For each mixed row, one of its two sources, drawn by their shares.

        Cross-entropy with that source's label is, on average, cross-entropy with the mixed target.
        """
        own = torch.arange(len(self.kept), device=self.kept.device)
        return torch.where(uniform(self.kept, 0, 1) < self.kept, own, self.partner)

"""Searching for the small change that moves a prediction most."""

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.data.rows import Rows

_SAMPLE = 256


def typical_distance(rows: Rows) -> float:
    """How far a row lies from the mean row. Radii are shares of it, so they suit any scale and size."""
    return float(rows.spread(_SAMPLE).var(0, correction=0).sum().sqrt())


def gaussian_like(values: Tensor) -> Tensor:
    """`randn_like`, which on a CPU is ten times slower for channels-last or bfloat16 tensors."""
    noise = torch.empty_like(values, dtype=torch.float32)
    noise.as_strided((noise.numel(),), (1,)).normal_()
    return noise.to(values.dtype)


def unit_rows(vectors: Tensor) -> Tensor:
    """Each row at length 1. Dividing by the largest entry first keeps tiny gradients from underflowing."""
    flat = F.normalize(vectors.flatten(1), p=torch.inf, eps=1e-30)
    return F.normalize(flat).view(vectors.shape)

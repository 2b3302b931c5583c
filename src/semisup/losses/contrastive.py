"""Losses on the similarities between embeddings."""

import torch
import torch.nn.functional as F
from torch import Tensor


def similarities(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """The cosine of each row of `first` with each of `second`, over the temperature."""
    return F.normalize(first) @ F.normalize(second).T / temperature


def info_nce(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Each row of `first` has to pick its partner out of `second`."""
    return F.cross_entropy(similarities(first, second, temperature), torch.arange(len(first), device=first.device))

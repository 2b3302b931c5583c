"""A majority of three."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows
from semisup.networks.predictor import Predictor


@saved("vote")
@dataclass
class Vote(Predictor):
    """The mean of the votes and of the probabilities. These break ties, and cannot overturn two votes of three."""

    members: list[Predictor]

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        probabilities = torch.stack([member(rows, index).softmax(-1) for member in self.members])
        votes = F.one_hot(probabilities.argmax(-1), probabilities.shape[-1])
        return (votes + probabilities).mean(0).clamp(min=1e-30).log()

"""Recognises blank and nonsense texts by their features."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from semisup.base.clock import Clock
from semisup.base.packing import saved
from semisup.data.rows import Rows, product
from semisup.networks.predictor import Wrapping

_BLANK_TOLERANCE = 3e-3
"""A squared distance between unit vectors that covers the rounding errors of an encoder in bfloat16."""


def find_blank_rows(rows: Rows, index: Tensor, blank_features: Tensor) -> Tensor:
    """Return a mask of the rows at `index` that equal `blank_features`."""

    def compute_squared_distances(batch: Tensor) -> Tensor:
        matrix = rows.matrix(batch)
        squared_norms = torch.from_numpy(np.asarray((matrix * matrix).sum(axis=1)))
        return squared_norms - 2 * product(matrix, blank_features) + blank_features.square().sum()

    return torch.cat([compute_squared_distances(batch) for batch in index.split(4096)]) < _BLANK_TOLERANCE


@saved("text-guard")
@dataclass
class TextGuard(Wrapping):
    blank_features: Tensor
    """The features of the empty text. With TF-IDF, they are also those of a text with no known word."""
    blank_logits: Tensor
    nonsense_weights: Tensor | None = None
    """A linear model, with the bias last, of the log-odds that a text is random characters."""

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.scores(rows, index)

    def scores(self, rows: Rows, index: Tensor | None = None, clock: Clock | None = None) -> Tensor:
        is_blank = find_blank_rows(rows, torch.arange(len(rows)) if index is None else index, self.blank_features)
        return self.blank_logits.where(is_blank[:, None], self.inner.scores(rows, index, clock))

    def scores_and_novelty(self, rows: Rows, clock: Clock | None = None) -> tuple[Tensor, Tensor]:
        (logits, novelty), index = self.inner.scores_and_novelty(rows, clock), torch.arange(len(rows))
        if (weights := self.nonsense_weights) is not None:
            log_odds = self.in_batches(lambda batch: product(rows.matrix(batch), weights[:-1]), rows, index, None)
            novelty = 1 - (1 - novelty) * (-log_odds - weights[-1]).sigmoid()
        is_blank = find_blank_rows(rows, index, self.blank_features)
        return self.blank_logits.where(is_blank[:, None], logits), novelty.masked_fill(is_blank, 1.0)

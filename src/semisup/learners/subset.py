"""A predictor that sees only some of the features."""

from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Form, Rows
from semisup.networks.predictor import Predictor


def with_features(rows: Rows, index: Tensor, features: Tensor) -> Rows:
    """The rows at `index`, flattened and cut down to `features`."""
    if isinstance(rows.values, Tensor):
        form: Form = "embeddings" if rows.form == "embeddings" else "columns"
        return type(rows)(rows[index].flatten(1).cpu()[:, features], form)
    return Rows(rows.values[index.numpy()][:, features.numpy()], "sparse")


@saved("feature-subset")
@dataclass
class SubsetPredictor(Predictor):
    inner: Predictor
    features: Tensor

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.inner(with_features(rows, index, self.features), torch.arange(len(index)))

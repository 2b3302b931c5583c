"""New rows from a fitted generative model, in the form that the user's data had."""

import numbers
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from torch import Tensor

from semisup.auto.text_columns import TableWithText
from semisup.base.errors import InputError, listed
from semisup.data.columns import CategoryColumn, DateColumn, NumberColumn
from semisup.data.labels import Classes, as_text
from semisup.data.pixels import Pixels
from semisup.data.tables import ScaledColumn, SparseFeatures, TableFeatures
from semisup.engine.randomness import own_generators, reseed
from semisup.estimators.fitting import seed_of
from semisup.estimators.model import Model
from semisup.networks.generative import GenerativePredictor
from semisup.networks.row_scale import RowScale

_CPU = torch.device("cpu")


def sample(model: Model, n: int, label: Any = None, random_state: Any = None) -> Any:
    """`n` made-up rows. `label` is a class for all of them, or a sequence with one for each.

    Images are bytes, (n, H, W) or (n, H, W, C). A table is a DataFrame if it had names or other cells than numbers,
    and else a dense or sparse array. Its free text stays empty.
    """
    predictor, preparation, method = model.predictor, model.preparation, model.settings["method"]
    if not isinstance(predictor, GenerativePredictor):
        raise InputError(
            f"This model of the method {method!r} cannot make rows from nothing. "
            "Fit one that can, such as 'm2' or 'triple-gan'."
        )
    if not isinstance(preparation, Pixels | TableFeatures | SparseFeatures | TableWithText):
        raise InputError(
            f"This model makes features of {model.schema.kind}, which cannot be turned back. "
            "Only tables, and images without a frozen encoder, can be sampled."
        )
    if not isinstance(n, numbers.Integral) or isinstance(n, bool) or n < 1:
        raise InputError(f"n must be a whole number from 1, not {n!r}.")
    if label is not None and not predictor.conditional:
        raise InputError(
            f"The generator of {method!r} knows no classes. Leave label out, or fit a method such as 'm2' or "
            "'triple-gan'."
        )
    classes = None if label is None else _class_numbers(model.classes, label, int(n))
    with own_generators(_CPU):
        reseed(_CPU, seed_of(random_state), "sample")
        rows = predictor.generate(int(n), classes)
        if isinstance(preparation, Pixels):
            return _images(rows, preparation)
        if isinstance(preparation, SparseFeatures):
            return scipy.sparse.csr_array(predictor.scale.with_flags_drawn(rows).numpy() * preparation.scale)
        return _table(rows, predictor.scale, preparation, model.schema.columns)


def _class_numbers(classes: Classes, label: Any, count: int) -> Tensor:
    labels = [label] if np.ndim(label) == 0 else list(label)
    if np.ndim(label) and len(labels) != count:
        raise InputError(f"label has {len(labels):,} classes, but n is {count:,}. Give one class, or one for each row.")
    known = classes.numbering()
    names = [as_text(value.item() if isinstance(value, Tensor) else value) for value in labels]
    if unknown := [name for name in dict.fromkeys(names) if name not in known]:
        raise InputError(f"There is no class {listed(unknown, 3)}. Choose from {listed(classes.values)}.")
    return torch.tensor([known[name] for name in names]).expand(count)


def _images(rows: Tensor, pixels: Pixels) -> np.ndarray:
    white = pixels.white if pixels.from_bytes else 255  # bytes that never reach 255 come back in their own range
    return rows.mul(white).round().byte().permute(0, 2, 3, 1).squeeze(3).contiguous().numpy()


def _table(
    rows: Tensor, scale: RowScale, preparation: TableFeatures | TableWithText, names: list[str] | None
) -> pd.DataFrame | np.ndarray:
    features = preparation.others if isinstance(preparation, TableWithText) else preparation
    assert isinstance(features, TableFeatures)
    drawn, start, columns = scale.with_flags_drawn(rows).double().numpy(), 0, []
    for column in features.columns:
        end = start + len(column.center)
        cells = _cells(column, drawn[:, start:end], rows[:, start:end])
        columns.append(cells.mask(drawn[:, end] > 0.5) if column.flags_gaps else cells)
        start = end + column.flags_gaps
    for position in preparation.positions if isinstance(preparation, TableWithText) else ():
        columns[position] = pd.Series([None] * len(rows))
    frame = pd.concat(columns, axis=1, keys=names or range(len(columns)))
    return frame.to_numpy() if names is None and (frame.dtypes == np.float64).all() else frame


def _cells(scaled: ScaledColumn, drawn: np.ndarray, chances: Tensor) -> pd.Series:
    column, values = scaled.column, drawn * scaled.scale + scaled.center
    if isinstance(column, NumberColumn):
        # The features are float32, so a flag comes back a hair away from its whole number.
        whole = values[:, 0].round() + 0.0
        return pd.Series(np.where(np.abs(values[:, 0] - whole) < 1e-5 * scaled.scale[0], whole, values[:, 0]))
    if isinstance(column, DateColumn):
        return pd.Series((values[:, 0] * 86_400).round().astype("datetime64[s]"))
    if isinstance(column, CategoryColumn) and column.categories:
        chosen = chances.clamp(min=1e-12).multinomial(1)[:, 0].tolist()
        names = column.categories + [""] * column.buckets.count  # the model does not store rare values
        return pd.Series([names[index] or None for index in chosen])
    return pd.Series([None] * len(drawn))

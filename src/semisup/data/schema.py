"""Recognising what `X` is at `fit`, and reading later input the same way."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from semisup.base.errors import InputError
from semisup.base.packing import saved
from semisup.data import cells
from semisup.data.decoding import are_image_names
from semisup.data.file_types import check_file_suffixes
from semisup.data.headers import check_distinct, find_columns
from semisup.data.inputs import Images, Inputs, Table, Texts
from semisup.data.limits import check_columns, check_texts
from semisup.data.nested_columns import flatten_nested_columns
from semisup.data.other_tasks import check_array_columns, check_file_columns, check_image_stack
from semisup.data.vector_columns import expand_vector_columns, find_vector_widths

_CHANNELS = (1, 3, 4)


@saved("schema")
@dataclass
class Schema:
    kind: str
    columns: list[str] | None = None
    """The names of the columns in use, if `X` had names."""
    width: int | None = None
    linked: bool = False
    """Whether the rows came with edges. Nodes with no features have the kind `graphs`."""
    vector_widths: list[list[int]] = field(default_factory=list)
    """`[column_index, width]` of each vector column. Empty in format 1, which read vector reprs as text."""

    def read(self, X: Any) -> Inputs:
        if self.kind == "graphs":
            raise InputError(
                "This model's nodes have no features, so it needs edges. Their labels are in transduction_."
            )
        X = _plain(X)
        if isinstance(X, pd.DataFrame) and self.columns is not None and _has_names(X):
            names = [str(name) for name in X.columns]
            X = X.iloc[:, find_columns(names, self.columns, "The model was trained with it.")]
        inputs = _recognize(expand_vector_columns(X, self.vector_widths), expected=self.kind)
        check_texts(inputs)
        if inputs.kind != self.kind:
            raise InputError(f"The model was trained on {self.kind}, but was given {inputs.kind}.")
        if isinstance(inputs, Table) and inputs.values.shape[1] != self.width:
            raise InputError(
                f"X has {inputs.values.shape[1]} features, but semisup is expecting {self.width} features as input."
            )
        return inputs


def read_inputs(X: Any, *, linked: bool = False) -> tuple[Schema, Inputs]:
    """Recognise training input. If it is `linked` by edges, a column of file names is no reason to refuse it."""
    X = _plain(X)
    vector_widths = find_vector_widths(X)
    expanded = expand_vector_columns(X, vector_widths)
    if isinstance(expanded, pd.DataFrame):
        check_array_columns(expanded)
    check_texts(inputs := _recognize(expanded))
    if isinstance(inputs, Images):
        if isinstance(X, np.ndarray) and X.ndim == 3:
            check_image_stack(X)
    elif not linked and isinstance(expanded, list | pd.DataFrame):
        check_file_columns(pd.Series(expanded, dtype=object).to_frame() if isinstance(expanded, list) else expanded)
    width = inputs.values.shape[1] if isinstance(inputs, Table) else None
    schema = Schema(inputs.kind, width=width, linked=linked, vector_widths=vector_widths)
    if isinstance(X, pd.DataFrame) and _has_names(X) and not isinstance(inputs, Images):
        schema.columns = [str(name) for name in X.columns]
        check_distinct(schema.columns, "X")
    return schema, inputs


def count_rows(X: Any) -> tuple[int | None, bool]:
    """How many rows there are, if `X` says, and whether they have any feature."""
    if X is None:
        return None, False
    X = _plain(X)
    return (len(X), True) if isinstance(X, list) else ((X.shape or [0])[0], X.shape[1:] != (0,))


def _has_names(frame: pd.DataFrame) -> bool:
    return any(isinstance(name, str) for name in frame.columns)


def _plain(X: Any) -> Any:
    """`X` as a DataFrame, a sparse array, a dense array, or a list of texts or pictures."""
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, torch.Tensor):
        X = X.detach().cpu().to_dense()
        return (X.float() if X.dtype == torch.bfloat16 else X).numpy()
    if scipy.sparse.issparse(X):
        return scipy.sparse.csr_array(X)
    if hasattr(X, "to_pandas"):  # Polars and Arrow
        return _plain(X.to_pandas())
    if isinstance(X, DataLoader | Dataset):
        raise InputError(
            f"X is a {type(X).__name__}, but semisup forms its own batches and needs all rows at once. "
            "Pass a tensor or array as X and the labels as y, such as dataset.tensors, "
            "or for image files a list of pathlib.Path."
        )
    if isinstance(X, str | bytes | os.PathLike | Mapping | Image.Image) or not (
        isinstance(X, Iterable) or hasattr(X, "__array__")
    ):
        raise InputError(f"X must hold rows (a table, a list of texts, or images), not one {type(X).__name__}.")
    if hasattr(X, "__array__"):
        X = np.asarray(X)
        if X.ndim != 1 or X.dtype.kind not in "OUT":
            return X
    items = list(X)
    if any(isinstance(item, str | os.PathLike | Image.Image) for item in items):
        _check_unicode(items)
        return items
    if items and all(isinstance(item, Mapping) for item in items):
        return pd.DataFrame(items)
    items = [_plain(item) if isinstance(item, torch.Tensor) else item for item in items]
    try:
        shapes = {np.shape(item) for item in items}
    except (ValueError, TypeError):
        raise InputError(
            "The rows of X are nested, like (input, label) pairs. Pass inputs as X, labels as y."
        ) from None
    if len(shapes) <= 1:
        array = np.asarray(items)
        return np.array(items, dtype=object) if array.dtype.kind == "U" else array
    if all(isinstance(item, np.ndarray) and item.ndim > 1 and item.dtype == np.uint8 for item in items):
        pixels = (_channels_last(item[None])[0] for item in items)
        return [Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image) for image in pixels]
    if all(isinstance(item, list | tuple | np.ndarray) and all(isinstance(t, str) for t in item) for item in items):
        raise InputError(
            "The rows of X are token lists that differ in shape. Sequence tagging is not supported. "
            "To classify whole sentences, join each into one string."
        )
    raise InputError(
        "The rows of X differ in shape. Give images of different sizes as PIL images or Paths. "
        "Time series of different lengths are not supported."
    )


def _check_unicode(items: list[Any]) -> None:
    """`os.listdir` returns lone surrogates for bytes that are not UTF-8, which pandas cannot store as text."""
    for item in items:
        if isinstance(item, str) and not item.isascii() and re.search("[\ud800-\udfff]", item):
            raise InputError(
                f"X holds a string that is not valid Unicode, {item[:80]!r}. "
                "If the strings name image files, pass them as pathlib.Path objects."
            )


def _recognize(X: Any, expected: str | None = None) -> Inputs:
    if (len(X) if isinstance(X, list) else (X.shape or [0])[0]) == 0:
        raise InputError("X has no rows.")
    if isinstance(X, list):
        return _from_items(X)
    if not isinstance(X, pd.DataFrame) and X.dtype.kind == "c":
        raise InputError("Complex data not supported. Give the real and imaginary parts as two columns.")
    if X.ndim in (3, 4) and X.dtype.kind in "buif":
        if X.dtype.kind == "f" and not np.isfinite([X.min(), X.max()]).all():
            raise InputError("The images hold NaN or infinite pixels. Replace those with numbers.")
        return Images(_channels_last(X))
    if X.ndim != 2:
        raise InputError(
            f"X has shape {X.shape}, but a table has 2 axes and images have 3 or 4. "
            "Reshape your data: X.reshape(-1, 1) for one column, X.reshape(1, -1) for one row."
        )
    if not scipy.sparse.issparse(X):
        check_columns(X.shape[1])
    if X.shape[1] == 0:
        raise InputError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if scipy.sparse.issparse(X):
        return Table(X)
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, copy=False)  # the constructor drops attrs
    return _from_frame(frame.reset_index(drop=True), expected)


def _from_items(items: list[Any]) -> Inputs:
    if any(isinstance(item, os.PathLike | Image.Image) for item in items):
        for row, item in enumerate(items):
            if not isinstance(item, str | os.PathLike | Image.Image):
                raise InputError(f"Row {row} of X is {item!r}, but the other rows are images.")
        check_file_suffixes(Path(item) for item in items[:1] if not isinstance(item, Image.Image))
        return Images([item if isinstance(item, Image.Image) else Path(item) for item in items])
    texts = cells.texts(pd.Series(items, dtype=object))
    if are_image_names(texts):
        raise InputError(
            f"X holds the names of image files, such as {items[0]!r}. "
            "Pass them as pathlib.Path objects: [Path(name) for name in X]."
        )
    return Texts(texts.tolist())


def _from_frame(frame: pd.DataFrame, expected: str | None) -> Inputs:
    frame = flatten_nested_columns(frame)
    if expected == "tables" or (expected != "text" and any(map(pd.api.types.is_numeric_dtype, frame.dtypes))):
        return Table(frame)
    columns = [frame.iloc[:, position] for position in range(frame.shape[1])]
    if len(columns) == 1:
        only = columns[0]
        if expected is None and not isinstance(only.iloc[0], os.PathLike | Image.Image):
            categories = isinstance(only.dtype, pd.CategoricalDtype)
            if categories or cells.are_numbers(only) or cells.are_dates(only) or cells.are_quantities(only):
                return Table(frame)
        return _from_items(only.tolist())
    if expected == "text" or all(cells.are_free_text(c) and not cells.are_dates(c) for c in columns):
        return Texts(cells.joined_texts(columns))
    return Table(frame)


def _channels_last(images: np.ndarray) -> np.ndarray:
    if 0 in images.shape:
        raise InputError(f"The images have no pixels: their shape is {images.shape}.")
    if images.ndim == 3:
        return images[..., None]
    first, last = images.shape[1], images.shape[3]
    if last in _CHANNELS and not (first in _CHANNELS and first < last):
        return images
    if first in _CHANNELS:
        return images.transpose(0, 2, 3, 1)
    raise InputError(f"Images must be (N, H, W, C) or (N, C, H, W) with C of 1, 3 or 4, not {images.shape}.")

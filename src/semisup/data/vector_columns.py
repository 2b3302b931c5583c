"""Columns of numeric vectors, such as embeddings, stored as sequences or as their text representation."""

import re
from typing import Any

import numpy as np
import pandas as pd

from semisup.base.errors import InputError
from semisup.data import cells

_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
# What Python, NumPy and PyTorch print around the elements: `array(`, `np.float32(`, `, dtype=float32)`.
_WRAPPER = re.compile(r"(?:np\.\w+|array|tensor)\(|,\s*(?:dtype|device|grad_fn|shape)=.*|[\[\](){}]", re.DOTALL)
_SEPARATOR = re.compile(r"[\s,;|]+")
_ELEMENT = re.compile(rf"{_NUMBER}|\.\.\.", re.IGNORECASE)
_VECTOR_START = re.compile(r"\s*(?:[\[({]|array\(|tensor\(|[-+]?\d*\.\d+(?:[eE][-+]?\d+)?[\s,;|])")
_MIN_VECTOR_FRACTION = 0.8
_SAMPLE_SIZE = 20


def find_vector_widths(X: Any) -> list[list[int]]:
    """Return `[column_index, width]` for each column of `X` that holds numeric vectors of one length."""
    frame = _convert_to_frame(X)
    if frame is None:
        return []
    widths = []
    for index, dtype in enumerate(frame.dtypes):
        if pd.api.types.is_string_dtype(dtype) and (width := _detect_width(frame.iloc[:, index])):
            widths.append([index, width])
    return widths


def expand_vector_columns(X: Any, vector_widths: list[list[int]]) -> Any:
    """Replace each column in `vector_widths`, a result of `find_vector_widths`, with one column per element."""
    frame = _convert_to_frame(X) if vector_widths else None
    if frame is None or frame.shape[1] <= vector_widths[-1][0] or _is_expanded(frame, *vector_widths[0]):
        return X
    frame, parts, start = frame.reset_index(drop=True), [], 0
    for index, width in vector_widths:
        parts += [frame.iloc[:, start:index], _expand_column(frame.iloc[:, index], width)]
        start = index + 1
    expanded = pd.concat([*parts, frame.iloc[:, start:]], axis=1)
    expanded.attrs = frame.attrs
    return expanded


def _is_expanded(frame: pd.DataFrame, index: int, width: int) -> bool:
    """Return whether `frame` already has `width` numeric columns at `index`, in place of one column of vectors."""
    block = frame.iloc[:, index : index + width]
    is_numeric = all(map(pd.api.types.is_numeric_dtype, block.dtypes))
    return block.shape[1] == width and is_numeric and bool(block.iloc[:, 0].notna().any())


def _convert_to_frame(X: Any) -> pd.DataFrame | None:
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, list) and X and all(isinstance(item, str) or pd.isna(item) is True for item in X):
        return pd.DataFrame({"vector": X})
    return None


def _split_elements(cell: Any) -> list[str] | np.ndarray | None:
    """Return the elements of a numeric vector, or None if `cell` is not one."""
    if isinstance(cell, str):
        if not _VECTOR_START.match(cell):
            return None
        elements = _SEPARATOR.split(_WRAPPER.sub(" ", cell).strip(" \t\n,"))
        return elements if len(elements) > 1 and _ELEMENT.fullmatch(elements[0]) else None
    if isinstance(cell, list | tuple | np.ndarray) and all(map(np.isscalar, cell[:1])):
        vector = np.asarray([np.nan if item is None else item for item in cell] if isinstance(cell, list) else cell)
        return vector if vector.ndim == 1 and vector.size and vector.dtype.kind in "biuf" else None
    return None


def _detect_width(column: pd.Series) -> int | None:
    first_cell = column.iloc[0] if len(column) else ""
    if isinstance(first_cell, str) and first_cell.lstrip("-")[:1].isdigit() and not _VECTOR_START.match(first_cell):
        return None  # saves sampling each numeric column of a wide table
    present = column.dropna()
    present = present[present != ""] if isinstance(column.dtype, pd.StringDtype) else present
    sample = present.iloc[:: len(present) // _SAMPLE_SIZE + 1].tolist()
    vectors = [
        elements
        for elements in map(_split_elements, sample)
        if isinstance(elements, np.ndarray) or (elements and all(map(_ELEMENT.fullmatch, elements)))
    ]
    if not vectors or len(vectors) < _MIN_VECTOR_FRACTION * len(sample) or cells.are_numbers(pd.Series(sample)):
        return None
    lengths = pd.Series([len(vector) for vector in vectors])
    # Integer lists of varying length are tags, not vectors.
    if lengths.nunique() > 1 and all(re.fullmatch(r"-?\d+", str(item)) for vector in vectors for item in vector):
        return None
    return int(lengths.mode().iloc[0])


def _expand_column(column: pd.Series, width: int) -> pd.DataFrame:
    vectors, invalid_rows = np.full((len(column), width), np.nan), []
    for row, cell in enumerate(column.tolist()):
        elements = _split_elements(cell)
        if isinstance(elements, list) and "..." in elements:
            raise InputError(
                f"Row {row + 1:,} of the column {column.name!r} is a vector that was truncated with '...' when it was "
                "written, so most of its elements are lost. Convert the vectors with .tolist() before to_csv, "
                "or save the table as Parquet."
            )
        try:
            vectors[row] = np.array(elements, dtype=np.float64).reshape(width)
        except ValueError:
            invalid_rows.append(row)
    invalid_cells = cells.filled(column.iloc[invalid_rows])
    if len(invalid_cells := invalid_cells[invalid_cells != "[]"]):
        raise InputError(
            f"The column {column.name!r} holds vectors of {width} numbers, but row {invalid_cells.index[0] + 1:,} is "
            f"{invalid_cells.iloc[0][:60]!r}. Give every vector {width} numbers, or leave the cell empty."
        )
    return pd.DataFrame(vectors).add_prefix(f"{column.name}_")

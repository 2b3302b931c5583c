"""Columns whose cells are not scalars, such as embeddings."""

import numpy as np
import pandas as pd

from semisup.base.errors import InputError


def flatten_nested_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Spread a column of vectors, such as embeddings, into a column each, and turn durations into seconds."""
    if not any(dtype == np.object_ or dtype.kind == "m" for dtype in frame.dtypes):
        return frame
    parts = []
    for name, column in frame.items():
        first = next(iter(column.dropna()), None)
        if isinstance(first, dict | bytes):
            raise InputError(f"The column {name!r} holds nested or binary data. Leave it out, or give image paths.")
        if isinstance(first, list | tuple | np.ndarray):
            parts.append(_expand_list_column(column))
        else:
            parts.append(column.dt.total_seconds() if column.dtype.kind == "m" else column)
    return pd.concat(parts, axis=1)


def _expand_list_column(column: pd.Series) -> pd.DataFrame | pd.Series:
    present = column.dropna()
    try:
        vectors = np.stack(present.tolist())
    except ValueError:  # of different lengths
        vectors = np.empty(0)
    if vectors.ndim == 2 and vectors.dtype.kind in "biuf":
        return pd.DataFrame(vectors, present.index).add_prefix(f"{column.name}_").reindex(column.index)
    return column.map(lambda items: " ".join(map(str, items)), na_action="ignore")  # tags

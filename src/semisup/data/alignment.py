"""Pairing the rows of `X` with a pandas object that has an index of its own."""

from typing import Any

import numpy as np
import pandas as pd

from semisup.base.errors import InputError, listed


def align_to_rows(X: Any, values: Any, name: str = "y") -> Any:
    """Return `values` in the row order of `X`, if both have the same pandas index in different orders.

    Anything else is returned unchanged, to be paired by position. `name` is the parameter that `values` came from.
    """
    if not isinstance(X, pd.DataFrame | pd.Series) or not isinstance(values, pd.DataFrame | pd.Series):
        return values
    row_index, value_index = X.index, values.index
    if len(row_index) != len(value_index) or row_index.equals(value_index):
        return values
    row_keys, value_keys = row_index.to_flat_index(), value_index.to_flat_index()
    is_shared = row_keys.isin(value_keys)
    if not (is_shared.all() and value_keys.isin(row_keys).all()):
        # Row numbers overlap by chance and timestamps by a deliberate lag, but a shared string names the same row.
        if row_keys.inferred_type != "string" or not (is_shared & (row_keys != value_keys)).any():
            return values
        cause = f"share only some of their index values: {name} lacks {listed(row_keys[~is_shared], 3) or 'none'}"
    elif not (row_keys.is_unique and value_keys.is_unique):
        cause = "have the same index in different orders, and it has duplicates"
    elif row_keys.inferred_type == "integer" and np.array_equal(np.sort(row_keys), np.arange(len(row_keys))):
        # reset_index() and pd.Series(array) also produce these values, which then identify nothing.
        cause = f"have the index 0 to {len(row_keys) - 1:,} in different orders"
    else:
        return values.iloc[value_keys.get_indexer(row_keys)]
    raise InputError(
        f"X and {name} {cause}, so their pairing is ambiguous. "
        f"Pass {name}.reindex(X.index) to pair them by index, or {name}.to_numpy() to pair them by position."
    )

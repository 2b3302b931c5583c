"""Sizes that are refused at once, since they would exhaust the memory or the user's patience."""

import pandas as pd

from semisup.base.errors import InputError
from semisup.data.inputs import Inputs, Table, Texts

MOST_CLASSES = 10_000
MOST_COLUMNS = 100_000
MOST_CHARACTERS = 1_000_000


def check_classes(count: int) -> None:
    if count > MOST_CLASSES:
        raise InputError(f"There are {count:,} classes, and the limit is {MOST_CLASSES:,}. Are these labels ids?")


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"The table has {count:,} columns, and the limit is {MOST_COLUMNS:,}. A sparse matrix has none."
        )


def check_texts(inputs: Inputs) -> None:
    if isinstance(inputs, Table) and isinstance(frame := inputs.values, pd.DataFrame):
        columns = (frame.iloc[:, index] for index, dtype in enumerate(frame.dtypes) if _is_text_dtype(dtype))
        # A column that is smaller than the limit cannot exceed it, which saves a scan of each column of a wide table.
        lengths = [
            column.astype("str").str.len().fillna(0)
            for column in columns
            if column.dtype == object or column.dtype.storage == "python" or column.array.nbytes > MOST_CHARACTERS
        ]
    else:
        lengths = [pd.Series(map(len, inputs.values))] if isinstance(inputs, Texts) else []
    for own in lengths:
        if own.max() > MOST_CHARACTERS:
            raise InputError(
                f"Row {own.argmax()} has a text of {int(own.max()):,} characters, and the limit is "
                f"{MOST_CHARACTERS:,}. Shorten or split it."
            )


def _is_text_dtype(dtype: object) -> bool:
    return pd.api.types.is_object_dtype(dtype) or isinstance(dtype, pd.StringDtype)

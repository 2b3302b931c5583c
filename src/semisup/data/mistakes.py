"""Columns that would make a model look better than it is: row counters and copies of the labels."""

import re

import numpy as np
import pandas as pd

from semisup.base.errors import warn
from semisup.data import cells
from semisup.data.inputs import Inputs, Table
from semisup.data.tasks import is_labeled

_ID_NAME = re.compile(r"(?i:^(id|index|idx|row|key|no\.?|nr\.?|#|unnamed: 0)$|[ _.-](id|no|nr|key)$)|[a-z](Id|ID)$")
_FEWEST_ROWS, _SAMPLE = 10, 2000
_MAX_COLUMNS_CHECKED = 500
_EDGE_COLUMNS = 5
_MIN_COUNTER_VALUES = 20
_MIN_EXPECTED_TIES = 15
_MAX_COPIES = 20


def mask_leaking_columns(inputs: Inputs, names: list[str] | None, codes: np.ndarray) -> Inputs:
    """Blank a table's row counters, and copies of the labels that the unlabelled rows lack, with a warning for each.

    In a table of over `_MAX_COLUMNS_CHECKED` columns, only the first and last few are checked.
    """
    if not isinstance(inputs.values, pd.DataFrame) or (width := inputs.values.shape[1]) < 2:
        return inputs
    frame, known = inputs.values.copy(deep=False), is_labeled(codes)
    labeled, unlabeled = (rows[:: len(rows) // _SAMPLE + 1] for rows in (np.flatnonzero(known), np.flatnonzero(~known)))
    checked = range(width) if width <= _MAX_COLUMNS_CHECKED else [*range(_EDGE_COLUMNS), *range(-_EDGE_COLUMNS, 0)]
    messages = {}
    for index in checked:
        name, column = frame.columns[index], frame.iloc[:, index]
        if _is_row_counter(inputs.values, index):
            messages[index] = (
                f"The column {name!r} looks like an id or a row counter, so it is not learnt from. Pass it as --id, or "
                "drop it. If it is a measurement, give it as a date or rescale it so that it has fractions."
            )
        elif names is None or not _mirrors(column.iloc[labeled], codes[labeled]):
            continue
        elif len(unlabeled) and len(cells.filled(column.iloc[unlabeled])) < len(unlabeled) / 2:
            messages[index] = (
                f"The column {name!r} is a copy of the labels that the other rows lack, so it is not learnt from."
            )
        else:
            warn(f"The column {name!r} gives every label away. If it is a copy that new rows will not have, drop it.")
    if len(messages) in (0, width):  # a grid of integers has no other column to learn from
        return inputs
    for index, message in messages.items():
        warn(message)
        frame.isetitem(index % width, pd.Series("", frame.index, dtype="str"))
    return Table(frame)


def _is_row_counter(frame: pd.DataFrame, index: int) -> bool:
    """Whether the column holds integers that are too regular to be measurements, or unique ones under an id's name."""
    column = frame.iloc[:, index]
    head = column.iloc[:_SAMPLE]
    if head.nunique() < len(head) / _MAX_COPIES or not cells.are_numbers(head):
        return False
    if cells.has_fractions(cells.numbers(head)[0]):
        return False
    values = cells.numbers(column)[0]
    values = values[np.isfinite(values)]
    if len(values) < _FEWEST_ROWS or (values % 1).any() or np.abs(values).max() > 2**62:
        return False
    distinct = np.unique(values).astype(np.int64)
    if _ID_NAME.search(str(column.name)) and len(distinct) == len(column):
        return True
    if len(distinct) < _MIN_COUNTER_VALUES:
        return False
    gaps, steps = np.diff(distinct), np.diff(values)
    unit = np.gcd.reduce(gaps)
    # It may start again in a second file, unlike an hour of the day, which does so all the time.
    if np.mean(np.abs(steps) == unit) >= 0.9 and len(distinct) >= len(values) / 2:
        return True
    # Measurements this dense would have many ties. A counter has none, even if rows were shuffled or deleted.
    expected_ties = len(distinct) ** 2 / (2 * (distinct[-1] - distinct[0]) / unit)
    is_sorted = bool((steps >= 0).all() or (steps <= 0).all())
    if np.mean(gaps == unit) < 0.5 and not (is_sorted and expected_ties > _MIN_EXPECTED_TIES):
        return False
    if len(distinct) >= 0.98 * len(values):
        return True
    # Whole rows may have been copied along with their counter. Then each value belongs to one distinct row.
    indices = np.flatnonzero(column.isin(head.iloc[:_MIN_COUNTER_VALUES]))[:_SAMPLE]
    for other_index in range(frame.shape[1]):
        if frame.iloc[indices, other_index].groupby(column.iloc[indices].to_numpy()).nunique().max() > 1:
            return False
    return _has_fractions(frame.iloc[indices])


def _has_fractions(frame: pd.DataFrame) -> bool:
    """Whether rows are too detailed for the other columns to be functions of an integer measurement, such as an age."""
    return any(cells.has_fractions(cells.numbers(column)[0]) for _, column in frame.items())


def _mirrors(column: pd.Series, codes: np.ndarray) -> bool:
    """Whether each value stands for one label and each label for one value, or a measured label is in proportion."""
    if len(codes) < _FEWEST_ROWS:
        return False
    if codes.dtype.kind == "f":
        values = cells.numbers(column)[0]
        return bool(
            np.isfinite(values).all()
            and np.ptp(values)
            and np.ptp(codes)
            and abs(np.corrcoef(values, codes)[0, 1]) > 1 - 1e-9
        )
    values, classes = pd.factorize(column, use_na_sentinel=False)[0], len(np.unique(codes))
    return 2 * classes <= len(codes) and values.max() + 1 == classes == len(
        np.unique(values * (codes.max() + 1) + codes)
    )

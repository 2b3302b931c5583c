"""Labels that are measurements."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from semisup.base.errors import InputError, listed
from semisup.base.packing import saved
from semisup.data import cells
from semisup.data.label_markers import is_unlabeled_name
from semisup.data.labels import list_markers, one_label_a_row


@saved("numbers")
@dataclass
class Numbers:
    """Models learn (number - center) / scale."""

    center: float
    scale: float
    unlabeled_value: Any = None

    @classmethod
    def of(cls, values: np.ndarray, unlabeled_value: Any) -> "Numbers":
        known = values[~np.isnan(values)]
        if len(known) < 2:
            raise InputError(f"Too few rows have a number (n_samples={len(known)}). Label at least two.")
        if known.min() == known.max():
            return cls(float(known[0]), 1e-9 * (abs(float(known[0])) or 1.0), unlabeled_value)
        return cls(float(known.mean()), float(known.std()), unlabeled_value)

    def encode(self, y: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The labelled rows of a test set, and their standard scores."""
        values = read_numbers(one_label_a_row(y, rows), self.unlabeled_value)
        if not len(labeled := np.flatnonzero(~np.isnan(values))):
            raise InputError("None of the rows to score has a label.")
        return labeled, self.standardized(values[labeled])

    def standardized(self, values: np.ndarray) -> np.ndarray:
        return (values - self.center) / self.scale

    def given(self, codes: np.ndarray) -> np.ndarray:
        """The labels that standard scores stand for."""
        return self.center + self.scale * codes

    def decode(self, scores: Tensor) -> np.ndarray:
        return self.given(scores[:, 0].double().numpy())


def read_numbers(labels: np.ndarray | pd.Series, unlabeled_value: Any = None, decimal: str = ".") -> np.ndarray:
    """Text is read as in a column of numbers. NaN is a row without a label."""
    column = pd.Series(labels).infer_objects()
    if column.dtype.kind in "cmM":
        raise InputError(f"Labels for regression must be real numbers, not of the type {column.dtype}.")
    values = cells.numbers(column, decimal)[0].copy()
    if markers := list_markers(unlabeled_value):
        marked = cells.texts(column).isin(markers).to_numpy() | np.isin(values, cells.numbers(pd.Series(markers))[0])
        values[marked], column = np.nan, column.mask(marked)
    if np.isinf(values).any():
        raise InputError("Input y contains infinity. Leave the label empty, or None, where it is not known.")
    if words := [word for word in cells.filled(column[np.isnan(values)]).unique() if not is_unlabeled_name(word)]:
        raise InputError(
            f"Labels for regression must be numbers, but some are {listed(words, 3)}. "
            "Correct those, leave them empty, or learn classes instead."
        )
    return values

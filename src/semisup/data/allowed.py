"""What a user knows of the classes that a row may have."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from semisup.base.errors import InputError, listed
from semisup.data.label_spellings import match_classes
from semisup.data.labels import Classes, as_text

SEPARATOR = "|"


def read_allowed(allowed: Any, excluded: Any, classes: Classes, codes: np.ndarray) -> np.ndarray | None:
    """(rows, classes): whether the row may have the class."""
    if allowed is None and excluded is None:
        return None
    listed_as_allowed = _named("allowed", allowed, classes, len(codes))
    mask = listed_as_allowed | ~listed_as_allowed.any(1, keepdims=True)
    mask &= ~_named("excluded", excluded, classes, len(codes))
    for row in np.flatnonzero(~mask.any(1))[:1]:
        raise InputError(f"allowed and excluded leave row {row} no class. Leave it at least one.")
    for row in np.flatnonzero((codes >= 0) & ~mask[np.arange(len(codes)), codes])[:1]:
        raise InputError(
            f"Row {row} has the label {classes.values[codes[row]]!r}, which allowed or excluded rules out."
        )
    return mask


def _named(name: str, entries: Any, classes: Classes, rows: int) -> np.ndarray:
    mask, known = np.zeros((rows, len(classes)), bool), classes.numbering()
    if entries is None:
        return mask
    if isinstance(entries, str | pd.DataFrame | dict) or not isinstance(entries, Iterable):
        raise InputError(f"{name} must be a list with an entry for each row: some classes, or None.")
    if len(entries := list(entries)) != rows:
        raise InputError(f"X has {rows:,} rows but {name} has {len(entries):,}. Give None where nothing is known.")
    for row, entry in enumerate(entries):
        if isinstance(entry, str):
            entry = [entry] if entry in known else filter(None, map(str.strip, entry.split(SEPARATOR)))
        elif not isinstance(entry, Iterable):
            entry = [] if pd.isna(entry) else [entry]
        for text in map(as_text, entry):
            if text not in known:
                known |= match_classes([text], classes.numbering())
            if text not in known:
                raise InputError(f"{name} names {text!r} for row {row}, but the classes are {listed(classes.values)}.")
            mask[row, known[text]] = True
    return mask

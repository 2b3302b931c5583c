"""Rows that are copies of each other, as opposed to rows that are equal by chance."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import scipy.stats

from semisup.base.errors import InputError
from semisup.data import cells
from semisup.data.inputs import Inputs, Table, Texts
from semisup.data.rows import hash_matrix_rows
from semisup.data.tasks import is_labeled

_MAX_LABELED_ROWS = 100_000
_MIN_MEASURED_VALUES = 20
_NEGLIGIBLE_MATCH_RATE = 0.005
_MIN_EXCESS_OVER_CHANCE = 10
_OVERLAP_SIGNIFICANCE = 0.001
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def find_groups(inputs: Inputs, codes: np.ndarray, given: Any) -> np.ndarray | None:
    """Return a group number for each row, shared by labelled duplicates and by rows with the same entry in `given`.

    Return None if no two labelled rows share a group.
    """
    labeled, keys = np.flatnonzero(is_labeled(codes)), []
    if given is not None:
        if np.ndim(given) != 1 or len(given) != len(codes):
            raise InputError(f"groups must have one entry for each of the {len(codes):,} rows.")
        names = cells.texts(pd.Series(list(given), dtype=object).iloc[labeled])
        keys.append(pd.factorize(names.mask(names == ""))[0])
    if 1 < len(labeled) <= _MAX_LABELED_ROWS:
        for key, chance_rate in _compute_keys([inputs.take(labeled)]):
            if _compute_duplicate_rate(key) > _MIN_EXCESS_OVER_CHANCE * chance_rate:
                keys.append(key)
    groups = np.arange(len(codes))
    while True:  # groups that share a duplicate become one
        before = groups[labeled]
        for key in keys:
            rows = labeled[key >= 0]
            groups[rows] = pd.Series(groups[rows]).groupby(key[key >= 0]).transform("min")
        if (groups[labeled] == before).all():
            return None if (groups[labeled] == labeled).all() else groups


def find_overlap(labeled_inputs: Inputs, holdout_inputs: Inputs) -> np.ndarray:
    """Return a boolean mask of the rows of `holdout_inputs` that are copies of rows of `labeled_inputs`.

    Where rows can be equal by chance, matches count only if they are far more frequent than among the labelled rows.
    """
    overlap = np.zeros(len(holdout_inputs), dtype=bool)
    for key, chance_rate in _compute_keys([labeled_inputs, holdout_inputs]):
        labeled_key, holdout_key = np.split(key, [len(labeled_inputs)])
        matches = np.isin(holdout_key, labeled_key)
        expected_rate = max(chance_rate, _compute_duplicate_rate(labeled_key))
        max_rate = min(2 * expected_rate, (1 + expected_rate) / 2)
        p_value = scipy.stats.binom.sf(matches.sum() - 1, len(matches), max_rate)
        if chance_rate < _NEGLIGIBLE_MATCH_RATE or p_value < _OVERLAP_SIGNIFICANCE:
            overlap |= matches
    return overlap


def _compute_duplicate_rate(key: np.ndarray) -> float:
    return float(np.mean(np.bincount(key)[key] > 1))


def _compute_keys(parts: list[Inputs]) -> list[tuple[np.ndarray, float]]:
    """Return keys for the concatenated rows that are equal for equal rows, each with its rate of chance matches."""
    if not isinstance(parts[0], Table):
        contents = [
            content
            for part in parts
            for content in (
                (" ".join(text.casefold().split()) for text in part.values)
                if isinstance(part, Texts)
                else part.row_digests()  # type: ignore[union-attr]
            )
        ]
        return [(pd.factorize(np.array(contents, dtype=object))[0], 0.0)]
    tables: list[Any] = [part.values for part in parts]
    if any(map(scipy.sparse.issparse, tables)):
        hashes = [hash_matrix_rows(scipy.sparse.csr_array(table, dtype=np.float32)) for table in tables]
        return [(pd.factorize(np.concatenate(hashes))[0], 0.0)]
    columns = [_Column([table.iloc[:, index] for table in tables]) for index in range(tables[0].shape[1])]
    # A copy may have an id, a timestamp or a counter of its own.
    shared = [column for column in columns if not column.is_identifier]
    subsets = [columns, shared] if 0 < len(shared) < len(columns) else [columns]
    return [_compute_table_key(subset, len(parts[0])) for subset in subsets]


class _Column:
    """The cells of one column in several tables, numbered by value whatever type each table gave them."""

    def __init__(self, parts: list[pd.Series]) -> None:
        if all(map(cells.are_numbers, parts)):
            values = np.concatenate([cells.numbers(part)[0] for part in parts])
            values = np.where(np.isfinite(values), values, np.nan)
            with np.errstate(over="ignore"):  # a fraction may have passed through float32
                rounded = np.where(np.floor(values) == values, values, values.astype(np.float32))
            self.codes, distinct = pd.factorize(rounded, use_na_sentinel=False)
            has_many_digits = np.mean(np.abs(distinct - distinct.round(3)) > 1e-5) > 0.5
            self.is_identifying = len(distinct) >= _MIN_MEASURED_VALUES and has_many_digits
            self.is_identifier = len(distinct) == len(self.codes)
        else:
            names = pd.concat(map(cells.category_names, parts), ignore_index=True)
            self.codes, distinct = pd.factorize(names)
            self.is_identifying = len(distinct) >= _MIN_MEASURED_VALUES and cells.are_free_text(names)
            min_distinct_fraction = 1.0 if self.is_identifying else 0.9
            self.is_identifier = len(distinct) >= min_distinct_fraction * len(self.codes)
        self.codes = self.codes.astype(np.min_scalar_type(len(distinct)))


def _compute_table_key(columns: list[_Column], labeled_count: int) -> tuple[np.ndarray, float]:
    """The rate of chance matches is that of a table whose columns are independent."""
    hashes = np.zeros(len(columns[0].codes), dtype=np.uint64)
    for column in columns:
        hashes = hashes * _HASH_MULTIPLIER + pd.util.hash_array(column.codes)
    key = pd.factorize(hashes)[0]
    if any(column.is_identifying for column in columns):
        return key, 0.0
    distinct_rows = np.unique(key, return_index=True)[1]
    expected_matches = np.full(len(distinct_rows), float((distinct_rows < labeled_count).sum()))
    for column in columns:
        codes = column.codes[distinct_rows]
        expected_matches *= np.bincount(codes)[codes] / len(codes)
    return key, float(expected_matches.clip(max=1).mean())

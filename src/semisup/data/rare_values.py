"""Keeping tokens and category values that occur in few rows out of a saved model."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semisup.base.packing import saved
from semisup.data import cells

MIN_ROW_COUNT = 5
"""A value is stored only if at least this many distinct rows have it."""
_MAX_HASH_EVALUATIONS = 50_000
_MIN_IDENTIFYING_VALUE_COUNT = 10


@saved("hash-buckets")
@dataclass
class HashBuckets:
    """Maps every string to one of a few buckets, nearly all of which training has used.

    A string that training never saw is treated like a rare one that it did, so trying candidates confirms none.
    """

    count: int = 0
    seed: int = 0

    @classmethod
    def fit(cls, values: Collection[str], max_count: int) -> "HashBuckets":
        """Choose the seed that leaves the fewest buckets without one of `values`."""
        # The fewer the values, the higher the ratio of buckets to values at which some seed uses every bucket.
        count = min(max(len(values) // 3, min(len(values) // 2, 50), min(len(values), 8)), max_count)
        best, best_used_count = cls(), 0
        for seed in range(_MAX_HASH_EVALUATIONS // len(values) + 1 if count else 0):
            if (used_count := len(set(cls(count, seed).assign(values)))) > best_used_count:
                best, best_used_count = cls(count, seed), used_count
            if used_count == count:
                break
        return best

    def assign(self, values: Iterable[str]) -> list[int]:
        """Return the bucket index of each value."""
        salt = self.seed.to_bytes(8)
        digests = (hashlib.blake2b(value.encode(errors="replace"), digest_size=8, salt=salt) for value in values)
        return [int.from_bytes(digest.digest()) % self.count for digest in digests]


def compute_row_ids(frame: pd.DataFrame) -> np.ndarray:
    """Return an integer for each row of `frame`, which is equal for duplicated rows.

    Columns of unique names are ignored. In a table of categories only, rows are equal by chance, and all ids differ.
    """
    row_ids, row_count, varied_columns = np.zeros(len(frame), np.int64), len(frame), []
    for _, column in frame.items():
        codes, values = pd.factorize(cells.texts(column) if column.dtype == object else column, use_na_sentinel=False)
        if len(values) == row_count and _is_categorical(column):
            continue
        row_ids, distinct_rows = pd.factorize(row_ids * len(values) + codes)
        if len(distinct_rows) == row_count:
            return row_ids
        if len(values) >= _MIN_IDENTIFYING_VALUE_COUNT:
            varied_columns.append(column)
    if 2 * (row_ids.max() + 1) <= row_count and all(map(_is_categorical, varied_columns)):
        return np.arange(row_count)
    return row_ids


def _is_categorical(column: pd.Series) -> bool:
    checks = cells.are_numbers, cells.are_dates, cells.are_free_text, cells.are_quantities
    return not any(check(column) for check in checks)

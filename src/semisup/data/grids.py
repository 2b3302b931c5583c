"""Rectangular grids of text cells, and locating the table and its header in one."""

import itertools
import re
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from semisup.data import cells
from semisup.data.headers import count_matches

MAX_TITLE_ROWS = 50
_CELLS_PER_BATCH = 2**16
_MARKDOWN_RULE = re.compile(r":?-{3,}:?|:-+:?|-+:")


class Grid:
    """The cells are one Arrow array in row-major order, so no operation has a per-column overhead in pandas."""

    def __init__(self, records: Iterable[Sequence[str]], column_count: int) -> None:
        """Pad short records. The last column receives all cells beyond `column_count`, if there are any."""
        self.width = column_count + 1
        batches = [pyarrow.array([], pyarrow.large_string())]
        for batch in itertools.batched(records, _CELLS_PER_BATCH // self.width + 1):
            values: list[str] = []
            for record in batch:
                if len(record) <= column_count:
                    values += record
                    values += [""] * (self.width - len(record))
                else:
                    values += [*record[:column_count], "".join(record[column_count:])]
            batches.append(pyarrow.compute.utf8_trim_whitespace(pyarrow.array(values, pyarrow.large_string())))
        self.values = pyarrow.concat_arrays(batches)
        self.is_filled = np.asarray(pyarrow.compute.not_equal(self.values, "")).reshape(-1, self.width)
        self.column_indices = np.flatnonzero(self.is_filled.any(axis=0))

    @cached_property
    def top_rows(self) -> list[list[str]]:
        """The rows that may be the header, without empty columns."""
        return [self.get_row(index) for index in range(min(MAX_TITLE_ROWS, len(self.is_filled)))]

    def get_row(self, index: int) -> list[str]:
        return self.values.take(index * self.width + self.column_indices).to_pylist()

    def find_header(self, expected_columns: list[str]) -> int:
        """Return the index of the first row with most of `expected_columns`, or else of the row below any title."""
        match_counts = [count_matches(row, expected_columns) for row in self.top_rows]
        if any(match_counts):
            return int(np.argmax(match_counts))
        is_filled = self.is_filled[:MAX_TITLE_ROWS, self.column_indices]
        first, first_full = int(self.is_filled.any(axis=1).argmax()), int(is_filled[:, 1:].all(axis=1).argmax())
        return first_full if first_full > first and has_numeric_column(self.extract_rows(first_full)) else first

    def extract_table(self, expected_columns: list[str]) -> pd.DataFrame:
        """Return the table without its title and its empty rows and columns."""
        return self.extract_rows(self.find_header(expected_columns)) if len(self.column_indices) else pd.DataFrame()

    def extract_rows(self, header_index: int) -> pd.DataFrame:
        """Return the rows below `header_index`, with the cells of that row as column names."""
        names, keep_mask = self.get_row(header_index), self.is_filled.any(axis=1)
        if len(names) <= 2:  # in a file of texts and labels, an empty row is an empty text
            keep_mask = keep_mask[::-1].cumsum()[::-1] > 0
        keep_mask[: header_index + 1] = False
        if len(names) > 1:
            keep_mask[self._find_separator_rows(header_index, names)] = False
        offsets = np.flatnonzero(keep_mask) * self.width
        # A title may be wider than the table, or start to its left.
        has_cells = self.is_filled[header_index:, self.column_indices].any(axis=0)
        columns = [pd.array(self.values.take(offsets + index), dtype="str") for index in self.column_indices[has_cells]]
        frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
        frame.columns = list(itertools.compress(names, has_cells))
        return frame

    def _find_separator_rows(self, header_index: int, names: list[str]) -> list[int]:
        """Return the repeated headers of concatenated files, and the rule below the header of a Markdown table."""
        last_column = self.values[int(self.column_indices[-1]) :: self.width]
        candidates = np.flatnonzero(pyarrow.compute.equal(last_column, names[-1])) if names[-1] else np.empty(0, int)
        has_words = any(re.search(r"[^\W\d]", name) for name in names)
        indices = [index for index in candidates.tolist() if has_words and self.get_row(index) == names]
        below = header_index + 1
        if below < len(self.is_filled) and all(map(_MARKDOWN_RULE.fullmatch, self.get_row(below))):
            indices.append(below)
        return indices


def has_numeric_column(frame: pd.DataFrame) -> bool:
    """Return whether a header of words is above a column of numbers, and so is neither a title nor a line of text."""
    names = pd.Series(frame.columns, dtype="str")
    if len(names) < 2 or (names[1:] == "").any() or np.isfinite(cells.numbers(names)[0]).any():
        return False
    return any(cells.hold_numbers(column) for _, column in frame.items())

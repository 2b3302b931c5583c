"""The identity of a training row, which comes from its content, and matching a file's lines to rows."""

import hashlib
import os
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from semisup.base.errors import InputError
from semisup.base.ownership import hash_file
from semisup.cli.cell_matching import CellIndex, match_cells
from semisup.data import cells
from semisup.data.sources import Source
from semisup.report.tables import unescape_spreadsheet_text

ROW_HASH = "row_hash"
NO_ROW = -1
# The leading letter keeps a spreadsheet from reading the hash as a number.
_HASH_FORMAT, _HASH_PATTERN = "h{:016x}", "h[0-9a-f]{16}"
_MIN_AGREEMENT, _MIN_LINES_FOR_AGREEMENT = 0.8, 5
_NO_ROWS = np.zeros(0, int)


class RowIdentities:
    """The names and content hashes of the rows of `source`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.name_column = str(source.row_names.name)
        self.is_positional = source.names is None
        self.is_named_by_path = self.name_column == "path" and isinstance(source.X, list)
        self.features = source.X if isinstance(source.X, pd.DataFrame) else pd.DataFrame()

    @cached_property
    def hashes(self) -> np.ndarray:
        """A uint64 for each row. It depends on no other row, nor on the order of the columns."""
        X = self.source.X
        if isinstance(X, pd.DataFrame):
            return _hash_table_rows(X if X.shape[1] else self.source.row_names.to_frame())
        return np.fromiter(map(_hash_example, X), np.uint64, len(X))

    def format_hashes(self, rows: np.ndarray) -> list[str]:
        return [_HASH_FORMAT.format(value) for value in self.hashes[rows].tolist()]

    def hash_first_rows(self, row_count: int) -> str:
        """Return one hash of the first `row_count` rows and their order."""
        return hashlib.sha256(self.hashes[:row_count].astype("<u8").tobytes()).hexdigest()


def _hash_table_rows(table: pd.DataFrame) -> np.ndarray:
    hashes = np.zeros(len(table), np.uint64)
    for name, column in table.items():
        if pd.api.types.is_float_dtype(column.dtype):
            values = column.to_numpy(np.float64, na_value=np.nan)
        elif pd.api.types.is_integer_dtype(column.dtype) and (column.abs() < 2**53).all():
            values = column.to_numpy(np.float64, na_value=np.nan)  # a missing value makes floats of a whole column
        elif column.dtype == object:  # printing a column of embeddings would be slow, and abbreviate them
            values = cells.texts(column.map(lambda cell: _hash_example(cell) if isinstance(cell, np.ndarray) else cell))
        else:
            values = cells.texts(column)
        hashes += pd.util.hash_array(pd.util.hash_array(np.asarray(values)) ^ np.uint64(_hash_example(str(name))))
    return hashes


def _hash_example(example: object) -> int:
    if isinstance(example, np.ndarray):
        content = ascii(example.tolist()).encode() if example.dtype == object else example.tobytes()
    else:
        content = ascii((isinstance(example, Path) and hash_file(example)) or example).encode()
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())


class RowMatcher:
    """Matches the lines of a label file to rows, by their `names`, `hashes` and `features` cells.

    A line without a row gets `NO_ROW`. Ambiguity is an error only for lines where `is_labeled` is set.
    """

    def __init__(
        self,
        identities: RowIdentities,
        path: Path,
        names: pd.Series,
        hashes: pd.Series,
        features: pd.DataFrame,
        is_labeled: np.ndarray,
    ) -> None:
        self.identities, self.path, self.features, self.is_labeled = identities, path, features, is_labeled
        self.names = unescape_spreadsheet_text(names).tolist()
        self.has_hash = hashes.str.fullmatch(_HASH_PATTERN).to_numpy(bool)
        self.has_features = (features != "").to_numpy().any(axis=1)
        self.rows_by_hash = self._find_by_hash(hashes)
        self.is_found_by_hash = np.array([len(rows) > 0 for rows in self.rows_by_hash], bool)
        self.rows_by_name = self._find_by_name(names)
        self.rows_by_content = self._find_by_content()
        self.have_rows_moved = any(
            name and rows is not None and len(rows) and not np.isin(named_rows, rows).any()
            for name, named_rows, rows in zip(self.names, self.rows_by_name, self.rows_by_content, strict=True)
        )

    @property
    def has_content(self) -> np.ndarray:
        return self.has_hash | self.has_features

    def match_lines(self, is_row_labeled: np.ndarray) -> np.ndarray:
        """Return each line's row. Lines for duplicate rows get a copy each, unlabelled copies first."""
        candidates = [self._list_candidates(line) for line in range(len(self.names))]
        matched_rows, is_taken = np.full(len(candidates), NO_ROW), np.zeros(len(is_row_labeled), bool)
        row_of_repeated_line: dict[tuple[object, int], int] = {}
        for line in np.lexsort((~self.is_labeled, [len(rows) for rows in candidates])).tolist():
            if not len(rows := candidates[line]):
                continue
            key = (self.names[line] or line, int(rows[0]))
            if len(rows) == 1 and np.array_equal(rows, self.rows_by_name[line]):
                row_of_repeated_line[key] = rows[0]
            elif key not in row_of_repeated_line and len(free_rows := rows[~is_taken[rows]]):
                distances = np.abs(free_rows - self.rows_by_name[line][:1].sum())
                row_of_repeated_line[key] = free_rows[np.lexsort((distances, is_row_labeled[free_rows]))[0]]
            if key in row_of_repeated_line:
                matched_rows[line] = row_of_repeated_line[key]
                is_taken[matched_rows[line]] = True
        return matched_rows

    def _list_candidates(self, line: int) -> np.ndarray:
        if self.identities.is_positional or self.identities.is_named_by_path or not self.names[line]:
            return self._list_candidates_by_content(line)
        return self._list_candidates_by_id(line)

    def _list_candidates_by_content(self, line: int) -> np.ndarray:
        named_rows, rows = self.rows_by_name[line], self.rows_by_content[line]
        if rows is None:
            if self.have_rows_moved and self.identities.is_positional and len(named_rows):
                return self._refuse(
                    line,
                    f"The rows of the data have moved, so the row {self.names[line]} that {self.path} labels by number "
                    "alone may be the old or the new one. Remove that line, fit, and then add it with its new number.",
                )
            return self._require_one(line, named_rows)
        if self.identities.is_named_by_path and not self.is_found_by_hash.any():  # every image was converted
            return self._require_one(line, named_rows)
        agreeing_rows = np.intersect1d(named_rows, rows)
        if len(agreeing_rows) and (self.identities.is_named_by_path or not self.have_rows_moved):
            return agreeing_rows
        if len(np.unique(self.identities.hashes[rows])) > 1:
            return self._refuse(
                line,
                f"The rows of the data have moved, and {len(rows):,} different rows have the cells that {self.path} "
                f"holds for the row {self.names[line]!r}. Restore the order of the data, or name the rows with --id.",
            )
        return rows

    def _list_candidates_by_id(self, line: int) -> np.ndarray:
        """The id decides, since a row may be edited, unless the content shows that the ids were reassigned."""
        named_rows, rows = self.rows_by_name[line], self.rows_by_content[line]
        exact_rows = named_rows[(self._row_names[named_rows] == self.names[line])]
        if rows is None:
            return self._require_one(line, exact_rows if len(exact_rows) else named_rows)
        if len(agreeing_rows := np.intersect1d(named_rows, rows)):
            exact_rows = np.intersect1d(exact_rows, rows)
            return self._require_one(line, exact_rows if len(exact_rows) else agreeing_rows)
        if len(exact_rows) and len(rows) == 1:
            return self._refuse(
                line,
                f"{self.path} labels the {self.identities.name_column} {self.names[line]!r}, but the content of that "
                f"line is now in the row {self._row_names[rows[0]]!r}. If the ids were reassigned, empty the file's "
                f"column of ids; if the row was edited, empty the line's {ROW_HASH} and feature cells.",
            )
        return self._require_one(line, exact_rows)

    def _require_one(self, line: int, rows: np.ndarray) -> np.ndarray:
        if len(rows) <= 1:
            return rows
        name = f"{self.identities.name_column} {self.names[line]!r}"
        return self._refuse(line, f"Several rows have the {name}, which {self.path} labels.")

    def _refuse(self, line: int, message: str) -> np.ndarray:
        if self.is_labeled[line]:
            raise InputError(message)
        return _NO_ROWS

    @cached_property
    def _row_names(self) -> np.ndarray:
        return cells.texts(self.identities.source.row_names).to_numpy(object)

    def _find_by_hash(self, hashes: pd.Series) -> list[np.ndarray]:
        if not self.has_hash.any():
            return [_NO_ROWS] * len(hashes)
        values = np.array([int(text[1:], 16) for text in hashes.where(self.has_hash, "h0")], np.uint64)
        order = np.argsort(self.identities.hashes, kind="stable")
        starts, stops = (self.identities.hashes[order].searchsorted(values, side) for side in ("left", "right"))
        return [order[start:stop] for start, stop in zip(starts, stops, strict=True)]

    def _find_by_name(self, names: pd.Series) -> list[np.ndarray]:
        row_names = self.identities.source.row_names
        if self.identities.is_positional:
            numbers = cells.numbers(names.str.replace(r"[.,](?=\d{3}$)", "", regex=True))[0]
            return [np.array([int(n)]) if n.is_integer() and 0 <= n < len(row_names) else _NO_ROWS for n in numbers]
        if self.identities.is_named_by_path:
            names, row_names = (unescape_spreadsheet_text(paths).map(_normalize_path) for paths in (names, row_names))
        index = CellIndex([match_cells(names, row_names, allow_rounding=False)])
        return [index.find_rows(line) if name else _NO_ROWS for line, name in enumerate(self.names)]

    def _find_by_content(self) -> list[np.ndarray | None]:
        """Return each line's rows, or None for a line with no content.

        Features stand in for a hash that is absent, or that changed because the data file was reformatted. Rounded
        cells or a subset of the features cannot tell that from a deleted row, so they count only if many changed.
        """
        rows_by_content = [rows if has else None for rows, has in zip(self.rows_by_hash, self.has_content, strict=True)]
        is_pending = self.has_features & ~self.is_found_by_hash
        has_all_features = self.features.shape[1] == self.identities.features.shape[1]
        are_hashes_valid = self.has_hash.any() and self.is_found_by_hash[self.has_hash].mean() >= _MIN_AGREEMENT
        if are_hashes_valid and not has_all_features:
            is_pending &= ~self.has_hash
        if is_pending.any():
            lines = np.flatnonzero(self.has_features)
            index = self._index_features(lines, is_approximate=not are_hashes_valid)
            for number in np.flatnonzero(is_pending[lines]).tolist():
                rows_by_content[lines[number]] = index.find_rows(number)
        return rows_by_content

    def _index_features(self, lines: np.ndarray, is_approximate: bool) -> CellIndex:
        """Leave out columns that were changed throughout, such as to another unit, if the others identify the rows."""
        data = self.identities.features
        columns = [
            match_cells(column.iloc[lines], data[name], is_approximate) for name, column in self.features.items()
        ]
        intact_columns = [column for column in columns if column.is_found.mean() >= _MIN_AGREEMENT]
        if is_approximate and 0 < len(intact_columns) < len(columns) and len(lines) >= _MIN_LINES_FOR_AGREEMENT:
            reduced = CellIndex(intact_columns)
            counts = [len(np.unique(self.identities.hashes[reduced.find_rows(line)])) for line in range(len(lines))]
            if np.mean(np.equal(counts, 1)) >= _MIN_AGREEMENT:
                return reduced
        return CellIndex(columns)


def _normalize_path(path: str) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (`resolve` would merge links to one image)

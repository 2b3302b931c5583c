"""A table of labels that the user entered, matched to the training rows."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from semisup.base.errors import InputError, listed
from semisup.cli.cell_matching import match_cells
from semisup.cli.class_names import ClassNameIndex
from semisup.cli.fit_record import LABEL_NEXT, MAX_FEATURE_COLUMNS, PREDICTIONS, FitRecord, summarize_predictions
from semisup.cli.row_identity import NO_ROW, ROW_HASH, RowIdentities, RowMatcher
from semisup.data import cells
from semisup.data.headers import find_column, match_column
from semisup.data.sources import Layout
from semisup.data.table_files import read_table
from semisup.report.tables import unescape_spreadsheet_text

LABEL, PREDICTION, SUGGESTED = "label", "prediction", "suggested"
_MAX_UNEDITED_LINES = 300


class LabelFile:
    """`lines` has the file's cells as text; `rows`, `labels` and `is_suggested` have an entry for each line.

    Of a long file, `lines` keeps those with an entered cell and a sample of the others, which shows if rows have moved.
    """

    def __init__(self, path: Path, identities: RowIdentities, layout: Layout, is_row_labeled: np.ndarray) -> None:
        self.path, self.identities = path, identities
        table = read_table(path, [LABEL], layout.encoding, needs_rows=False)
        header = list(table)
        self.label_column = header[find_column(header, LABEL, f"Check the header of {path}.")]
        self.is_from_fit = PREDICTION in header or ROW_HASH in header or path.name in (LABEL_NEXT, PREDICTIONS)
        self.fit_record = FitRecord.read(path.parent) if self.is_from_fit else FitRecord(path.parent, {})
        self._classify_columns(header, layout.numeric)
        labels = layout.labels_in(table[self.label_column], table).to_numpy(object)
        table = pd.DataFrame({name: cells.texts(column) for name, column in table.items()})
        self.line_count, self.prediction_summary = len(table), summarize_predictions(table)

        is_entered = (table[[self.label_column, *self.user_columns]] != "").to_numpy().any(axis=1)
        is_sampled = np.arange(len(table)) % (len(table) // _MAX_UNEDITED_LINES + 1) == 0
        self.lines = table[is_entered | is_sampled].reset_index(drop=True)
        self.line_numbers = np.flatnonzero(is_entered | is_sampled) + 2  # as in a spreadsheet, after the header
        self.is_entered = is_entered[is_entered | is_sampled]
        self.labels = unescape_spreadsheet_text(pd.Series(labels[is_entered | is_sampled], dtype="str")).to_numpy(
            object
        )
        self.is_suggested = self._find_suggested_lines(header)
        self.names = self._get_column(self.lines, self.name_column)
        self.rows = np.full(len(self.lines), NO_ROW)
        self.has_content, self.is_found_by_hash = np.zeros((2, len(self.lines)), bool)
        if len(self.lines):
            self._match_rows(is_row_labeled)

    @property
    def is_labeled(self) -> np.ndarray:
        return self.labels != ""

    def get_labels_by_row(self) -> dict[int, str]:
        labels_by_row: dict[int, str] = {}
        for line in np.flatnonzero(self.is_labeled & (self.rows != NO_ROW)):
            row, label = int(self.rows[line]), self.labels[line]
            if labels_by_row.setdefault(row, label) != label:
                raise InputError(
                    f"{self.path} gives {self.names[line]!r} two labels: {listed([labels_by_row[row], label])}."
                )
        return labels_by_row

    def restore_class_names(self, *class_name_lists: Iterable[str]) -> None:
        """Spell each label as in the first of `class_name_lists` that has it, or has what a spreadsheet saved as it."""
        indexes = [ClassNameIndex(class_names) for class_names in class_name_lists]
        restored = {}
        for label in set(self.labels) - {""}:
            matches = next(filter(None, (index.find_names(label) for index in indexes)), [label])
            if len(matches) > 1:
                raise InputError(
                    f"The label {label!r} in {self.path} may be any of the classes {listed(matches)}. "
                    "Format the label column as text, and enter the class exactly."
                )
            restored[label] = matches[0]
        self.labels = np.array([restored.get(label, "") for label in self.labels], object)

    def check_row_numbers(self, fit_record: FitRecord) -> None:
        """Refuse a file of `fit_record`'s that names rows by number alone, if those numbers no longer hold."""
        is_by_number = self.is_from_fit and self.identities.is_positional and not self.has_content.any()
        if is_by_number and self.is_entered.any() and not fit_record.has_same_rows(self.identities):
            raise InputError(
                f"{self.path} names rows by number alone, and the data has changed since the fit into "
                f"{fit_record.directory}, so its labels could go to other rows. Fit once with the earlier data: a "
                f"{LABEL_NEXT} or {PREDICTIONS} given as --labels then gets a {ROW_HASH} column, which follows changes."
            )

    def find_edited_features(self) -> pd.DataFrame:
        """Return a mask of the feature cells that differ from their row, although that row is unchanged."""
        is_edited = pd.DataFrame(False, self.lines.index, list(self.feature_columns.values()))
        if len(lines := np.flatnonzero(self.is_found_by_hash & (self.rows != NO_ROW))):
            numbers = np.arange(len(lines))
            for name, column in self.feature_columns.items():
                file_cells = self.lines[column].iloc[lines]
                match = match_cells(file_cells, self.identities.features[name].iloc[self.rows[lines]])
                is_edited.loc[lines, column] = ~match.agrees(numbers, numbers) & (file_cells != "").to_numpy(bool)
        return is_edited

    def _classify_columns(self, header: list[str], is_regression: bool) -> None:
        reserved = {self.label_column, LABEL}
        if PREDICTION in header:
            reserved |= {PREDICTION, *(("lower", "upper") if is_regression else ("confidence", "novelty"))}
        if ROW_HASH in header:
            reserved |= {ROW_HASH, SUGGESTED}

        def find_input_column(name: str) -> str | None:
            """A column of the data is written with `input_` before its name where that clashes with a reserved one."""
            column = f"input_{name}" if name in reserved else name
            return column if column in header else None

        name = self.identities.name_column
        index = None if name in reserved else match_column(header, name)
        self.name_column = find_input_column(name) if index is None else header[index]
        reserved.add(self.name_column or name)
        features = {name: find_input_column(str(name)) for name in self.identities.features}
        self.feature_columns = {name: column for name, column in features.items() if column}
        written = (self.fit_record.feature_columns or list(features))[:MAX_FEATURE_COLUMNS]
        generated = reserved | {find_input_column(str(name)) for name in written if self.path.name != PREDICTIONS}
        if self.fit_record.description:  # the rows may have been named otherwise in that fit
            generated.add(self.fit_record.description.get("columns", {}).get("id") or "row")
        self.user_columns = [column for column in header if column not in generated]

    def _find_suggested_lines(self, header: list[str]) -> np.ndarray:
        if ROW_HASH in header and SUGGESTED in header:
            return (self.lines[SUGGESTED] != "").to_numpy(bool)
        # Version 0.3 did not mark its suggestions, but only they have a prediction.
        is_copy = header[1:3] == [LABEL, PREDICTION] and self.line_count < len(self.identities.source.X)
        is_label_next = self.path.name == LABEL_NEXT or (is_copy and self.path.name != PREDICTIONS)
        has_prediction = (self.lines[PREDICTION] != "").to_numpy(bool) if PREDICTION in header else True
        return np.full(len(self.lines), is_label_next) & has_prediction

    def _match_rows(self, is_row_labeled: np.ndarray) -> None:
        features = self.lines[list(self.feature_columns.values())].set_axis(list(self.feature_columns), axis=1)
        hashes = self._get_column(self.lines, ROW_HASH)
        matcher = RowMatcher(self.identities, self.path, self.names, hashes, features, self.is_labeled)
        self.has_content, self.is_found_by_hash = matcher.has_content, matcher.is_found_by_hash
        if self.name_column is None and (self.is_labeled & ~self.has_content).any():
            find_column(list(self.lines), self.identities.name_column, f"It names the rows in {self.path}.")
        self.rows = matcher.match_lines(is_row_labeled)
        self.check_row_numbers(self.fit_record)

        # A line that `fit` wrote, or that holds content, named a row once. Any other may hold a typing error.
        had_row = self.has_content | (self._get_column(self.lines, PREDICTION) != "").to_numpy(bool)
        for line in np.flatnonzero(self.is_labeled & (self.rows == NO_ROW) & ~had_row)[:1]:
            name = f"{self.identities.name_column} {self.names[line]!r}"
            raise InputError(f"No row of the data has the {name}, which {self.path} labels.")
        if self.is_labeled.any() and (self.rows == NO_ROW).all():
            raise InputError(
                f"No line of {self.path} matches a row of the data, so its labels are for other data. "
                "Pass the data that it was made from, or move the file."
            )

    @staticmethod
    def _get_column(table: pd.DataFrame, name: str | None) -> pd.Series:
        return table[name] if name in table else pd.Series("", table.index, dtype="str")

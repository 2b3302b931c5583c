"""The labelling loop: applying `--labels` files, and rewriting `label_next.csv` with every entered cell."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from semisup.base.errors import warn
from semisup.cli.fit_record import MAX_FEATURE_COLUMNS
from semisup.cli.label_file import LABEL, SUGGESTED, LabelFile
from semisup.cli.outputs import with_columns
from semisup.cli.row_identity import NO_ROW, ROW_HASH, RowIdentities
from semisup.data import cells
from semisup.data.sources import Layout, Source
from semisup.estimators.estimator import Estimator
from semisup.estimators.loading import estimator_for
from semisup.report.tables import as_spreadsheet_text

_MIN_SUGGESTIONS, _MAX_SUGGESTIONS = 20, 200
_MAX_LISTED_LINES = 5


class LabelFiles:
    """The `--labels` files, matched to the rows of `source`. A later file overrides an earlier one."""

    def __init__(
        self, paths: list[Path], source: Source, layout: Layout, unlabeled_value: str | list[str] | None
    ) -> None:
        self.identities, self.layout, self.unlabeled_value = RowIdentities(source), layout, unlabeled_value
        self.files: list[LabelFile] = []
        self.labels: dict[int, str] = {}
        for path in paths:
            self.files.append(file := self.read_file(path))
            self.labels |= file.get_labels_by_row()
            _report_missing_rows(file)
        self.labeled_source = source
        if paths:
            labels = source.label_texts(unlabeled_value)
            labels.iloc[list(self.labels)] = list(self.labels.values())
            self.labeled_source = replace(source, labels=labels)

    @property
    def suggested_indices(self) -> list[int]:
        """The rows, from all rounds, that were labelled because `label_next.csv` suggested them."""
        rows = {row for file in self.files for row in file.rows[file.is_suggested & file.is_labeled].tolist()}
        return sorted(rows - {NO_ROW})

    def get_fit_arguments(self, task: str) -> dict[str, list[int]]:
        """Return the arguments of `fit` that describe these labels, if the estimator for `task` takes them."""
        is_accepted = "suggested_indices" in estimator_for(task).extras
        return {"suggested_indices": self.suggested_indices} if is_accepted and self.suggested_indices else {}

    def read_file(self, path: Path) -> LabelFile:
        data_labels = self.identities.source.label_texts(self.unlabeled_value)
        file = LabelFile(path, self.identities, self.layout, (data_labels != "").to_numpy(bool))
        if not self.layout.numeric:
            file.restore_class_names(data_labels.unique(), file.fit_record.class_names, self.labels.values())
        return file

    def includes(self, path: Path) -> bool:
        return path.exists() and any(file.path.exists() and path.samefile(file.path) for file in self.files)


def _report_missing_rows(file: LabelFile) -> None:
    if len(lines := np.flatnonzero(file.is_labeled & (file.rows == NO_ROW))):
        entries = [f"{file.labels[line]!r} on line {file.line_numbers[line]}" for line in lines[:_MAX_LISTED_LINES]]
        entries += ["..."] * (len(lines) > _MAX_LISTED_LINES)
        warn(
            f"{file.path} labels {len(lines):,} row{'s' * (len(lines) > 1)} that the data no longer has "
            f"({', '.join(entries)}). Those labels stay in the file, and are not used. "
            "If a row was only edited, label it again on a new line."
        )


def build_label_next(
    estimator: Estimator, predictions: pd.DataFrame, label_files: LabelFiles, previous: LabelFile | None
) -> pd.DataFrame:
    """Return new suggestions, then the lines of the `previous` file that hold an entered cell."""
    identities, is_regression = label_files.identities, label_files.layout.numeric

    def describe_rows(rows: np.ndarray) -> pd.DataFrame:
        empty_labels = pd.DataFrame({LABEL: ""}, index=rows)
        table = with_columns(predictions.iloc[rows, :1], empty_labels, keep="right")
        table = with_columns(table, predictions.iloc[rows, 1:])
        tracking = pd.DataFrame({SUGGESTED: "yes", ROW_HASH: identities.format_hashes(rows)}, index=rows)
        table = with_columns(table, tracking, keep="right")
        if identities.features.shape[1]:
            table = with_columns(table, identities.features.iloc[rows, :MAX_FEATURE_COLUMNS])
        return table[[*table.columns.drop(tracking.columns), *tracking]]

    class_count = 0 if is_regression else len(estimator.model_.classes)
    suggested_rows = estimator.suggest(min(_MAX_SUGGESTIONS, max(_MIN_SUGGESTIONS, 2 * class_count)))
    if previous is None:
        return describe_rows(suggested_rows)

    is_edited = previous.find_edited_features()
    lines = np.flatnonzero(previous.is_entered | is_edited.any(axis=1))
    rows = previous.rows[lines]
    matched = _convert_to_text(describe_rows(rows[rows != NO_ROW])).set_axis(lines[rows != NO_ROW])
    for column in is_edited.columns.intersection(matched.columns):
        matched[column] = matched[column].mask(is_edited[column], previous.lines[column])
    kept = _merge_entered_cells(matched, previous, lines, is_regression)
    is_suggested = previous.is_suggested[lines] | (np.isin(rows, suggested_rows) & ~previous.is_labeled[lines])
    kept[SUGGESTED] = np.where(is_suggested, "yes", "")
    suggestions = _convert_to_text(describe_rows(suggested_rows[~np.isin(suggested_rows, rows)]))
    return pd.concat([suggestions, kept], ignore_index=True)


def add_entered_cells(predictions: pd.DataFrame, label_files: LabelFiles, previous: LabelFile) -> pd.DataFrame:
    """Return `predictions` with the cells that were entered in the `previous` file, and hashes that keep them there."""
    hashes = pd.DataFrame({LABEL: "", ROW_HASH: label_files.identities.format_hashes(np.arange(len(predictions)))})
    table = _convert_to_text(with_columns(predictions, hashes, keep="right"))
    lines = np.flatnonzero(previous.is_entered)
    rows = previous.rows[lines]
    matched = table.iloc[rows[rows != NO_ROW]].set_axis(lines[rows != NO_ROW])
    entered = _merge_entered_cells(matched, previous, lines, label_files.layout.numeric)
    entered.index = np.where(rows == NO_ROW, len(table), rows)
    return pd.concat([table.drop(rows[rows != NO_ROW]), entered]).sort_index(kind="stable")


def _merge_entered_cells(
    matched: pd.DataFrame, previous: LabelFile, lines: np.ndarray, is_regression: bool
) -> pd.DataFrame:
    """Return the `lines` of `previous`: from `matched` if they have a row, with the user's cells, and else whole."""
    name_column = matched.columns[0]
    unmatched = previous.lines.loc[lines[previous.rows[lines] == NO_ROW]]
    unmatched = unmatched.rename(columns={previous.name_column: name_column, previous.label_column: LABEL})
    if previous.identities.is_positional:  # the number is now another row's
        unmatched.loc[previous.has_content[unmatched.index], name_column] = ""
    used_columns = [name for name, column in unmatched.items() if (column.fillna("") != "").any()]
    merged = pd.concat([matched, unmatched[used_columns]]).loc[lines]
    for column in previous.user_columns:
        merged[column] = previous.lines.loc[lines, column]
    merged[LABEL] = previous.lines.loc[lines, previous.label_column]
    if is_regression:  # beside the rewritten predictions, a decimal comma could be read as a thousands separator
        merged[LABEL] = merged[LABEL].mask(previous.is_labeled[lines], previous.labels[lines])
    return merged


def _convert_to_text(table: pd.DataFrame) -> pd.DataFrame:
    """Keep integers from becoming floats beside the empty cells of other lines."""
    return pd.DataFrame({name: cells.texts(as_spreadsheet_text(column)) for name, column in table.items()})

"""What `model.json` records about the files that `fit` wrote beside it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semisup.base.errors import InputError
from semisup.base.ownership import hash_file, is_recorded_output, verify_checksum, was_written_with
from semisup.cli.cell_matching import match_cells
from semisup.cli.class_names import ClassNameIndex
from semisup.cli.row_identity import RowIdentities
from semisup.data import cells
from semisup.data.labels import as_text
from semisup.data.sources import Source
from semisup.data.table_files import read_table
from semisup.data.tasks import CLASSIFY, REGRESS
from semisup.estimators.model_directory import DESCRIPTION, read_description
from semisup.report.tables import unescape_spreadsheet_text
from semisup.report.writing import is_unchanged_report

OUTPUT_FILES = PREDICTIONS, CURVES, REPORT, LABEL_NEXT = (
    "predictions.csv",
    "curves.csv",
    "report.html",
    "label_next.csv",
)
MAX_FEATURE_COLUMNS = 50
_MIN_LABEL_AGREEMENT = 0.8  # some labels may have been corrected
_LEGACY_PREDICTION_COLUMNS = (
    "prediction,confidence,novelty",
    "prediction,confidence",
    "prediction,lower,upper",
    "prediction",
)


@dataclass
class FitRecord:
    """The last fit into `directory`. `description` is empty if there was none."""

    directory: Path
    description: dict[str, Any]

    @classmethod
    def read(cls, directory: Path) -> "FitRecord":
        try:
            return cls(directory, read_description(directory))
        except InputError:
            return cls(directory, {})

    @property
    def outputs(self) -> dict[str, Any]:
        """The result of `describe_outputs`. It is empty after version 0.3, and after `save` into a new directory."""
        return self.description.get("outputs", {})

    @property
    def class_names(self) -> list[str]:
        return [as_text(value) for value in self.description.get("classes", {}).get("values", [])]

    @property
    def feature_columns(self) -> list[str]:
        return self.outputs.get("feature_columns", self.description.get("schema", {}).get("columns") or [])

    def has_same_rows(self, identities: RowIdentities) -> bool:
        """Return whether the row numbers in this fit's files still hold, as they do if rows were only appended."""
        if self.outputs:
            return identities.hash_first_rows(self.outputs["row_count"]) == self.outputs["rows_sha256"]
        return len(identities.source.X) >= self._legacy_row_count and self._has_labels_at_same_rows(identities.source)

    def is_unchanged(self, name: str) -> bool:
        """Return whether semisup wrote the file `name` and nobody has changed it since."""
        path = self.directory / name
        if name == REPORT:
            return is_unchanged_report(path) and not self._is_late_legacy_report(path)
        if name == PREDICTIONS and is_recorded_output(path):
            return True
        if self.outputs:
            return path.is_file() and hash_file(path) == self.outputs["file_sha256"].get(name)
        return name in (PREDICTIONS, CURVES) and self._is_unchanged_legacy_table(path)

    def _is_late_legacy_report(self, path: Path) -> bool:
        """Version 0.3 embedded no checksum. It rendered the report last, which could take minutes."""
        is_from_legacy_fit = verify_checksum(path.read_bytes()) is None and (self.directory / CURVES).exists()
        return is_from_legacy_fit and not was_written_with(path, [self.directory / CURVES], max_delay_seconds=600)

    def _is_unchanged_legacy_table(self, path: Path) -> bool:
        """Version 0.3 recorded no hashes, so check the header and the modification time."""
        if not self.description or not path.is_file():
            return False
        with path.open(encoding="utf-8", errors="replace") as file:
            header = file.readline().rstrip("\n")
        if path.name == CURVES:
            has_header = not header or header.startswith("stage,step")
        else:
            has_header = header.partition(",")[2] in _LEGACY_PREDICTION_COLUMNS and self._has_models_predictions(path)
        siblings = [self.directory / name for name in (DESCRIPTION, CURVES, PREDICTIONS, REPORT)]
        return has_header and (self.directory / CURVES).exists() and was_written_with(path, siblings)

    def _has_labels_at_same_rows(self, source: Source) -> bool:
        """Version 0.3 recorded no hash of the rows, but its `predictions.csv` repeats each labelled row's label."""
        if (
            source.labels is None
            or self.description.get("task") != CLASSIFY
            or not (self.directory / PREDICTIONS).exists()
        ):
            return True
        labels = source.label_texts(self.description["settings"]["unlabeled_value"])
        labels = labels[labels != ""]
        if not 0 < len(labels) <= self.description["training"]["n_labeled"]:  # new labels need not equal predictions
            return True
        table = read_table(self.directory / PREDICTIONS, ["prediction"]).reindex(labels.index, columns=["prediction"])
        match = match_cells(table["prediction"], labels, allow_rounding=False)
        return bool(match.agrees(lines := np.arange(len(labels)), lines).mean() >= _MIN_LABEL_AGREEMENT)

    def _has_models_predictions(self, path: Path) -> bool:
        if self.description["format_version"] > 1:  # `save` has replaced the model that made them
            return True
        try:
            table = pd.read_csv(path, dtype=str, keep_default_na=False)
        except ValueError:
            return False
        classes = set(summarize_predictions(table)["counts"]) if self.description["task"] == CLASSIFY else set()
        return len(table) == self._legacy_row_count and all(map(ClassNameIndex(self.class_names).find_names, classes))

    @property
    def _legacy_row_count(self) -> int:
        counts = self.description.get("training", {})
        return counts.get("n_labeled", 0) + counts.get("n_unlabeled", 0)


def describe_outputs(
    staging_directory: Path, tables: dict[str, pd.DataFrame], identities: RowIdentities, task: str
) -> dict[str, Any]:
    """Return the record of the staged `tables`. Models are shared, so it holds nothing about any single row."""
    row_count = len(identities.source.X)
    return {
        "file_sha256": {name: hash_file(staging_directory / name) for name in tables},
        "row_count": row_count,
        "rows_sha256": identities.hash_first_rows(row_count),
        "feature_columns": [str(name) for name in identities.features.columns[:MAX_FEATURE_COLUMNS]],
        "predictions": {
            name: summarize_predictions(table) for name, table in tables.items() if name != CURVES and task != REGRESS
        },
    }


def summarize_predictions(table: pd.DataFrame) -> dict[str, Any]:
    """Return the count of each predicted class, and the sum of the confidences, which tells one fit from another."""
    columns = table.reindex(columns=["prediction", "confidence"])
    counts = unescape_spreadsheet_text(cells.texts(columns["prediction"])).value_counts().drop("", errors="ignore")
    return {"counts": counts.to_dict(), "confidence_sum": float(np.nansum(cells.numbers(columns["confidence"])[0]))}

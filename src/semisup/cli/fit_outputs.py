"""The directory that `fit` writes: checked before training, and replaced without losing a user's edit."""

import itertools
from collections import Counter
from pathlib import Path
from typing import Any

from semisup.base.atomic import write_files_atomically
from semisup.base.errors import InputError, listed, warn
from semisup.base.ownership import OverwriteError, hash_file
from semisup.cli.class_names import ClassNameIndex
from semisup.cli.fit_record import CURVES, LABEL_NEXT, OUTPUT_FILES, PREDICTIONS, REPORT, FitRecord, describe_outputs
from semisup.cli.label_file import LABEL, PREDICTION, LabelFile
from semisup.cli.labelling import LabelFiles, add_entered_cells, build_label_next
from semisup.cli.outputs import named_rows, spare_inputs
from semisup.estimators.estimator import Estimator
from semisup.estimators.model_directory import check_model_directory
from semisup.report.tables import write_table
from semisup.report.writing import render_report


def check_output_directory(directory: Path, input_paths: list[Path], label_paths: list[Path]) -> None:
    """Raise, before the data is read, unless the results would replace only unchanged results or label files."""
    record = FitRecord(directory, check_model_directory(directory))
    spare_inputs((directory / name for name in OUTPUT_FILES), input_paths)
    for name in OUTPUT_FILES:
        if not (path := directory / name).exists() or record.is_unchanged(name):
            continue
        is_given = any(label_path.exists() and path.samefile(label_path) for label_path in label_paths)
        if (name == LABEL_NEXT and (is_given or record.description)) or (name == PREDICTIONS and is_given):
            continue  # see `check_entered_cells`
        if name == PREDICTIONS and record.description and path.is_file():
            raise OverwriteError(f"{OverwriteError.for_path(path, 'fit')} If it has labels, pass --labels {path}.")
        raise OverwriteError.for_path(path, "fit")


def check_entered_cells(directory: Path, label_files: LabelFiles) -> None:
    """Raise, before training, if the label files in `directory` hold work that this fit would ignore or lose."""
    record = FitRecord.read(directory)
    for given_file in label_files.files:
        if not given_file.fit_record.description:  # perhaps a copy of one of this directory's files
            given_file.check_row_numbers(record)
    for name in (LABEL_NEXT, PREDICTIONS):
        if (file := _read_entered_cells(record, name, label_files)) is None:
            continue
        is_unused = any(label_files.labels.get(row) != label for row, label in file.get_labels_by_row().items())
        if is_unused and not label_files.includes(path := file.path):
            raise InputError(
                f"{path} has labels filled in, which would be lost. Pass --labels {path}, or move that file."
            )
    label_files.identities.hashes  # noqa: B018 (now, so that it counts in the time budget and precedes any edit)


def write_results(
    estimator: Estimator, label_files: LabelFiles, directory: Path, deadline: float | None = None
) -> None:
    """Replace an earlier result once the new one is whole. A file that was edited during the fit stays."""
    source = label_files.labeled_source
    predictions = named_rows(source, estimator.training_table())
    page = render_report(estimator, source.X, None if source.names is None else source.names.tolist(), deadline)
    record = FitRecord(directory, check_model_directory(directory))

    read_hashes, previous_files = {}, {}
    for name in (LABEL_NEXT, PREDICTIONS):
        file_hash = hash_file(directory / name)
        try:
            if file := _read_entered_cells(record, name, label_files):
                read_hashes[name], previous_files[name] = file_hash, file
        except InputError as error:
            warn(str(error))
    tables = {
        PREDICTIONS: predictions,
        CURVES: estimator.curves_,
        LABEL_NEXT: build_label_next(estimator, predictions, label_files, previous_files.get(LABEL_NEXT)),
    }
    if PREDICTIONS in previous_files:
        tables[PREDICTIONS] = add_entered_cells(predictions, label_files, previous_files[PREDICTIONS])

    with write_files_atomically(directory) as staging_directory:
        (staging_directory / REPORT).write_bytes(page)
        for name, table in tables.items():
            user_columns = previous_files[name].user_columns if name in previous_files else []
            write_table(table, staging_directory / name, user_columns)
        outputs = describe_outputs(staging_directory, tables, label_files.identities, estimator.task)
        for name, file in previous_files.items():
            # A file that holds the user's work gets no hash, so that no later command takes it for plain output.
            if file.is_entered.any() or file.user_columns or file.find_edited_features().any(axis=None):
                del outputs["file_sha256"][name]
        estimator.model_.write(staging_directory, outputs)
        for name in OUTPUT_FILES:
            path = directory / name
            if path.exists() and not record.is_unchanged(name) and hash_file(path) != read_hashes.get(name, ""):
                _rename_staged_file(staging_directory / name, path)


def _read_entered_cells(record: FitRecord, name: str, label_files: LabelFiles) -> LabelFile | None:
    """Read the output file `name` if it is to be rewritten with the user's cells. Raise if it has other edits."""
    path = record.directory / name
    is_given = label_files.includes(path)
    if not path.exists() or record.is_unchanged(name) or (name == PREDICTIONS and not is_given):
        return None
    try:
        file = label_files.read_file(path)
    except InputError as error:
        raise OverwriteError(f"{path} cannot be rewritten without loss. {error}") from None
    file.get_labels_by_row()
    _check_predictions_unedited(file, record.outputs.get("predictions", {}).get(name))
    was_recorded = name in record.outputs.get("file_sha256", {})
    if was_recorded and not is_given and not file.is_entered.any() and not file.user_columns:
        raise OverwriteError.for_path(path, "fit")
    return file


def _check_predictions_unedited(file: LabelFile, written_summary: dict[str, Any] | None) -> None:
    """Raise if labels were typed over the predictions. A spreadsheet may also have saved an earlier fit's file here."""
    summary = file.prediction_summary
    if not written_summary or abs(summary["confidence_sum"] - written_summary["confidence_sum"]) > 1e-6:
        return
    written_counts = written_summary["counts"]
    index, counts = ClassNameIndex(written_counts), Counter[str]()
    for prediction, count in summary["counts"].items():
        counts[next(iter(index.find_names(prediction)), prediction)] += count
    # A class may have been respelled in a way that `index` does not know.
    respelled_counts = [count for name, count in written_counts.items() if name not in counts]
    edited = [
        name for name, count in counts.items() if count > written_counts.get(name, max(respelled_counts, default=0))
    ]
    if edited:
        raise OverwriteError(
            f"The {PREDICTION} column of {file.path} was edited ({listed(edited, 5)}), and would be overwritten. Enter "
            f"labels in a column named {LABEL}, and empty the edited {PREDICTION} cells."
        )


def _rename_staged_file(staged_path: Path, edited_path: Path) -> None:
    paths = (edited_path.with_stem(f"{edited_path.stem}-{number}") for number in itertools.count(2))
    new_path = next(path for path in paths if not path.exists())
    staged_path.rename(staged_path.with_name(new_path.name))
    warn(f"{edited_path} was edited during the fit, and stays as it is. The new file is {new_path}.")

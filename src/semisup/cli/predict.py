"""`semisup predict`."""

import argparse
import contextlib
from pathlib import Path

import pandas as pd

from semisup.base.atomic import check_writable, write_files_atomically
from semisup.base.errors import InputError
from semisup.base.ownership import OverwriteError, hash_file, is_recorded_output, record_output
from semisup.base.processes import launched_rank
from semisup.cli.fit_record import PREDICTIONS, FitRecord
from semisup.cli.outputs import named_rows, spare_inputs, with_columns
from semisup.cli.saved_model import model_and_data
from semisup.data.table_files import read_table
from semisup.data.tasks import REGRESS
from semisup.estimators.estimator import rounded
from semisup.report.tables import check_table_path, write_table


def run(arguments: argparse.Namespace) -> None:
    output = arguments.output
    if output is not None:
        check_table_path(output)
        spare_inputs([output], [arguments.data, arguments.edges])
        check_writable(output.parent)
        if not _is_replaceable(output) and not _has_prediction_column(output):
            raise OverwriteError.for_path(output, "predict")
    estimator, source, edges = model_and_data(arguments, labeled=False)
    if arguments.proba and estimator.task == REGRESS:
        raise InputError("This model predicts a number, which has an interval and no probabilities. Leave --proba out.")
    predicted = estimator.predicted(source.X, edges, together=True)
    if launched_rank() != 0:
        return
    table = named_rows(source, estimator.table_of(predicted))
    if arguments.proba:
        names = [f"probability_{name}" for name in estimator.model_.classes.array]
        table = with_columns(table, pd.DataFrame(rounded(predicted.values), columns=names))
    if arguments.keep_columns and source.table is not None:
        named_by = [] if source.names is None else [source.names.name]
        table = with_columns(table, source.table.drop(columns=named_by, errors="ignore"))
    if output is None:
        write_table(table, None)
        return
    with write_files_atomically(output.parent) as staging_directory:
        write_table(table, staged_path := staging_directory / output.name)
        if not _is_replaceable(output) and not _have_same_content(output, staged_path):
            raise OverwriteError.for_path(output, "predict")
        record_output(staged_path)


def _is_replaceable(path: Path) -> bool:
    if not path.exists() or is_recorded_output(path):
        return True
    return path.name == PREDICTIONS and FitRecord.read(path.parent).is_unchanged(PREDICTIONS)


def _has_prediction_column(path: Path) -> bool:
    """Return whether `path` may be an unrecorded output, which only the new predictions can confirm."""
    with path.open("rb") as file:
        return path.suffix.lower() == ".parquet" or b"prediction" in file.readline()


def _have_same_content(old_path: Path, new_path: Path) -> bool:
    """Version 0.3 recorded nothing, and wrote JSON Lines with 10 decimal places. Equal content loses nothing."""
    if hash_file(old_path) == hash_file(new_path):
        return True
    if old_path.suffix.lower() in (".jsonl", ".parquet"):
        with contextlib.suppress(InputError, AssertionError):
            old_table, new_table = (read_table(path, []).infer_objects() for path in (old_path, new_path))
            pd.testing.assert_frame_equal(old_table, new_table, check_dtype=False, rtol=0, atol=1e-10)
            return True
    return False

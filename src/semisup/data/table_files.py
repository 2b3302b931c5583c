"""CSV, TSV, Parquet, JSON and spreadsheet files to DataFrames."""

import io
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import python_calamine

from semisup.base.disk import is_large, scratch_file
from semisup.base.errors import InputError, listed, warn
from semisup.data import cells
from semisup.data.delimited_files import read_delimited_file
from semisup.data.headers import check_distinct
from semisup.data.json_files import read_json_file
from semisup.data.text_files import DECOMPRESSORS, get_format_suffix, read_bytes
from semisup.data.workbooks import read_workbook

_TOTAL = re.compile(r"(grand )?(totals?|totale|totaal|sum|summe|somme|suma|gesamt):?", re.IGNORECASE)
_ABOUT_A_NUMBER = r"([<>≤≥~=]+ ?|[a-z.]+ )[\d.,]+"


def is_table_file(path: Path) -> bool:
    """Return whether `read_table` has a reader for the suffix of `path`, which a compression suffix may follow."""
    return get_format_suffix(path) in READERS


def read_table(
    path: Path, expected_columns: list[str], encoding: str | None = None, needs_rows: bool = True
) -> pd.DataFrame:
    """Read a table file. `expected_columns` help to locate the delimiter, the sheet and the header row.

    Text files and spreadsheets yield strings, so that `NA` and `007` reach the label and id columns unchanged.
    """
    frame = read_unchecked_table(path, expected_columns, encoding)
    if frame.columns.empty or (needs_rows and frame.empty):
        raise InputError(f"{path} has no rows that can be read.")
    return _checked(frame, path)


def read_unchecked_table(path: Path, expected_columns: list[str], encoding: str | None) -> pd.DataFrame:
    """Read a table file whose column names may be empty or repeated."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if not is_table_file(path):
        raise InputError(
            f"{path} is of an unknown kind. Give one of {', '.join(READERS)}, "
            f"optionally followed by {', '.join(DECOMPRESSORS)}."
        )
    suffix = get_format_suffix(path)
    try:
        frame = READERS[suffix](path, expected_columns, encoding)
    except InputError:
        raise
    except (ValueError, OSError, RecursionError, pyarrow.ArrowException, python_calamine.CalamineError) as error:
        raise InputError(f"{path} cannot be read as a {suffix[1:]} file. {error}") from None
    frame.columns = [str(name).strip() for name in frame.columns]
    return frame


def _checked(frame: pd.DataFrame, path: Path) -> pd.DataFrame:
    if frame.columns[0] == "":  # the row index that pandas or R wrote
        frame = frame.iloc[:, 1:]
    names = list(frame.columns)
    if "" in names:
        row = (frame.iloc[:, names.index("")] != "").argmax() + 1
        raise InputError(f"Row {row} of {path} has a cell under no header. Name that column, or quote the cell's text.")
    check_distinct(names, path)
    if _ends_in_totals(frame):
        warn(f"The last row of {path} holds the totals of the others, and is left out.")
        frame = frame.iloc[:-1]
    return frame.reset_index(drop=True)


def without_units(table: pd.DataFrame, identifier: str | None, path: Path) -> pd.DataFrame:
    """Leave out a first row that has no number and repeats no cell, and has words such as cm above the numbers."""
    first = cells.texts(table.iloc[0].astype(object))
    if len(table) < 3 or np.isfinite(cells.numbers(first)[0]).any():
        return table
    first, rest = first[~first.str.fullmatch("[-–—]*")], table.iloc[1:]
    units = {
        name: cell
        for name, cell in cells.filled(first).items()
        if name != identifier and not re.fullmatch(_ABOUT_A_NUMBER, cell) and cells.hold_numbers(rest[name])
    }
    if not units or any((cells.texts(rest[name]) == cell).any() for name, cell in first.items()):
        return table
    if len(units) == len(first):
        warn(f"The first row of {path} holds units ({listed(units.values(), 3)}), and is left out.")
        return rest.reset_index(drop=True)
    if len(units) > 1:
        raise InputError(
            f"The first row of {path} has {listed(units.values(), 3)} where the others have numbers. "
            "Remove that row if it holds units or descriptions, or else empty those cells."
        )
    return table


def _ends_in_totals(frame: pd.DataFrame) -> bool:
    """It has to say so, and some column has to add up."""
    if len(frame) < 3 or not any(isinstance(cell, str) and _TOTAL.fullmatch(cell) for cell in frame.iloc[-1]):
        return False
    columns = (cells.numbers(column)[0] for _, column in frame.items() if cells.are_numbers(column.iloc[:-1]))
    return any(own[-1] != 0 and np.isclose(own[-1], np.nansum(own[:-1]), rtol=1e-3) for own in columns)


def _read_parquet_file(path: Path, expected_columns: list[str], encoding: str | None) -> pd.DataFrame:
    source = io.BytesIO(read_bytes(path)) if path.suffix.lower() in DECOMPRESSORS else path.open("rb")
    with source, pyarrow.parquet.ParquetFile(source, pre_buffer=False) as file:
        large = is_large(8 * file.metadata.num_rows * file.metadata.num_columns + path.stat().st_size)
        frame = _mapped(file) if large else pd.read_parquet(source, dtype_backend="numpy_nullable")
    return frame.reset_index() if any(frame.index.names) else frame


def _mapped(file: pyarrow.parquet.ParquetFile) -> pd.DataFrame:
    """Decoded to disk piece by piece. Its numbers and texts are then read from there as they are needed."""
    with scratch_file() as scratch:
        with pyarrow.ipc.new_stream(pyarrow.PythonFile(scratch, "w"), file.schema_arrow) as writer:
            for batch in file.iter_batches():
                writer.write(batch)
        scratch.flush()
        table = pyarrow.ipc.open_stream(pyarrow.py_buffer(np.memmap(scratch, mode="r"))).read_all()
    plain = pyarrow.types.is_integer, pyarrow.types.is_floating, pyarrow.types.is_boolean
    return table.to_pandas(types_mapper=lambda kind: pd.ArrowDtype(kind) if any(own(kind) for own in plain) else None)


READERS: dict[str, Callable[[Path, list[str], str | None], pd.DataFrame]] = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], read_delimited_file),
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], read_workbook),
    **dict.fromkeys([".json", ".jsonl", ".ndjson"], read_json_file),
    ".parquet": _read_parquet_file,
}

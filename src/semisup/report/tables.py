"""Writing tables, so that users' text stays text in a spreadsheet."""

import datetime
import json
import math
import sys
from collections.abc import Collection, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from semisup.base.errors import InputError

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet")
_FORMULA_START = r"\s*[=+\-@]|[\t\r]"
_NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise InputError(f"The output {path} must be a file whose name ends in {', '.join(SUFFIXES)}.")


def write_table(table: pd.DataFrame, path: Path | None, verbatim_columns: Collection[str] = ()) -> None:
    """Write in the format of `path`'s suffix, or as CSV to standard output.

    `verbatim_columns` are not escaped for spreadsheets, because the user typed them into the file being rewritten.
    """
    suffix = ".csv" if path is None else path.suffix.lower()
    if path is not None and suffix == ".parquet":
        with path.open("wb") as binary_file:  # PyArrow refuses a path that is not UTF-8
            _convert_for_parquet(table).to_parquet(pyarrow.PythonFile(binary_file, "w"), index=False)
    elif path is not None and suffix == ".jsonl":
        encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines(f"{encoder.encode(record)}\n" for record in convert_to_records(table))
    else:
        # A pipe or a file gets the data unchanged. Only a terminal gets its control characters escaped.
        stdout = sys.stdout if path or sys.stdout.isatty() else getattr(sys.stdout, "raw_stream", sys.stdout)
        escaped = table.apply(lambda column: column if column.name in verbatim_columns else as_spreadsheet_text(column))
        escaped.columns = as_spreadsheet_text(pd.Series(table.columns))
        escaped.to_csv(path or stdout, sep="\t" if suffix == ".tsv" else ",", index=False, errors="backslashreplace")


def _convert_for_parquet(table: pd.DataFrame) -> pd.DataFrame:
    """A Parquet column has one type, so a column of Python objects becomes text, which keeps every digit."""
    text_columns = [name for name in table if table[name].dtype == object or table[name].dtype == "str"]
    encodable = {name: table[name].map(_encode_text, na_action="ignore").astype("str") for name in text_columns}
    return table.assign(**encodable).convert_dtypes()


def _encode_text(value: object) -> str:
    return str(value).encode(errors="backslashreplace").decode()


def convert_to_records(table: pd.DataFrame) -> Iterator[dict[str, Any]]:
    """Yield each row as JSON values. `DataFrame.to_json` would round to at most 15 decimal places."""
    names = list(map(str, table.columns))
    for row in table.itertuples(index=False, name=None):
        yield dict(zip(names, map(_convert_for_json, row), strict=True))


def _convert_for_json(value: Any) -> Any:
    if isinstance(value, str | int):
        return value
    if isinstance(value, float | np.floating | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, np.integer | np.bool):
        return value.item()
    if isinstance(value, dict):
        return {str(key): _convert_for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_convert_for_json(item) for item in value]
    if pd.isna(value):
        return None
    if isinstance(value, datetime.datetime):  # as pandas writes it, unless that would drop digits
        utc_time = value if value.tzinfo is None else value.astimezone(datetime.UTC)
        return utc_time.isoformat(timespec="auto" if value.microsecond % 1000 else "milliseconds").replace(
            "+00:00", "Z"
        )
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def unescape_spreadsheet_text(column: pd.Series) -> pd.Series:
    """Remove the apostrophe that `as_spreadsheet_text` adds."""
    return column.mask(column.str.match(f"'({_FORMULA_START})"), column.str[1:])


def as_spreadsheet_text(column: pd.Series) -> pd.Series:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return column
    text = column.astype(object).map(str, na_action="ignore").astype(object).fillna("")
    return text.mask(text.str.match(_FORMULA_START) & ~text.str.fullmatch(_NUMBER), "'" + text)

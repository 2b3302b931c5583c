"""JSON and JSON Lines files to DataFrames. Values keep their JSON types, so a list stays a list."""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from semisup.base.errors import InputError
from semisup.data.headers import count_matches
from semisup.data.text_files import get_format_suffix, read_text

_SEPARATOR = re.compile(r"[\s,\ufeff\x1e]*")


def read_json_file(path: Path, expected_columns: list[str], encoding: str | None) -> pd.DataFrame:
    """Read one JSON document that holds a table, or a sequence of objects such as JSON Lines."""
    text, decoder = read_text(path, encoding), json.JSONDecoder(strict=False)
    documents: list[Any] = []
    offset = 0
    while (start := _skip_separator(text, offset)) < len(text):
        try:
            document, offset = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"Line {error.lineno:,} of {path} is not valid JSON: {error.msg}.") from None
        is_only_document = not documents and _skip_separator(text, offset) == len(text)
        if is_only_document and (isinstance(document, list) or get_format_suffix(path) == ".json"):
            return _convert_document(document, expected_columns, path)
        if not isinstance(document, dict):
            line_number = text.count("\n", 0, start) + 1
            raise InputError(f"Line {line_number:,} of {path} is not one JSON object.")
        documents.append(document)
    return pd.DataFrame(documents, dtype=object)


def _skip_separator(text: str, offset: int) -> int:
    match = _SEPARATOR.match(text, offset)
    return match.end() if match else offset


def _is_list_of(value: Any, item_type: type) -> bool:
    return isinstance(value, list) and all(isinstance(item, item_type) for item in value)


def _convert_document(document: Any, expected_columns: list[str], path: Path) -> pd.DataFrame:
    """Convert the layouts that `DataFrame.to_json`, `DataFrame.to_dict` and web APIs produce."""
    if _is_list_of(document, dict):
        return pd.DataFrame(document, dtype=object)
    if _is_list_of(document, list):
        return pd.DataFrame(document[1:], columns=document[0], dtype=object)
    if _is_list_of(document, str):
        return pd.DataFrame({"text": document}, dtype=object)
    if not isinstance(document, dict):
        raise InputError(f"{path} does not hold a table. Expected a JSON array of objects, one for each row.")
    if _is_list_of(document.get("columns"), str) and _is_list_of(document.get("data"), list):
        return pd.DataFrame(document["data"], columns=document["columns"], dtype=object)
    values = list(document.values())
    if tables := {key: value for key, value in document.items() if value and _is_list_of(value, dict)}:
        if len(tables) > 1:
            tables = {key: value for key, value in tables.items() if count_matches(list(value[0]), expected_columns)}
        if len(tables) != 1:
            raise InputError(f"{path} holds several arrays of objects. Save the one with the rows as its own file.")
        frame = pd.DataFrame(*tables.values(), dtype=object)
        # orient="table" adds the row index.
        return frame.drop(columns="index", errors="ignore") if "schema" in document else frame
    if _is_list_of(values, list):
        return pd.DataFrame(document, dtype=object)
    if values and _is_list_of(values, dict):
        return _convert_nested_objects(document, expected_columns)
    return pd.DataFrame([document], dtype=object)


def _convert_nested_objects(document: dict[str, dict[str, Any]], expected_columns: list[str]) -> pd.DataFrame:
    """Convert `{column: {row: value}}` or `{row: {column: value}}`, without the row keys."""
    outer_keys, inner_keys = list(document), list(next(iter(document.values())))

    def score_as_columns(keys: list[str]) -> tuple[int, bool, int]:
        return count_matches(keys, expected_columns), not all(map(str.isdigit, keys)), -len(keys)

    if score_as_columns(inner_keys) > score_as_columns(outer_keys):
        return pd.DataFrame(list(document.values()), dtype=object)
    row_keys = dict.fromkeys(key for column in document.values() for key in column)
    return pd.DataFrame({name: list(map(column.get, row_keys)) for name, column in document.items()}, dtype=object)

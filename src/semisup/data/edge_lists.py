"""Edge lists and pair files, with or without a header, to DataFrames."""

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from semisup.base.errors import InputError, listed, warn
from semisup.data import cells
from semisup.data.delimited_files import DELIMITERS, parse_grid, read_delimited_file, sample_records, split_lines
from semisup.data.headers import count_matches, match_column
from semisup.data.table_files import READERS, read_unchecked_table
from semisup.data.text_files import get_format_suffix, read_text

ENDPOINT_COLUMNS = ["source", "target"]
_USUAL_ENDPOINT_NAME = re.compile(
    r"(from|to|src|dst|source|target|[a-z]|left|right|first|second|head|tail|cit(ing|ed)|node|id|row|[12_ ])+", re.I
)
_COMMENT = re.compile(r"\s*(?:#+|%+|//)\s*")
# What NetworkX's write_edgelist appends to each edge.
_EDGE_ATTRIBUTES = re.compile(r"\{(?:.*'weight': (?:np\.\w+\()?([^,})]+))?.*\}\s*$")

type NodeFinder = Callable[[list[str]], np.ndarray]
"""Returns a boolean mask of the names that are nodes."""


def read_edge_list(path: Path, encoding: str | None, find_nodes: NodeFinder, allows_weights: bool) -> pd.DataFrame:
    """Return the columns `source`, `target` and, if the file has it, `weight`. Any unknown suffix is read as text."""
    if READERS.get(get_format_suffix(path), read_delimited_file) is read_delimited_file and path.is_file():
        table = _read_text_table(path, encoding, find_nodes)
    else:
        table = read_unchecked_table(path, ENDPOINT_COLUMNS, encoding)
    names = list(table.columns)
    indices = {name: match_column(names, name) for name in [*ENDPOINT_COLUMNS, "weight"]}
    if indices["source"] is not None and indices["target"] is not None:
        named = {name: index for name, index in indices.items() if index is not None}
        return drop_empty_rows(table.iloc[:, list(named.values())].set_axis(list(named), axis=1))
    if names[:1] == [""]:  # the row index that pandas or R wrote
        table, names, has_header = table.iloc[:, 1:], names[1:], True
    elif get_format_suffix(path) == ".parquet":
        has_header = True
    else:
        has_header = _is_header(names[:2], find_nodes, path)
    has_weights = len(names) == 3 and allows_weights and (not has_header or indices["weight"] is not None)
    if len(names) != 2 + has_weights:
        raise InputError(
            f"{path} must have two columns{' and optionally a weight' * allows_weights}, or a header that names two "
            f"source and target, but has {listed(names, 5)}."
        )
    table = table.set_axis(columns := [*ENDPOINT_COLUMNS, "weight"][: len(names)], axis=1)
    if not has_header:
        table = pd.concat([pd.DataFrame([names], columns=columns), table], ignore_index=True)
    table.attrs["has_header"] = has_header
    return drop_empty_rows(table)


def drop_empty_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table[np.any([cells.texts(column) != "" for _, column in table.items()], axis=0)]


def _is_header(names: list[str], find_nodes: NodeFinder, path: Path) -> bool:
    if find_nodes(names).any() or cells.are_numbers(pd.Series(names, dtype="str")):
        return False
    if not all(map(_USUAL_ENDPOINT_NAME.fullmatch, names)):
        warn(f"The first row of {path} ({listed(names)}) names no node, so it is read as the header.")
    return True


def _read_text_table(path: Path, encoding: str | None, find_nodes: NodeFinder) -> pd.DataFrame:
    text = read_text(path, encoding)
    if text.startswith("%%MatrixMarket"):
        raise InputError(f"{path} is a Matrix Market file. Give a list of edges with the columns source and target.")
    lines = _remove_comments(split_lines(text, path), find_nodes)
    if "{" in text:
        has_weights = "'weight':" in text
        lines = [_EDGE_ATTRIBUTES.sub(lambda match: (match[1] or "1") * has_weights + "\n", line) for line in lines]

    def score_delimiter(delimiter: str) -> tuple[int, int, bool]:
        sample = sample_records(_normalize_spaces(lines[:100], delimiter), delimiter, path)
        records = [record for record in sample if len(record) > 1]
        header_matches = max((count_matches(record, ENDPOINT_COLUMNS) for record in records), default=0)
        return header_matches, find_nodes([cell for record in records for cell in record[:2]]).sum(), bool(records)

    delimiter = max(DELIMITERS + " ", key=score_delimiter)
    grid = parse_grid(_normalize_spaces(lines, delimiter), delimiter, ENDPOINT_COLUMNS, path)
    if not len(grid.column_indices):
        raise InputError(f"{path} has no rows that can be read.")
    has_header = any(count_matches(row, ENDPOINT_COLUMNS) == 2 for row in grid.top_rows)
    table = grid.extract_rows(
        grid.find_header(ENDPOINT_COLUMNS) if has_header else int(grid.is_filled.any(axis=1).argmax())
    )
    table.attrs["delimiter"] = delimiter
    return table


def _normalize_spaces(lines: list[str], delimiter: str) -> list[str]:
    """If `delimiter` is a space, let any run of whitespace count as one."""
    return [" ".join(line.split()) + "\n" for line in lines] if delimiter == " " else lines


def _remove_comments(lines: list[str], find_nodes: NodeFinder) -> list[str]:
    """Blank the comment lines, except a commented-out header. A line that starts with a node such as `#ai` is data."""
    prefixes = {index: match for index, line in enumerate(lines) if (match := _COMMENT.match(line))}
    first_cells = [re.split(rf"[\s{DELIMITERS}]", lines[index].strip())[0] for index in prefixes]
    lines = lines.copy()
    for (index, prefix), is_node in zip(prefixes.items(), find_nodes(first_cells), strict=True):
        if not is_node:
            words = re.split(rf"[\s{DELIMITERS}]+", lines[index][prefix.end() :].strip().lower())
            is_header = set(ENDPOINT_COLUMNS) <= set(words) <= {*ENDPOINT_COLUMNS, "weight"}
            lines[index] = lines[index][prefix.end() :] if is_header and words[:2] != ENDPOINT_COLUMNS else "\n"
    return lines

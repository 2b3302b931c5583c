"""CSV, TSV and similar text to DataFrames."""

import itertools
import re
from collections import Counter
from pathlib import Path

import pandas as pd

from semisup.base.errors import InputError
from semisup.data.grids import MAX_TITLE_ROWS, Grid, has_numeric_column
from semisup.data.headers import count_matches
from semisup.data.limits import check_columns
from semisup.data.records import MAX_ROW_SIZE, NO_DELIMITER, RecordParser, convert_backslash_escapes
from semisup.data.text_files import read_text

DELIMITERS = "\t;|,"
"""Ties go to the earlier one, since commas also occur in numbers and texts."""
_SAMPLE_SIZE = 2 * MAX_TITLE_ROWS
_COMMENT_OR_ROW_COUNT = re.compile(r"#|\(\d+ rows?( affected)?\)")


def read_delimited_file(path: Path, expected_columns: list[str], encoding: str | None) -> pd.DataFrame:
    lines = split_lines(read_text(path, encoding), path)
    delimiter = _detect_delimiter(lines, expected_columns, path)
    frame = parse_grid(lines, delimiter, expected_columns, path).extract_table(expected_columns)
    frame.attrs["delimiter"] = delimiter
    return frame


def split_lines(text: str, path: Path) -> list[str]:
    """Return the lines of `text` with their terminators. `str.splitlines` would also split at form feeds."""
    lines = [line + "\n" for line in text.rstrip(" \n\x1a").split("\n")]
    if max(map(len, lines)) > MAX_ROW_SIZE:
        raise InputError(f"{path} has a row of over {MAX_ROW_SIZE // 10**6} MB. Shorten or split that row.")
    return lines


def sample_records(lines: list[str], delimiter: str, path: Path) -> list[list[str]]:
    """Return the first records that are not blank lines."""
    return list(itertools.islice(filter(None, RecordParser(lines, delimiter, path).iterate_records()), _SAMPLE_SIZE))


def parse_grid(lines: list[str], delimiter: str, expected_columns: list[str], path: Path) -> Grid:
    lines = convert_backslash_escapes(lines, delimiter)
    sample = sample_records(lines, delimiter, path)
    check_columns((max_length := max(map(len, sample), default=1)) - 1)
    header = _find_header_record(sample, expected_columns)
    parser = RecordParser(lines, delimiter, path, len(header) if header else _get_modal_length(sample))
    while True:
        records = parser.iterate_records()
        if delimiter != NO_DELIMITER:  # in a file with one column, a blank line is an empty cell
            records = (record for record in records if len(record) > 1 or _is_row("".join(record), max_length))
        grid = Grid(records, max_length)
        if not parser.mark_merged_rows():
            return grid


def _is_row(line: str, column_count: int) -> bool:
    """Return whether a line without a delimiter is a row. With two columns, it may be a text that has no label."""
    return bool(line.strip()) and not (column_count > 2 and _COMMENT_OR_ROW_COUNT.match(line))


def _find_header_record(sample: list[list[str]], expected_columns: list[str]) -> list[str] | None:
    header = max(sample[:MAX_TITLE_ROWS], key=lambda record: count_matches(record, expected_columns), default=[])
    return header if count_matches(header, expected_columns) else None


def _get_modal_length(sample: list[list[str]]) -> int:
    return max(Counter(map(len, sample)).items(), key=lambda item: item[::-1], default=(1, 0))[0]


def _detect_delimiter(lines: list[str], expected_columns: list[str], path: Path) -> str:
    """Return the delimiter that yields most of `expected_columns`, or else the most regular table."""
    top_lines = lines[:_SAMPLE_SIZE]
    samples = {
        delimiter: sample_records(lines, delimiter, path)
        for delimiter in DELIMITERS
        if any(delimiter in line for line in top_lines)
    }

    def score_regularity(delimiter: str) -> tuple[bool, float, int]:
        sample = samples[delimiter]
        length = _get_modal_length(sample)
        return length > 1, round(sum(len(record) == length for record in sample) / len(sample), 1), length

    candidates = sorted(filter(samples.get, samples), key=score_regularity, reverse=True)
    first_line = next((line for line in top_lines if line.strip()), "")
    if count_matches([first_line.strip(' "\n')], expected_columns):
        return NO_DELIMITER
    headers = {delimiter: _find_header_record(samples[delimiter], expected_columns) or [] for delimiter in candidates}
    if named := [delimiter for delimiter in candidates if len(headers[delimiter]) > 1]:
        return max(named, key=lambda delimiter: count_matches(headers[delimiter], expected_columns))
    for delimiter in candidates:
        sample = samples[delimiter]
        if len(sample[0]) == _get_modal_length(sample) > 1:
            return delimiter
        if has_numeric_column(Grid(sample, max(map(len, sample))).extract_table([])):  # a table below a title
            return delimiter
    return next((delimiter for delimiter in candidates if len(samples[delimiter][0]) > 1), NO_DELIMITER)

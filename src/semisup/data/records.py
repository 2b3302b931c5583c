"""Lines of delimited text to records, with quotation marks that are part of a cell told apart from CSV quoting."""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from semisup.base.errors import InputError
from semisup.data.limits import MOST_CHARACTERS

NO_DELIMITER = "\0"
"""The delimiter of a file with one column."""
MAX_ROW_SIZE = 16 * MOST_CHARACTERS
_SAMPLE_SIZE = 200
_MAX_PATTERNS_PER_COLUMN = 10
_MAX_UNCHECKED_LINE_COUNT = 10

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_SIZE))


@dataclass
class RecordParser:
    """An RFC 4180 parser. A line that is invalid under RFC 4180 is split with its quotation marks taken literally."""

    lines: list[str]
    """With their line terminators."""
    delimiter: str
    path: Path
    column_count: int | None = None
    """If set, a literally split line must agree with it."""
    literal_lines: set[int] = field(default_factory=set)
    """Indices of lines that are valid RFC 4180 only because one stray quotation mark closes another."""
    multiline_spans: list[range] = field(default_factory=list)

    def iterate_records(self) -> Iterator[list[str]]:
        """Yield every record; a blank line is an empty one. Record the line indices of multiline records."""
        self.multiline_spans, start = [], 0
        while start < len(self.lines):
            offset, source = start, map(self.lines.__getitem__, range(start, len(self.lines)))
            reader = csv.reader(source, delimiter=self.delimiter, strict=True, skipinitialspace=True)
            try:
                for record in reader:
                    if (end := offset + reader.line_num) > start + 1:
                        if start in self.literal_lines:
                            break
                        self.multiline_spans.append(range(start, end))
                    yield record
                    start = end
                else:
                    return
            except csv.Error:
                pass
            yield self._split_invalid_line(start)
            start += 1

    def mark_merged_rows(self) -> bool:
        """Add to `literal_lines` each multiline record of the last pass that is several rows. Return whether any is."""
        if not self.multiline_spans:
            return False
        multiline = set(itertools.chain.from_iterable(self.multiline_spans))
        other_lines = [line for index, line in enumerate(self.lines) if index not in multiline and line.strip()]
        uses_quoting = any(map(self._requires_quoting, other_lines))
        # Editors trim trailing tabs, which leaves unlabelled rows without a delimiter.
        has_trimmed_rows = sum("\t" not in line for line in other_lines) > 0.2 * len(other_lines) and not uses_quoting
        spans = [span for span in self.multiline_spans if self._has_row_structure(span, has_trimmed_rows)]
        uses_quoting |= len(spans) < len(self.multiline_spans)
        sample = [self._split_line(line) for line in other_lines[1 :: len(other_lines) // _SAMPLE_SIZE + 1]]
        patterns = [set(map(_get_pattern, column)) for column in itertools.zip_longest(*sample, fillvalue="")]
        merged = {span.start for span in spans if self._is_merged(span, uses_quoting, patterns)}
        self.literal_lines |= merged
        return bool(merged)

    def _split_line(self, line: str, allows_inner_quotes: bool = False) -> list[str]:
        """Split one line. Only a cell that is quoted from its start to its end is unquoted."""
        delimiter = re.escape(self.delimiter)
        content = ".*?" if allows_inner_quotes else '(?:[^"]|"")*+'
        pattern = rf'(?: *"({content})" *|([^{delimiter}]*)){delimiter}'
        matches = re.findall(pattern, line.removesuffix("\n") + self.delimiter)
        return [quoted.replace('""', '"') + literal for quoted, literal in matches]

    def _split_invalid_line(self, index: int) -> list[str]:
        line = self.lines[index]
        record = self._split_line(line)
        if self.column_count is None or len(record) == self.column_count:
            return record
        if len(unquoted := self._split_line(line, allows_inner_quotes=True)) == self.column_count:
            return unquoted
        if len(record) < self.column_count and (self.delimiter == "\t" or line.count('"') % 2 == 0):
            return record
        raise InputError(
            f"Line {index + 1:,} of {self.path} has a misplaced quotation mark, so it cannot be split into "
            f"{self.column_count} cells: {line.strip()[:80]!r}. Enclose the whole cell in quotation marks, and double "
            "those inside it."
        )

    def _requires_quoting(self, line: str) -> bool:
        """Return whether `line` has a quoted cell with a delimiter or a quotation mark, as a CSV writer produces."""
        if '"' not in line:
            return False
        special = '",\t' if self.delimiter == NO_DELIMITER else '"' + self.delimiter
        quoted_cells = (cell for cell in self._split_line(line) if '"' + cell.replace('"', '""') + '"' in line)
        return any(character in cell for cell in quoted_cells for character in special)

    def _split_span(self, span: range) -> list[list[str]]:
        return [self._split_line(self.lines[index]) for index in span if self.lines[index].strip()]

    def _has_row_structure(self, span: range, has_trimmed_rows: bool) -> bool:
        """Return whether the lines of a multiline record could each be a row."""
        assert self.column_count is not None
        lengths = Counter(map(len, self._split_span(span)))
        if max(lengths) > self.column_count or lengths.total() < 2:
            return False
        if self.delimiter == "\t":
            return has_trimmed_rows or lengths[self.column_count] >= 2
        return lengths[self.column_count] >= 0.8 * lengths.total()

    def _is_merged(self, span: range, uses_quoting: bool, patterns: list[set[str]]) -> bool:
        """`patterns` holds the cell patterns of each column in the other rows."""
        if self.delimiter == NO_DELIMITER:
            return not uses_quoting and self._is_merged_single_column(span)
        rows = self._split_span(span)
        quoted_columns = {index for row in rows for index, cell in enumerate(row) if '"' in cell}
        matches = [
            _get_pattern(cell) in patterns[index] or not cell
            for row in rows
            for index, cell in enumerate(row[: len(patterns)])
            if index not in quoted_columns and len(patterns[index]) <= _MAX_PATTERNS_PER_COLUMN
        ]
        if sum(matches) < 0.8 * len(matches):
            if not uses_quoting and len(rows) > (2 if self.delimiter == "\t" else _MAX_UNCHECKED_LINE_COUNT):
                raise self._make_ambiguity_error(span)
            return False
        return len(rows) > 2 or (not uses_quoting and (self.delimiter == "\t" or bool(matches)))

    def _is_merged_single_column(self, span: range) -> bool:
        if len(self.multiline_spans) > 2 or '""' in "".join(self.lines[span.start : span.stop]):
            return False
        if re.search(r'\d"\s*$', self.lines[span[-1]]) and not self.lines[span[-1]].startswith('"'):  # an inch mark
            return True
        if ".tsv" in self.path.name.lower() or len(span) > _MAX_UNCHECKED_LINE_COUNT:
            raise self._make_ambiguity_error(span)
        return False

    def _make_ambiguity_error(self, span: range) -> InputError:
        return InputError(
            f"Lines {span.start + 1:,} to {span.stop:,} of {self.path} are either one quoted text or {len(span):,} "
            "rows with stray quotation marks. Remove those marks, or save the table as JSON Lines or Parquet."
        )


def convert_backslash_escapes(lines: list[str], delimiter: str) -> list[str]:
    """Double the quotation marks that a backslash escapes, if only that makes `lines` valid RFC 4180."""
    if not any('\\"' in line for line in lines) or _is_valid_csv(lines, delimiter):
        return lines
    converted = [line.replace('\\"', '""') for line in lines]
    return converted if _is_valid_csv(converted, delimiter) else lines


def _is_valid_csv(lines: list[str], delimiter: str) -> bool:
    try:
        deque(csv.reader(lines, delimiter=delimiter, strict=True), maxlen=0)
    except csv.Error:
        return False
    return True


def _get_pattern(cell: str) -> str:
    """Return `cell` with each number replaced by `0` and each word by `a`."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"-?\d+([.,]\d+)*", "0", cell))

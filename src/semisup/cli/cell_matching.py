"""Finding the cells of a label file in the data, after a spreadsheet may have reformatted either."""

import contextlib
import re
import warnings
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd

from semisup.data import cells
from semisup.report.tables import unescape_spreadsheet_text

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
# What a spreadsheet makes of `-x` and of `1-2`. The original text cannot be told from it.
_DESTROYED_CELL = re.compile(rf"#[a-z/0]+[!?]|err:\d+|\d\d?-{_MONTH}|{_MONTH}-\d\d", re.IGNORECASE)
_DATE = r"\d{1,4}[-./ ]\w{1,9}[-./, ]+\d{2,4}|\d{4}[-./]\d\d?[-./]\d|[A-Za-z]{3,9} \d\d?, \d{4}|\d\d?:\d\d"
_FLOAT64_DIGITS, _FLOAT32_DIGITS = 15, 7


@dataclass
class ColumnMatch:
    """File cell `i` equals the data rows whose code is in `range(starts[i], stops[i])`."""

    codes: np.ndarray
    starts: np.ndarray
    stops: np.ndarray

    @property
    def is_found(self) -> np.ndarray:
        return self.stops > self.starts

    def agrees(self, lines: np.ndarray | int, rows: np.ndarray) -> np.ndarray:
        return (self.starts[lines] <= self.codes[rows]) & (self.codes[rows] < self.stops[lines])


class CellIndex:
    """Looks up the data rows that agree with a line of a file in every one of the `columns`."""

    def __init__(self, columns: list[ColumnMatch]) -> None:
        self.columns = columns
        self._orders = [np.argsort(column.codes, kind="stable") for column in columns]
        self._bounds = np.array(
            [
                np.searchsorted(column.codes[order], [column.starts, column.stops])
                for column, order in zip(columns, self._orders, strict=True)
            ]
        )

    def find_rows(self, line: int) -> np.ndarray:
        starts, stops = self._bounds[:, :, line].T
        most_selective = np.argmin(stops - starts)
        rows = np.sort(self._orders[most_selective][starts[most_selective] : stops[most_selective]])
        for column in self.columns:
            rows = rows[column.agrees(line, rows)]
        return rows


def match_cells(file_column: pd.Series, data_column: pd.Series, allow_rounding: bool = True) -> ColumnMatch:
    """Compare two columns as texts, numbers or dates: whichever finds the most cells of `file_column`."""
    file_codes, file_texts = _factorize_texts(file_column)
    data_codes, data_texts = _factorize_texts(data_column)
    text_codes = _find_texts(file_texts, data_texts)

    def match_values(data_values: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> ColumnMatch:
        is_value = np.isfinite(data_values)
        sorted_values = np.unique(data_values[is_value])
        codes = np.where(
            is_value, sorted_values.searchsorted(data_values), len(sorted_values) + np.arange(len(is_value))
        )
        starts, stops = sorted_values.searchsorted(lows, "left"), sorted_values.searchsorted(highs, "right")
        by_text = (stops <= starts) & (text_codes >= 0)
        starts[by_text] = codes[text_codes[by_text]]
        stops[by_text] = starts[by_text] + 1
        is_destroyed = (stops <= starts) & np.array([bool(_DESTROYED_CELL.fullmatch(text)) for text in file_texts])
        starts[is_destroyed], stops[is_destroyed] = 0, codes.max() + 1
        return ColumnMatch(codes[data_codes], starts[file_codes], stops[file_codes])

    def match_numbers(file_decimal: str, data_decimal: str, is_rounded: bool = False) -> ColumnMatch:
        values = cells.numbers(file_texts, file_decimal)[0]
        tolerances = np.array([_get_tolerance(*pair, is_rounded) for pair in zip(file_texts, values, strict=True)])
        return match_values(cells.numbers(data_texts, data_decimal)[0], values - tolerances, values + tolerances)

    best = match_numbers(".", ".")
    if best.is_found.all():
        return best
    alternatives = [match_numbers(",", "."), match_numbers(".", ",")]
    if file_texts.str.match(_DATE).any():
        times, omits_seconds = _parse_times(file_texts), (file_texts.str.count(":") == 1).to_numpy(bool)
        alternatives.append(match_values(_parse_times(data_texts), times - 1, times + np.where(omits_seconds, 59.9, 1)))
    best = max([best, *alternatives], key=lambda match: match.is_found.sum())
    # Most cells must be affected, or the cell of a deleted row would be taken for a rounded cell of another.
    if allow_rounding and best.is_found.mean() < 0.5:
        best = max([best, match_numbers(".", ".", is_rounded=True)], key=lambda match: match.is_found.sum())
    return best


def _factorize_texts(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return a code for each cell and the distinct texts, less what a spreadsheet or pandas changes on saving."""
    codes, distinct = pd.factorize(cells.texts(column))
    texts = unescape_spreadsheet_text(pd.Series(distinct, dtype="str"))
    texts = texts.where(texts.str.isascii(), texts[~texts.str.isascii()].map(_repair_mojibake)).str.normalize("NFC")
    texts = texts.str.replace(r"\s+", " ", regex=True).str.strip()
    merged_codes, distinct = pd.factorize(texts.mask(texts.str.fullmatch("NA|N/A|n/a|NaN|nan|NULL|null|None|#N/A"), ""))
    return merged_codes[codes], pd.Series(distinct, dtype="str")


def _repair_mojibake(text: str) -> str:
    """Excel opens UTF-8 as Windows-1252."""
    with contextlib.suppress(UnicodeError):
        return text.encode("cp1252").decode()
    return text


def _find_texts(file_texts: pd.Series, data_texts: pd.Series) -> np.ndarray:
    """Return the index of each text in `data_texts`, or -1. Saving in a narrow encoding turns letters into `?`."""
    indices = pd.Index(data_texts).get_indexer(file_texts)
    is_lossy = (indices < 0) & file_texts.str.contains("[?\ufffd]").to_numpy(bool)
    if is_lossy.any():
        masked_data, masked_file = (texts.str.replace(r"[^ -~]", "?", regex=True) for texts in (data_texts, file_texts))
        unique = masked_data.drop_duplicates(keep=False)
        indices[is_lossy] = np.append(unique.index, -1)[pd.Index(unique).get_indexer(masked_file[is_lossy])]
    return indices


def _get_tolerance(text: str, value: float, is_rounded: bool) -> float:
    """Return how far a number may lie from the `value` that a spreadsheet shows as `text`."""
    if not np.isfinite(value):
        return 0.0
    _, digits, exponent = Decimal(repr(float(value))).normalize().as_tuple()
    half_unit = 0.5001 * 10.0 ** int(exponent)
    if "E" in text or (is_rounded and "e" in text):  # Excel's 1.23457E+11
        return half_unit
    if value.is_integer():
        return max(0.5 * is_rounded, abs(value) * 10.0 ** (1 - _FLOAT64_DIGITS) * (abs(value) >= 10**_FLOAT64_DIGITS))
    # The General format keeps about ten characters.
    was_shortened = is_rounded or len(digits) >= _FLOAT32_DIGITS or -int(exponent) >= _FLOAT32_DIGITS
    return max(half_unit * was_shortened, min(half_unit, abs(value) * 10.0**-_FLOAT32_DIGITS))


def _parse_times(texts: pd.Series) -> np.ndarray:
    """Return seconds since the epoch, and NaN for a text that is no date."""
    is_day_first = bool(texts.str.match(r"(1[3-9]|[23]\d)[-/]\d\d?[-/]\d|\d\d?\.\d\d?\.\d").any())
    is_date, is_year_first = texts.str.match(_DATE), texts.str.match(r"\d{4}")
    seconds = np.full(len(texts), np.nan)
    for mask, day_first in ((is_date & is_year_first, False), (is_date & ~is_year_first, is_day_first)):
        with warnings.catch_warnings(action="ignore"):  # pandas remarks on unknown time zones
            times = pd.to_datetime(texts[mask], format="mixed", dayfirst=day_first, errors="coerce", utc=True)
        seconds[mask.to_numpy(bool)] = (times - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
    return seconds

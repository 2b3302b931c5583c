"""What the cells of a column mean: numbers, dates, free text or categories."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from semisup.data.date_formats import measure_date_fraction
from semisup.data.labels import as_text
from semisup.data.number_syntax import (
    guess_decimal_separator,
    infer_decimal_separator,
    normalize_numbers,
    parse_normalized_numbers,
    parse_plain_numbers,
)
from semisup.data.units import is_known_unit, split_units

_GAP = r"|n/?a|nan|nat|null|none|missing|unknown|[-+]?inf(inity)?|[?.]|[-–—]+|#n/a|#[a-z/0]+[!?]"
UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
MOST_CATEGORIES = 200
_SAMPLE = 2000


def texts(column: pd.Series) -> pd.Series:
    """The cells as trimmed text; a gap is the empty string."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(as_text, na_action="ignore").astype("str")
    return column.fillna("").str.strip()


def joined_texts(columns: list[pd.Series]) -> list[str]:
    """One text a row, from columns such as a title and a body."""
    parts = [texts(column) for column in columns]
    return (parts[0].str.cat(parts[1:], sep=" ") if parts[1:] else parts[0]).tolist()


def filled(column: pd.Series) -> pd.Series:
    """The cells that are no gap, however spelt, as text."""
    cells = texts(column)
    return cells[~cells.str.lower().str.fullmatch(_GAP)]


def sample(column: pd.Series) -> pd.Series:
    """Enough filled cells, from all over the column, to judge its kind by."""
    present = column[column != ""].dropna() if isinstance(column.dtype, pd.StringDtype) else column.dropna()
    found = filled(present.iloc[:: len(present) // _SAMPLE + 1])
    return found if len(found) else filled(present)[:_SAMPLE]


def numbers(column: pd.Series, decimal: str = ".") -> tuple[np.ndarray, str]:
    """The cells as numbers, NaN where they are none, and the decimal mark that reads the most of them.

    `decimal` settles a tie, as in a column that holds only 1,234. Format-1 models depend on this exact behaviour.
    """
    if pd.api.types.is_numeric_dtype(column.dtype):
        return column.to_numpy(dtype=np.float64, na_value=np.nan), decimal
    cells = texts(column)
    if (values := parse_plain_numbers(cells, decimal)) is not None and (decimal == "." or np.isfinite(values).all()):
        return values, decimal
    decimal = infer_decimal_separator(cells) or decimal
    return parse_normalized_numbers(normalize_numbers(cells), decimal), decimal


def decimal_mark(frame: pd.DataFrame) -> str:
    """Return the decimal separator for the columns of `frame` that are valid with either, such as one of `12.000`.

    It is a comma if any column proves so. Without proof for either, a semicolon as the file's delimiter implies one.
    """
    if any(infer_decimal_separator(cells) == "," for cells in _sample_numbers_containing(frame, ",")):
        return ","
    if frame.attrs.get("delimiter") != ";":
        return "."
    guesses = set()
    for cells in _sample_numbers_containing(frame, "[.,]"):
        if infer_decimal_separator(cells) == ".":
            return "."
        guesses.add(guess_decimal_separator(cells))
    return "," if "," in guesses else "."


def _sample_numbers_containing(frame: pd.DataFrame, pattern: str) -> Iterator[pd.Series]:
    """Yield a sample of each column of numbers in text form in which `pattern` occurs, without their units."""
    for _, column in frame.items():
        if pd.api.types.is_numeric_dtype(column.dtype):
            continue
        if isinstance(column.dtype, pd.StringDtype) and not _contains_pattern(column, pattern):
            continue
        cells = sample(column)
        if cells.str.contains(pattern).any() and (are_numbers(cells) or are_quantities(cells)):
            yield split_units(cells)[0]


def _contains_pattern(column: pd.Series, pattern: str) -> bool:
    """Equivalent to `column.str.contains(pattern).any()` for a string column, with a tenth of its overhead."""
    return bool(
        pyarrow.compute.any(pyarrow.compute.match_substring_regex(pyarrow.array(column.array), pattern)).as_py()
    )


def category_names(column: pd.Series) -> pd.Series:
    """Cells that a reader would take for the same name get one spelling. In short codes, case may matter."""
    names = texts(column).str.normalize("NFKC")
    return names.where(names.str.len() <= 2, names.str.casefold())


def are_numbers(column: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(column.dtype) or _has_only_plain_numbers(column):
        return True
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    cells = sample(column)
    return bool(cells.empty or np.isfinite(numbers(cells)[0]).mean() >= 0.8)


def hold_numbers(column: pd.Series) -> bool:
    """As `are_numbers`, which an empty column passes too."""
    return _has_only_plain_numbers(column) or (are_numbers(column) and not sample(column).empty)


def _has_only_plain_numbers(column: pd.Series) -> bool:
    """The fast path for the columns of a wide CSV file."""
    if not isinstance(column.dtype, pd.StringDtype):
        return False
    cells = column if len(column) <= _SAMPLE else column.iloc[:: len(column) // _SAMPLE + 1]
    if (values := parse_plain_numbers(cells)) is None:
        values = parse_plain_numbers(cells, ",")
    return values is not None and bool(np.isfinite(values).any())


def are_codes(column: pd.Series) -> bool:
    """Return whether a column of digit strings holds identifiers, as its leading zeros show.

    Zero padding to one length, as of months or times of day, shows that only for a few repeated values.
    """
    if pd.api.types.is_numeric_dtype(column.dtype):
        return False
    if not _contains_pattern(column if isinstance(column.dtype, pd.StringDtype) else texts(column), r"^\s*0\d+\s*$"):
        return False
    cells = filled(column)
    if cells.str.contains(r"\d[.,]\d|^[-+]").any() or cells.str.fullmatch(r"0\d+").mean() < 0.03:
        return False
    distinct = cells.drop_duplicates()
    if distinct.str.lstrip("0").duplicated().any():
        return True
    is_repeated = len(distinct) <= min(MOST_CATEGORIES, len(cells) / 2)
    return is_repeated and bool(distinct.str.len().max() > 2)


def are_quantities(column: pd.Series) -> bool:
    """Return whether the cells are numbers with units, such as `12.3 cm`."""
    if not pd.api.types.is_string_dtype(column.dtype) or (cells := sample(column)).empty:
        return False
    if cells.str.contains(r"^\W{0,2}\d").mean() < 0.8:
        return False
    cells, units = split_units(cells)
    values, unit_counts = numbers(cells)[0], pd.Series(units[units != ""]).value_counts()
    if unit_counts.empty or np.isfinite(values).mean() < 0.8:
        return False
    # Whole numbers before varying words are addresses or dates.
    other_counts = unit_counts.iloc[1:].items()
    recognized_count = unit_counts.iloc[0] + sum(count for unit, count in other_counts if is_known_unit(unit))
    return bool(recognized_count >= 0.8 * unit_counts.sum() or (len(unit_counts) <= 5 and has_fractions(values)))


def are_dates(column: pd.Series) -> bool:
    if pd.api.types.is_datetime64_any_dtype(column.dtype):
        return True
    cells = sample(column)
    return not cells.empty and cells.str.len().max() <= 40 and measure_date_fraction(cells) >= 0.9


def are_free_text(column: pd.Series) -> bool:
    """Whether cells are phrases that seldom repeat, as opposed to the names of categories."""
    cells = sample(column)
    if cells.empty or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    words = 1 + cells.str.count(r"\s+") + cells.str.count(f"[{UNSPACED_SCRIPTS}]") / 2
    varied = cells.nunique() > min(MOST_CATEGORIES, len(cells) / 2)
    return bool(words.mean() >= 6 or (varied and words.mean() >= 2 and not are_quantities(cells)))


def has_fractions(values: np.ndarray) -> bool:
    """Unlike `values % 1`, this does not warn on infinity."""
    return bool((np.floor(values) < values).any())

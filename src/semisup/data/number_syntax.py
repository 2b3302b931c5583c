"""Strings to numbers, with either decimal separator."""

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

CURRENCY_SYMBOLS = "$€£¥"
THOUSANDS_SEPARATORS = {".": ",", ",": "."}
"""By decimal separator."""
NUMBER_PATTERNS = {
    ".": r"[-+]?(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?([eE][-+]?\d+)?",
    ",": r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?([eE][-+]?\d+)?",
}
_PREFIX_LENGTH = 100
_EMPTY, _NULL = (pyarrow.scalar(value, pyarrow.large_string()) for value in ("", None))


def parse_plain_numbers(texts: pd.Series, decimal: str = ".") -> np.ndarray | None:
    """Return `texts` as floats if each is empty or a bare literal, and otherwise None. This is the fast path."""
    array = pyarrow.array(texts.array, pyarrow.large_string())
    if decimal == ",":
        if pyarrow.compute.any(pyarrow.compute.match_substring(array, ".")).as_py():
            return None
        array = pyarrow.compute.replace_substring(array, ",", ".")
    array = pyarrow.compute.if_else(pyarrow.compute.equal(array, _EMPTY), _NULL, array)
    try:
        array[:_PREFIX_LENGTH].cast(pyarrow.float64())  # a cast reports a failure only after trying every cell
        return np.array(array.cast(pyarrow.float64()).to_numpy(zero_copy_only=False))
    except pyarrow.ArrowInvalid:
        return None


def normalize_numbers(texts: pd.Series) -> pd.Series:
    """Remove currency and percent signs and spaces, and rewrite booleans and accounting negatives."""
    texts = texts.str.normalize("NFKC").str.lower().replace({"true": "1", "false": "0"}).str.replace("−", "-")
    texts = texts.str.replace(f"[{CURRENCY_SYMBOLS}%'’ ]", "", regex=True)
    return texts.str.replace(r"^\((.*)\)$|^(.*\d)-$", r"-\1\2", regex=True)


def parse_normalized_numbers(texts: pd.Series, decimal: str) -> np.ndarray:
    """Return a result of `normalize_numbers` as floats, with NaN for each cell that is invalid with `decimal`."""
    valid = texts.where(texts.str.fullmatch(NUMBER_PATTERNS[decimal]))
    plain = valid.str.replace(THOUSANDS_SEPARATORS[decimal], "").str.replace(",", ".")
    return np.array(pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan))


def infer_decimal_separator(texts: pd.Series) -> str | None:
    """Return the decimal separator that parses more of `texts`, or None if both parse equally many."""
    texts = normalize_numbers(texts)
    dot_count, comma_count = (texts.str.fullmatch(pattern).sum() for pattern in NUMBER_PATTERNS.values())
    return None if dot_count == comma_count else "." if dot_count > comma_count else ","


def guess_decimal_separator(texts: pd.Series) -> str | None:
    """Return the likelier decimal separator for cells such as `1,013`, or None if `texts` has no such cell.

    The separator is decimal, unless the other cells are integers that only fit a column of thousands, such as `998`.
    """
    texts = normalize_numbers(texts)
    has_separator = texts.str.contains("[.,]").to_numpy()
    if not has_separator.any():
        return None
    separator = "," if texts.str.contains(",").any() else "."
    values = parse_normalized_numbers(texts, separator)
    integers = values[~has_separator & (values > 0)]
    is_thousands = len(integers) and np.median(integers) > 3 * np.nanmedian(np.abs(values[has_separator]))
    return THOUSANDS_SEPARATORS[separator] if is_thousands else separator

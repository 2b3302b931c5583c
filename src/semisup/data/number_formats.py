"""The number format of a column, which training detects and prediction applies."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from semisup.base.errors import InputError, listed
from semisup.base.packing import saved
from semisup.data import cells
from semisup.data.number_syntax import (
    CURRENCY_SYMBOLS,
    THOUSANDS_SEPARATORS,
    infer_decimal_separator,
    normalize_numbers,
    parse_normalized_numbers,
    parse_plain_numbers,
)
from semisup.data.units import get_conversion_factors, is_known_unit, split_units

_MIN_CONVERTIBLE_FRACTION = 0.8


class MixedUnitsError(InputError):
    """The units of a column cannot be converted to one unit."""


@saved("number-format")
@dataclass
class NumberFormat:
    decimal: str = "."
    has_thousands_separators: bool = False
    is_assumed: bool = False
    """Whether each such separator in training could also have been a decimal separator, as in `1,013`."""
    currency: str = ""
    unit_factors: dict[str, float] = field(default_factory=dict)
    """The factor from each accepted unit to the column's unit. The key "" accepts cells without a unit."""

    @classmethod
    def detect(cls, column: pd.Series, default_decimal: str = ".", has_units: bool = False) -> "NumberFormat":
        """`default_decimal` applies if the cells are valid with either decimal separator."""
        if pd.api.types.is_numeric_dtype(column.dtype):
            return cls()
        if default_decimal == "." and _parse_plain_column(column, ".") is not None:
            return cls()
        texts, unit_factors = cells.texts(column[_is_text(column)]), {}
        if has_units:
            texts, units = split_units(cells.filled(texts))
            unit_factors = _choose_unit_factors(units, column.name)
        elif default_decimal == "," and parse_plain_numbers(texts, ",") is not None:
            return cls(",")
        decimal = (inferred := infer_decimal_separator(texts)) or default_decimal
        has_separator = texts.str.contains(THOUSANDS_SEPARATORS[decimal], regex=False)
        is_grouped = bool(np.isfinite(parse_normalized_numbers(normalize_numbers(texts[has_separator]), decimal)).any())
        currency = "".join(_find_currencies(texts)[:1])
        return cls(decimal, is_grouped, is_grouped and inferred is None, currency, unit_factors)

    def parse(self, column: pd.Series) -> np.ndarray:
        """Return the values of `column`, with NaN for each cell that is not a number in an accepted unit."""
        factors: np.ndarray | float = self.unit_factors.get("", np.nan) if self.unit_factors else 1.0
        if pd.api.types.is_numeric_dtype(column.dtype):
            return column.to_numpy(dtype=np.float64, na_value=np.nan) * factors
        if (values := _parse_plain_column(column, self.decimal)) is None:
            texts = cells.texts(column)
            if self.unit_factors:
                texts, units = split_units(texts)
                factors = pd.Series(units).map(self.unit_factors).to_numpy(float)
            is_text, values = _is_text(column), np.empty(len(column))
            values[is_text] = self._parse_texts(texts[is_text])
            values[~is_text] = column[~is_text].to_numpy(float)
        return np.where(values == 0, values, values * factors)

    def check_magnitude(self, column: pd.Series, is_plausible: Callable[[np.ndarray], np.ndarray]) -> None:
        """Raise if most cells are implausible in this format but plausible with the other decimal separator."""
        if self.has_thousands_separators or pd.api.types.is_numeric_dtype(column.dtype):
            return
        texts = cells.filled(column[_is_text(column)])
        values, alternatives = self._parse_both_ways(texts)
        is_misread = np.isfinite(values) & ~is_plausible(values) & is_plausible(alternatives)
        if 2 * is_misread.sum() > len(texts):
            raise self._make_ambiguity_error(texts[is_misread])

    def _parse_both_ways(self, texts: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        normalized = normalize_numbers(texts)
        values = parse_normalized_numbers(normalized, self.decimal)
        return values, parse_normalized_numbers(normalized, THOUSANDS_SEPARATORS[self.decimal])

    def _parse_texts(self, texts: pd.Series) -> np.ndarray:
        if (values := parse_plain_numbers(texts, self.decimal)) is not None:
            return values
        if len(currencies := list(dict.fromkeys([*self.currency, *_find_currencies(texts)]))) > 1:
            raise InputError(
                f"The column {texts.name!r} mixes the currencies {listed(currencies)}. Convert it to {currencies[0]}."
            )
        values, alternatives = self._parse_both_ways(texts)
        is_conflicting, is_confirming = np.isnan(values) & ~np.isnan(alternatives), np.isnan(alternatives)
        if is_conflicting.sum() > (is_confirming & ~np.isnan(values)).sum():  # the column has the other separator
            if self.is_assumed:
                raise InputError(
                    f"The column {texts.name!r} has {texts[is_conflicting].iloc[0]!r}, but in training its "
                    f"{THOUSANDS_SEPARATORS[self.decimal]!r} was read as a thousands separator. Write the numbers of "
                    "both tables with a decimal point and no thousands separator, and fit again."
                )
            is_ambiguous = ~is_conflicting & ~is_confirming & (values != alternatives)
            # A separator that training never saw does not have a saved meaning, so these cells have only one reading.
            has_saved_meaning = self.has_thousands_separators | texts.str.contains(self.decimal, regex=False).to_numpy()
            if (is_ambiguous & has_saved_meaning).any():
                raise self._make_ambiguity_error(texts[is_ambiguous & has_saved_meaning])
            is_conflicting |= is_ambiguous
        return np.where(is_conflicting, alternatives, values)

    def _make_ambiguity_error(self, texts: pd.Series) -> InputError:
        return InputError(
            f"In the column {texts.name!r}, {texts.iloc[0]!r} may have a decimal or a thousands separator. The model "
            f"was trained with the decimal separator {self.decimal!r}, which this table contradicts. Write the column "
            f"with the decimal separator {self.decimal!r} and no thousands separator."
        )


def _parse_plain_column(column: pd.Series, decimal: str) -> np.ndarray | None:
    return parse_plain_numbers(column, decimal) if isinstance(column.dtype, pd.StringDtype) else None


def _is_text(column: pd.Series) -> np.ndarray:
    """Return a mask of the cells that are not floats or integers already, as those of a JSON file are."""
    if column.dtype != object:
        return np.ones(len(column), bool)
    return np.array([not isinstance(cell, float | int | np.floating | np.integer) for cell in column.tolist()], bool)


def _find_currencies(texts: pd.Series) -> list[str]:
    """Return the currency symbols of the cells that are amounts."""
    pattern = re.compile(rf"[-−(]?([{CURRENCY_SYMBOLS}])[-\d., ]+\)?|[-\d., ]+([{CURRENCY_SYMBOLS}])")
    amounts = texts[texts.str.contains(f"[{CURRENCY_SYMBOLS}]")].unique()
    return list(dict.fromkeys(match[1] or match[2] for match in map(pattern.fullmatch, amounts) if match))


def _choose_unit_factors(units: np.ndarray, column_name: object) -> dict[str, float]:
    """Return the factors to the most frequent of `units`, which has one item for each filled cell."""
    counts = Counter(units.tolist())
    target_unit = next(unit for unit, _ in counts.most_common() if unit)
    factors = get_conversion_factors(set(counts), target_unit)
    if len(factors.keys() & counts.keys() - {""}) == 1:  # with one unit in use, a bare number is in that unit
        factors.setdefault("", 1.0)
    is_mixed = any(is_known_unit(unit) and unit not in factors for unit in counts)
    if is_mixed or sum(counts[unit] for unit in factors) < _MIN_CONVERTIBLE_FRACTION * len(units):
        others = [unit or "no unit" for unit in counts if unit not in factors]
        raise MixedUnitsError(
            f"The column {column_name!r} has values in {target_unit!r}, and others in {listed(others, 3)} that cannot "
            "be converted to it. Convert the column to one unit, or split it into a column for each unit."
        )
    return factors

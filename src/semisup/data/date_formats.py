"""The date format of a column, which training detects and prediction applies. All functions take strings."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from semisup.base.errors import InputError
from semisup.base.packing import saved

ISO_LAYOUT = "ISO8601"
UNAMBIGUOUS_DATE = r"\d{4}-\d\d-\d\d|[A-Za-z]{3}.*\d{4}"
"""Dates that `format="mixed"` cannot misread."""
# pandas guesses no layout with a two-digit year. Each pattern's groups are its separators.
_SHORT_YEAR_LAYOUTS = {
    r"\d\d?(/)\d\d?(/)\d\d": ["%m{}%d{}%y", "%d{}%m{}%y"],
    r"\d\d(-)\d\d(-)\d\d": ["%m{}%d{}%y", "%d{}%m{}%y", "%y{}%m{}%d"],
    r"\d\d(\.)\d\d(\.)\d\d": ["%d{}%m{}%y"],
    r"\d\d?([-/ .]?)[A-Za-z]{3}([-/ .]?)\d\d": ["%d{}%b{}%y"],
    r"\d\d?([-/ ])[A-Za-z]{3,9}([-/ ])\d\d": ["%d{}%B{}%y"],
    r"[A-Za-z]{3}([-/ ])\d\d?(, |[-/ ])\d\d": ["%b{}%d{}%y"],
    r"[A-Za-z]{3}(-)\d\d": ["%b{}%y"],
    r"\d\d?[A-Za-z]{3}\d{4}": ["%d%b%Y"],
    r"[A-Za-z]{3}([- ])\d{4}": ["%b{}%Y"],
}
_TIME = re.compile(r"(,? |T)\d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?$")
_CENTURY_STARTS = (1950, 1930, 1970, 1910)
_GUESSED_CELL_COUNT = 5


@saved("date-format")
@dataclass
class DateFormat:
    layout: str = ISO_LAYOUT
    century_start: int = _CENTURY_STARTS[0]
    """The earliest year that a two-digit year stands for."""

    @classmethod
    def detect(cls, texts: pd.Series, preferred_prefix: str = "") -> "DateFormat":
        """Return the format that parses most of `texts`. Raise if the order of day and month is undetermined.

        A layout that starts with `preferred_prefix` breaks that tie.
        """
        readings = {layout: _parse_layout(texts, layout) for layout in [ISO_LAYOUT, *guess_layouts(texts)]}

        def score_layout(layout: str) -> tuple[int, bool, int]:
            is_preferred = bool(preferred_prefix) and layout.startswith(preferred_prefix)
            # In 13-01-21, the year is the field that varies less.
            return readings[layout].count(), is_preferred, -readings[layout].dt.year.nunique() * ("%y" in layout)

        best = max(readings, key=score_layout)
        for layout, reading in readings.items():
            if layout != ISO_LAYOUT and score_layout(layout) == score_layout(best):
                check_agreement(texts, readings[best], reading, "Write the dates as year-month-day.")
        if "%y" not in best:
            return cls(best)
        years = readings[best].dt.year.dropna().to_numpy()
        return cls(best, min(_CENTURY_STARTS, key=lambda start: round(np.std((years - start) % 100), 6)))

    def parse(self, texts: pd.Series) -> pd.Series:
        """Return UTC times, with NaT for each cell that is not a date. Other layouts are read if unambiguous."""
        times = self._apply_layout(texts, self.layout)
        remaining = texts[times.isna() & texts.str.contains(r"\d")]
        if remaining.empty:
            return times
        swapped_layout = re.sub(r"^%([dm])(.)%([dm])", r"%\3\2%\1", self.layout)
        if swapped_layout != self.layout:
            swapped = self._apply_layout(texts, swapped_layout)
            if (times.isna() & swapped.notna()).sum() > (times.notna() & swapped.isna()).sum():
                remedy = (
                    f"The model was trained on dates in the layout {self.layout}, which "
                    f"{texts[times.isna() & swapped.notna()].iloc[0]!r} contradicts. Write the dates as year-month-day."
                )
                check_agreement(texts, times, swapped, remedy)
            times = times.fillna(swapped)
        remaining = remaining[times[remaining.index].isna()]
        if (is_unambiguous := remaining.str.contains(UNAMBIGUOUS_DATE)).any():
            times = times.fillna(_parse_layout(remaining[is_unambiguous], "mixed"))
            remaining = remaining[times[remaining.index].isna()]
        if len(remaining):
            other_layout = DateFormat.detect(remaining, preferred_prefix=self.layout[:5]).layout
            times = times.fillna(self._apply_layout(remaining, other_layout))
        return times

    def _apply_layout(self, texts: pd.Series, layout: str) -> pd.Series:
        times = _parse_layout(texts, layout)
        if "%y" in layout:
            times = times.mask(times.dt.year < self.century_start, times + pd.DateOffset(years=100))
            times = times.mask(times.dt.year >= self.century_start + 100, times - pd.DateOffset(years=100))
        return times


def _parse_layout(texts: pd.Series, layout: str) -> pd.Series:
    return pd.to_datetime(texts, format=layout, errors="coerce", utc=True).dt.as_unit("us")


def check_agreement(texts: pd.Series, first: pd.Series, second: pd.Series, remedy: str) -> None:
    differing = texts[first.notna() & second.notna() & (first != second)]
    if len(differing):
        raise InputError(
            f"In the column {texts.name!r}, {differing.iloc[0]!r} may have the day or the month first. {remedy}"
        )


def measure_date_fraction(texts: pd.Series) -> float:
    """Return the fraction of `texts` that some layout parses."""
    if not (layouts := guess_layouts(texts)):
        return 0.0
    is_date = np.any([_parse_layout(texts, layout).notna() for layout in [ISO_LAYOUT, *layouts]], axis=0)
    remaining = texts[~is_date & texts.str.contains(UNAMBIGUOUS_DATE)]
    return float(is_date.sum() + _parse_layout(remaining, "mixed").count()) / len(texts)


def guess_layouts(texts: pd.Series) -> list[str]:
    """Return the `strptime` layouts that fit a few cells from all over `texts`."""
    texts = texts[texts.str.contains(r"\d")]
    layouts = []
    for cell in texts.iloc[:: len(texts) // _GUESSED_CELL_COUNT + 1]:
        layouts += _guess_short_year_layouts(cell) or guess_full_year_layouts(cell)
    # A cell such as 13/01/2021 yields one order, but it may be the exception in its column.
    layouts += [re.sub(r"^%([dm])([-/])%([dm])", r"%\3\2%\1", layout) for layout in layouts]
    return list(dict.fromkeys(layouts))


def guess_full_year_layouts(cell: str) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # pandas warns about a day that has to come first
        layouts = [guess_datetime_format(cell, dayfirst=day_first) for day_first in (False, True)]
    # A date has a year and a month, and nobody writes year-day-month.
    return [
        layout
        for layout in layouts
        if layout and re.search("%[mbB]", layout) and "%Y" in layout and not re.match("%Y.?%d", layout)
    ]


def _guess_short_year_layouts(cell: str) -> list[str]:
    time_layout = ""
    if time := _TIME.search(cell):
        separator, seconds, meridiem = time.groups()
        time_layout = f"{separator}{'%I' if meridiem else '%H'}:%M{':%S' if seconds else ''}"
        time_layout += f"{meridiem[:-2]}%p" if meridiem else ""
        cell = cell[: time.start()]
    return [
        layout.format(*match.groups()) + time_layout
        for pattern, layouts in _SHORT_YEAR_LAYOUTS.items()
        if (match := re.fullmatch(pattern, cell))
        for layout in layouts
    ]

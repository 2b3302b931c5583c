"""How format-1 models parse numbers and dates: they detect the format again in every table. Do not change it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from semisup.base.packing import saved
from semisup.data import cells
from semisup.data.date_formats import ISO_LAYOUT, UNAMBIGUOUS_DATE, check_agreement, guess_full_year_layouts


@saved("format-1-number-format")
@dataclass
class Format1NumberFormat:
    decimal: str

    def parse(self, column: pd.Series) -> np.ndarray:
        return cells.numbers(column, self.decimal)[0]

    def check_magnitude(self, column: pd.Series, is_plausible: Callable[[np.ndarray], np.ndarray]) -> None:
        """Format 1 accepts values of any magnitude."""


@saved("format-1-date-format")
@dataclass
class Format1DateFormat:
    layout: str | None

    def parse(self, texts: pd.Series) -> pd.Series:
        layouts, sample = [self.layout or ISO_LAYOUT, ISO_LAYOUT], cells.sample(texts)
        for cell in sample.iloc[:: len(sample) // 5 + 1]:
            layouts += guess_full_year_layouts(cell)
            if re.fullmatch(r"\d\d?/\d\d?/\d\d", cell):
                layouts += ["%m/%d/%y", "%d/%m/%y"]
        readings = {
            layout: pd.to_datetime(texts, format=layout, errors="coerce", utc=True) for layout in dict.fromkeys(layouts)
        }
        best = max(readings, key=lambda layout: readings[layout].count())
        for layout, reading in readings.items():
            if best != self.layout and layout != ISO_LAYOUT and reading.count() == readings[best].count():
                check_agreement(texts, readings[best], reading, "Write the dates as year-month-day.")
        remaining = texts[readings[best].isna() & texts.str.contains(UNAMBIGUOUS_DATE)]
        if remaining.empty:
            return readings[best]
        times = pd.to_datetime(remaining, format="mixed", errors="coerce", utc=True)
        return readings[best].dt.as_unit("us").fillna(times.dt.as_unit("us"))

"""One column of a raw table to numbers. Missing values come out as NaN."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.utils.extmath import randomized_svd

from semisup.base.errors import InputError, listed, warn
from semisup.base.packing import saved
from semisup.data import cells
from semisup.data.column_statistics import find_sentinels, match_sentinels
from semisup.data.date_formats import DateFormat
from semisup.data.format_1_parsing import Format1DateFormat, Format1NumberFormat
from semisup.data.number_formats import MixedUnitsError, NumberFormat
from semisup.data.rare_values import MIN_ROW_COUNT, HashBuckets
from semisup.data.tfidf import Tfidf

_FEWEST_IDS = 10
_TOPICS = 64
_MIN_HASHED_FRACTION = 0.2
_MAX_MIXED_UNIT_CATEGORIES = 20


@saved("number-column", migrate_format_1=lambda fields: {"number_format": Format1NumberFormat(fields["decimal"])})
@dataclass
class NumberColumn:
    number_format: NumberFormat | Format1NumberFormat = field(default_factory=NumberFormat)
    sentinels: list[float] = field(default_factory=list)
    """Values that mean "missing"."""

    def encode(self, column: pd.Series) -> np.ndarray:
        values = self.number_format.parse(column)
        _check_unread(column, np.isnan(values), "numbers")
        if self.sentinels:
            values = np.where(match_sentinels(values, self.sentinels), np.nan, values)
        return values[:, None]


@saved("date-column", migrate_format_1=lambda fields: {"date_format": Format1DateFormat(fields["layout"])})
@dataclass
class DateColumn:
    date_format: DateFormat | Format1DateFormat

    def encode(self, column: pd.Series) -> np.ndarray:
        """Days since 1970, and the position in the year, week and day as points on circles."""
        if pd.api.types.is_datetime64_any_dtype(column.dtype):
            times = pd.to_datetime(column, utc=True)
        else:
            times = self.date_format.parse(cells.texts(column).reset_index(drop=True))
        _check_unread(column, times.isna().to_numpy(), "dates")
        days = ((times - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)).to_numpy(float)[:, None]
        angles = 2 * np.pi * (days / np.array([365.2425, 7, 1]) % 1)
        return np.hstack([days, np.sin(angles), np.cos(angles)])


@saved("category-column")
@dataclass
class CategoryColumn:
    categories: list[str]
    """The most frequent values. The empty cell is one."""
    buckets: HashBuckets = field(default_factory=HashBuckets)
    """Features for all other values. Without buckets, as in format 1, those set no feature."""
    code_width: int = 0
    """The length to which a number is padded with zeros, if every training code had that length."""

    def encode(self, column: pd.Series) -> np.ndarray:
        indices, names = pd.factorize(cells.category_names(column))
        if self.code_width:  # a spreadsheet or `read_csv` may have removed the leading zeros
            names = names.where(~names.str.isdecimal(), names.str.zfill(self.code_width))
        features = pd.Index(self.categories, dtype="str").get_indexer(names)
        if self.buckets.count:
            is_hashed = (features < 0) & (names != "")
            features[is_hashed] = len(self.categories) + np.array(self.buckets.assign(names[is_hashed]), int)
        return (features[indices, None] == np.arange(len(self.categories) + self.buckets.count)).astype(np.float32)


@saved("text-column")
@dataclass
class TextColumn:
    tfidf: Tfidf
    topics: np.ndarray
    """(words, topics): latent semantic analysis, which needs no download."""

    def encode(self, column: pd.Series) -> np.ndarray:
        return self.tfidf.weights(cells.texts(column).tolist()) @ self.topics


Column = NumberColumn | DateColumn | CategoryColumn | TextColumn


def fit_column(
    column: pd.Series, learn: np.ndarray, decimal: str = ".", get_row_ids: Callable[[], np.ndarray] | None = None
) -> Column:
    """All cells determine the column's type and format, but only those at `learn` supply words and categories.

    Rarity is judged on all rows, so that a labels-only model keeps its features. `get_row_ids` returns an id for each
    row, which is equal for duplicated rows.
    """
    get_row_ids = get_row_ids or (lambda: np.arange(len(column)))
    if (number_format := _detect_number_format(column, decimal)) is not None:
        return NumberColumn(number_format, find_sentinels(number_format.parse(column)[learn]))
    if cells.sample(column).empty:
        return CategoryColumn([])
    if pd.api.types.is_datetime64_any_dtype(column.dtype):
        return DateColumn(DateFormat())
    texts = cells.texts(column)
    if cells.are_dates(column):
        return DateColumn(DateFormat.detect(texts))
    if cells.are_free_text(column) and (texts.iloc[learn] != "").any():
        return _fit_text_column(texts, learn, get_row_ids())
    return _fit_category_column(texts, learn, get_row_ids())


def _detect_number_format(column: pd.Series, decimal: str) -> NumberFormat | None:
    """Return None if `column` does not hold numbers."""
    if cells.hold_numbers(column) or pd.api.types.is_numeric_dtype(column.dtype):
        return None if cells.are_codes(column) else NumberFormat.detect(column, decimal)
    if not cells.are_quantities(column):
        return None
    try:
        return NumberFormat.detect(column, decimal, has_units=True)
    except MixedUnitsError:
        if cells.filled(column).nunique() > min(_MAX_MIXED_UNIT_CATEGORIES, len(column) / 2):
            raise
        return None  # a few repeated values, such as 5 mg and 10 ml, are categories


def _fit_text_column(column: pd.Series, learn: np.ndarray, row_ids: np.ndarray) -> TextColumn:
    texts, corpus = (
        column.iloc[rows[np.unique(row_ids[rows], return_index=True)[1]]].tolist()
        for rows in (learn, np.arange(len(column)))
    )
    tfidf = Tfidf.fit(texts, is_deduplicated=True, corpus=corpus)
    weights = tfidf.weights(texts[:: len(texts) // 20_000 + 1])
    # With as many topics as rows, the topics would span each row's words.
    topic_count = min(_TOPICS, weights.shape[1], max(2, weights.shape[0] // MIN_ROW_COUNT), weights.shape[0])
    _, _, topics = randomized_svd(weights, topic_count, n_iter=3, random_state=0)
    return TextColumn(tfidf, np.ascontiguousarray(topics.T))


def _fit_category_column(texts: pd.Series, learn: np.ndarray, row_ids: np.ndarray) -> CategoryColumn:
    names = (all_names := cells.category_names(texts)).iloc[learn]
    row_counts = pd.Series(row_ids).groupby(all_names.array).nunique().sort_values(ascending=False, kind="stable")
    row_counts = row_counts[row_counts.index.isin(names)]
    is_frequent = (row_counts >= MIN_ROW_COUNT) | (row_counts.index == "")
    categories = sorted(row_counts.index[is_frequent][: cells.MOST_CATEGORIES])
    rare_counts = names[names.isin(row_counts.index[~is_frequent])].value_counts()
    if texts.nunique() > max(len(texts) / 2, _FEWEST_IDS):  # names that hardly repeat, such as ids, teach nothing
        rare_counts = rare_counts[:0]
    buckets = HashBuckets()
    if rare_counts.sum() >= _MIN_HASHED_FRACTION * len(names):
        buckets = HashBuckets.fit(rare_counts.index.tolist(), cells.MOST_CATEGORIES - len(categories))
    codes = cells.sample(texts)
    is_padded = len(codes) and codes.str.isdecimal().all() and codes.str.startswith("0").any()
    widths = cells.filled(texts).str.len().unique() if is_padded else []
    return CategoryColumn(categories, buckets, int(widths[0]) if len(widths) == 1 else 0)


def _check_unread(column: pd.Series, unread: np.ndarray, kind: str) -> None:
    strays = cells.filled(column[unread]) if unread.any() else ()
    if len(strays) == 0:
        return
    problem = f"The column {column.name!r} holds {kind}, but also {listed(pd.unique(strays), 3)}"
    if len(strays) > (~unread).sum():
        raise InputError(f"{problem}. Correct those cells or leave them empty.")
    warn(f"{problem}. Those {len(strays):,} cells count as gaps.")

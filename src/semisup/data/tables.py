"""Raw tables to scaled features."""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse
import torch

from semisup.base.clock import Clock
from semisup.base.disk import GrowingTensor, is_large
from semisup.base.errors import InputError
from semisup.base.packing import saved
from semisup.base.placement import Placement
from semisup.data.cells import decimal_mark
from semisup.data.column_statistics import coarsen_statistics, reveals_rows, suppress_outliers
from semisup.data.columns import CategoryColumn, Column, NumberColumn, TextColumn, fit_column
from semisup.data.format_1_parsing import Format1NumberFormat
from semisup.data.inputs import Table
from semisup.data.rare_values import compute_row_ids
from semisup.data.rows import Rows

# Standard scores are cut off here, so that one wild value cannot swamp a row.
LARGEST_SCORE = 10.0
_FEWEST_IN_ONE_UNIT = 6
WIDE = 100
"""From about this many features, rows are word counts or embeddings, not columns that each mean something."""
_VALUES_PER_CHUNK = 2**24
# Sparse rows have no saved format for each column.
_ANY_NUMBERS = NumberColumn(Format1NumberFormat("."))


@saved("scaled-column")
@dataclass
class ScaledColumn:
    column: Column
    center: list[float]
    scale: list[float]
    flags_gaps: bool
    """Whether training met gaps here, which then get a feature of their own."""

    @classmethod
    def fit(cls, column: Column, known: np.ndarray, get_row_ids: Callable[[], np.ndarray]) -> "ScaledColumn":
        """`known` are the encoded values to learn from. `get_row_ids` returns their ids, equal for duplicated rows."""
        complete = np.isfinite(known).all(axis=1)
        center, scale = np.zeros(known.shape[1]), np.ones(known.shape[1])
        if complete.any() and not isinstance(column, CategoryColumn):
            values = known[complete]
            inliers = suppress_outliers(values[:, 0])[:, None] if isinstance(column, NumberColumn) else values
            center, scale = inliers.mean(axis=0), inliers.std(axis=0)
            if isinstance(column, TextColumn):  # minor topics stay minor
                scale[:] = scale.max()
            elif reveals_rows(values[:, 0], lambda: get_row_ids()[complete]):
                center, scale = coarsen_statistics(center, scale)
            scale[scale <= 1e-12 * np.abs(center)] = 1.0
        return cls(column, center.tolist(), scale.tolist(), not complete.all())

    def encode(self, cells: pd.Series) -> np.ndarray:
        values = self.column.encode(cells)
        if isinstance(self.column, NumberColumn) and 2 * self._is_in_range(values).sum() < np.isfinite(values).sum():
            self.column.number_format.check_magnitude(cells, self._is_in_range)
        return self.scaled(values)

    def _is_in_range(self, values: np.ndarray) -> np.ndarray:
        return np.abs(values - self.center[0]) <= LARGEST_SCORE * self.scale[0]

    def scaled(self, values: np.ndarray) -> np.ndarray:
        gaps = ~np.isfinite(values).all(axis=1)
        scores = ((values - self.center) / self.scale).clip(-LARGEST_SCORE, LARGEST_SCORE).astype(np.float32)
        scores[gaps] = 0
        return np.hstack([scores, gaps[:, None]]) if self.flags_gaps else scores


@saved("table")
@dataclass
class TableFeatures:
    columns: list[ScaledColumn]

    def prepare(self, inputs: Table, placement: Placement, clock: Clock) -> Rows:
        frame = inputs.values if isinstance(inputs.values, pd.DataFrame) else pd.DataFrame(inputs.values.toarray())
        widths, values = [len(own.center) + own.flags_gaps for own in self.columns], GrowingTensor(len(frame))
        chunks = range(0, len(frame), size := _VALUES_PER_CHUNK // sum(widths) + 1)
        blocks = []
        for piece in clock.track("reading the columns", [1] * len(chunks) * len(widths)):
            start, position = chunks[piece // len(widths)], piece % len(widths)
            blocks.append(self.columns[position].encode(frame.iloc[start : start + size, position]))
            if len(blocks) == len(widths):
                values.append(_joined(blocks))
                blocks = []
        return self.rows(values.finish())

    def rows(self, values: torch.Tensor) -> Rows:
        widths = torch.tensor([len(own.center) + own.flags_gaps for own in self.columns])
        return Rows(values, "columns", groups=torch.repeat_interleave(widths))


@saved("sparse-table")
@dataclass
class SparseFeatures:
    """Rows stay sparse, and are scaled together to a typical length of 1."""

    scale: float

    def prepare(self, inputs: Table, placement: Placement, clock: Clock) -> Rows:
        return Rows(_finite(inputs) * np.float32(1 / self.scale), "sparse")


def as_counts(table: Table) -> Table:
    """A wide table of mostly zeros, such as word counts, as sparse rows. Any other table stays as it is."""
    frame = table.values
    if not isinstance(frame, pd.DataFrame) or frame.shape[1] < WIDE:
        return table
    try:
        sample = frame.iloc[:: len(frame) // 200 + 1].to_numpy(np.float32)
    except (TypeError, ValueError):
        return table
    # A column such as an age would swamp the rest, unless each is scaled by itself.
    squares = np.square(sample).sum(0)
    alike = squares.max() < 0.2 * squares.sum()
    return Table(_finite(table)) if alike and sample.min() >= 0 and np.mean(sample > 0) < 0.4 else table


def fit_table(table: Table, learn: np.ndarray, clock: Clock) -> tuple[TableFeatures | SparseFeatures, Rows]:
    """Learn the scaling from the rows at `learn`, which may repeat, and prepare all rows."""
    frame = table.values
    if not isinstance(frame, pd.DataFrame):
        mean_square = np.square(_finite(table)[learn].data, dtype=np.float64).sum() / len(learn)
        features = SparseFeatures(float(np.sqrt(mean_square)) or 1.0)
        return features, features.prepare(table, Placement(), clock)
    decimal, distinct = decimal_mark(frame), np.unique(learn)
    get_row_ids = functools.cache(lambda: compute_row_ids(frame))
    columns, numbers, size = [], [], 0
    blocks: list[np.ndarray] = []
    for position in clock.track("reading the columns", [1] * frame.shape[1]):
        column = fit_column(cells := frame.iloc[:, position], distinct, decimal, get_row_ids)
        block = column.encode(cells)
        columns.append(ScaledColumn.fit(column, known := block[learn], lambda: get_row_ids()[learn]))
        blocks.append(block)
        if is_large(size := size + block.nbytes):  # a large table is read again, in chunks of rows
            blocks.clear()
        if isinstance(column, NumberColumn) and len(known := known[np.isfinite(known)]):
            numbers.append((columns[-1], known.min(), known.max(), known.var()))
    if not size:
        raise InputError("No column can be learnt from: each is empty or holds names that never repeat.")
    _share_scale(numbers)
    table_features = TableFeatures(columns)
    if is_large(size):
        return table_features, table_features.prepare(table, Placement(), clock)
    return table_features, table_features.rows(_joined([column.scaled(blocks.pop(0)) for column in columns]))


def _share_scale(numbers: list[tuple[ScaledColumn, float, float, float]]) -> None:
    """Give one scale to columns in the same unit, such as pixels or ratings, from their ranges and variances.

    Standardised one by one, those that hardly vary would count as much as the rest.
    """
    for (low, high), count in Counter((low, high) for _, low, high, _ in numbers if low < high).most_common(1):
        if count >= max(_FEWEST_IN_ONE_UNIT, 0.4 * len(numbers)):
            alike = [(column, variance) for column, least, most, variance in numbers if low <= least and most <= high]
            scale = float(np.mean([variance for _, variance in alike])) ** 0.5
            for column, _ in alike:
                column.scale = [scale]


def _joined(blocks: list[np.ndarray]) -> torch.Tensor:
    return torch.from_numpy(np.vstack([block.T for block in blocks])).T.contiguous()


def _finite(table: Table) -> scipy.sparse.csr_array:
    values = table.values
    if isinstance(values, pd.DataFrame):
        if not all(dtype.kind in "biuf" for dtype in set(values.dtypes)):
            values = pd.DataFrame(np.hstack([_ANY_NUMBERS.encode(column) for _, column in values.items()]))
        dense = values.to_numpy(np.float32, na_value=np.nan)
        filled = np.flatnonzero(dense != 0)  # several times as fast as SciPy's own conversion
        ends = np.divmod(filled, dense.shape[1])
        values = scipy.sparse.coo_array((dense[ends], ends), dense.shape)
    values = scipy.sparse.csr_array(values, dtype=np.float32, copy=True)
    values.data[~np.isfinite(values.data)] = 0
    return values

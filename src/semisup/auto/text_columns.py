"""Tables whose free-text columns go through a sentence encoder."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from semisup.base.clock import Clock
from semisup.base.packing import saved
from semisup.base.placement import Placement
from semisup.data import cells
from semisup.data.inputs import Table, Texts
from semisup.data.rows import Preparation, Rows, evenly
from semisup.data.tables import fit_table
from semisup.graphs.space import Space
from semisup.learners.aggregation import RowGroups
from semisup.networks.pretrained.frozen import FrozenFeatures

_DIMENSIONS = 128
_MAX_GROUPED_ROWS, _MAX_GROUPS = 10_000, 2000
_TEXT_TO_COLUMNS_VARIANCE = 3.0


def free_text_columns(table: Table) -> list[int]:
    if not isinstance(table.values, pd.DataFrame):
        return []
    columns = enumerate(column for _, column in table.values.items())
    return [i for i, c in columns if not cells.are_numbers(c) and cells.are_free_text(c) and not cells.are_dates(c)]


@saved("table-with-text")
@dataclass
class TableWithText:
    positions: list[int]
    others: Preparation
    encoder: FrozenFeatures
    space: Space
    scale: float

    @classmethod
    def fit(
        cls, table: Table, learn: np.ndarray, encoder: FrozenFeatures, placement: Placement, clock: Clock
    ) -> tuple["TableWithText", Rows]:
        positions, index = free_text_columns(table), torch.from_numpy(learn)
        rest, texts = _split(table, positions)
        others, columns = fit_table(rest, learn, clock)
        embeddings = encoder.prepare_cached(texts, placement, clock)
        space = Space.fit(embeddings, index, _DIMENSIONS, unit_length=True)
        sample = evenly(index.unique(), _MAX_GROUPED_ROWS)
        space = RowGroups.fit(space(embeddings, sample), _MAX_GROUPS).refit_space(space, embeddings, sample)
        scale = float(_TEXT_TO_COLUMNS_VARIANCE * columns[index].var(0, correction=0).sum().clamp(min=1)) ** 0.5
        fitted = cls(positions, others, encoder, space, scale)
        return fitted, fitted._joined(columns, embeddings)

    def prepare(self, inputs: Table, placement: Placement, clock: Clock) -> Rows:
        rest, texts = _split(inputs, self.positions)
        return self._joined(self.others.prepare(rest, placement, clock), self.encoder.prepare(texts, placement, clock))

    def _joined(self, columns: Rows, embeddings: Rows) -> Rows:
        assert columns.groups is not None
        text = self.scale * self.space(embeddings, torch.arange(len(embeddings)))
        groups = torch.cat([columns.groups, columns.groups.max() + 1 + torch.arange(text.shape[1])])
        return Rows(torch.cat([columns.values, text], 1), "columns", groups)


def _split(table: Table, positions: list[int]) -> tuple[Table, Texts]:
    """The table with its text columns zeroed, and those joined into one text a row."""
    rest = table.values.copy()
    for position in positions:
        rest.isetitem(position, 0.0)
    return Table(rest), Texts(cells.joined_texts([table.values.iloc[:, position] for position in positions]))

"""Files that name nodes: lists of edges or pairs, and the labels of held-out nodes."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse

from semisup.base.errors import InputError, listed
from semisup.data import cells
from semisup.data.edge_lists import ENDPOINT_COLUMNS, drop_empty_rows, read_edge_list
from semisup.data.edges import first_bad_weight, undirected
from semisup.data.headers import find_column
from semisup.data.sources import Layout, Source, label_texts
from semisup.data.table_files import read_table


class NodeNames:
    """A node is named as its row is in the predictions: by its id, its path or, in an `.npz`, its number."""

    def __init__(self, source: Source, layout: Layout) -> None:
        if layout.linked and source.names is None and isinstance(source.X, pd.DataFrame):
            raise InputError("--edges names nodes by their ids. Say which column of DATA holds those with --id.")
        self.layout, self.column = layout, str(source.row_names.name)
        self.names = pd.Index(label_texts(source.row_names))
        if (self.names == "").any():
            raise InputError(f"Row {(self.names == '').argmax() + 1} of DATA has no id. Give every node one.")
        if self.names.has_duplicates:
            repeated = self.names[self.names.duplicated()].unique()
            raise InputError(f"Several rows of DATA have the same id: {listed(repeated, 5)}. Give each node its own.")

    def edges(self, path: Path) -> scipy.sparse.csr_array:
        table = self._read_edge_list(path)
        if table.empty:
            raise InputError(f"{path} has no rows that can be read.")
        weights = np.ones(len(table))
        if "weight" in table:
            weights = cells.numbers(table["weight"], cells.decimal_mark(table[["weight"]]))[0]
            if (bad := first_bad_weight(weights)) is not None:
                weight = cells.texts(table["weight"]).iloc[bad]
                raise InputError(
                    f"{_describe_row(table['weight'], bad, path)} has the weight {weight!r}. "
                    "Weights must be numbers from 0."
                )
        sources, targets = (self._positions(table[name], path) for name in ENDPOINT_COLUMNS)
        return undirected(sources, targets, weights, len(self.names))

    def pairs(self, path: Path) -> np.ndarray:
        """Return the (n, 2) row indices that a pair file names."""
        table = self._read_edge_list(path, allows_weights=False)
        return np.stack([self._positions(table[name], path) for name in ENDPOINT_COLUMNS], 1)

    def labeled_nodes(self, path: Path) -> tuple[np.ndarray, pd.Series]:
        """The positions and labels in a file for `--validation` or `--test`."""
        table = drop_empty_rows(read_table(path, [self.layout.label], self.layout.encoding))
        hint = f"With --edges, {path} lists nodes of DATA, by {self.column!r}, with their labels."
        names, labels = (table.iloc[:, find_column(list(table), n, hint)] for n in (self.column, self.layout.label))
        return self._positions(names, path), self.layout.labels_in(labels, table)

    def _read_edge_list(self, path: Path, allows_weights: bool = True) -> pd.DataFrame:
        def find_nodes(names: list[str]) -> np.ndarray:
            return self._found(pd.Series(names, dtype="str"), path) >= 0

        return read_edge_list(path, self.layout.encoding, find_nodes, allows_weights)

    def _found(self, names: pd.Series, path: Path) -> np.ndarray:
        """Positions, or -1. An image may also be named from the folder of the file that names it."""
        spelt = label_texts(names)
        found = self.names.get_indexer(spelt)
        if self.column == "path" and (found < 0).any():
            known = {os.path.realpath(name): row for row, name in enumerate(self.names)}
            for base in (Path(), path.parent, Path(os.path.commonpath(list(known)))):
                found[found < 0] = [known.get(os.path.realpath(base / name), -1) for name in spelt[found < 0]]
        return found

    def _positions(self, names: pd.Series, path: Path) -> np.ndarray:
        slots, distinct = pd.factorize(names, use_na_sentinel=False)
        spelt = label_texts(pd.Series(distinct))
        positions = self._found(spelt, path)[slots]
        if (missing := positions < 0).any():
            first = int(missing.argmax())
            raise InputError(
                f"{_describe_row(names, first, path)} names the node {spelt[slots[first]]!r}, which is not in DATA "
                f"({missing.sum():,} of its rows name such a node). DATA's nodes are {listed(self.names, 3)}. "
                "Correct the name, or add the node to DATA with an empty label."
            )
        return positions


def _describe_row(column: pd.Series, index: int, path: Path) -> str:
    location = "under the header of" if column.attrs.get("has_header", True) else "of"
    return f"Row {column.index[index] + 1:,} {location} {path}"

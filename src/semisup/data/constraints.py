"""Pairs of rows that belong together or apart, and seeds, checked against each other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from semisup.base.errors import InputError
from semisup.data.edges import read_pairs

_LONGEST_CHAIN_SHOWN = 12


class ContradictionError(InputError):
    """`chain` leads from one row to another that must stay apart from it. None in it stands for a shared label."""

    def __init__(self, chain: list[int | None], by_labels: bool) -> None:
        self.chain, self.by_labels = chain, by_labels
        super().__init__(self.worded(int))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.chain, self.by_labels)

    def worded(self, name: Callable[[int], object]) -> str:
        links = ["the same label" if row is None else repr(name(row)) for row in self.chain]
        pair = f"({links[0]}, {links[-1]})"
        if len(links) == 1:
            return f"The cannot-link pair {pair} parts a row from itself. Remove it."
        if len(links) > _LONGEST_CHAIN_SHOWN:
            links[_LONGEST_CHAIN_SHOWN - 2 : -1] = ["..."]
        apart = f"The rows {pair} have different labels" if self.by_labels else f"{pair} is a cannot-link pair"
        return f"{apart}, but must-link pairs or labels join them: {' – '.join(links)}. Remove one of these."


@dataclass(eq=False)
class Constraints:
    must: np.ndarray
    cannot: np.ndarray
    """(pairs, 2) rows, as given."""
    groups: np.ndarray
    """For each row, a number that it shares with those that must-links and seeds join it to."""
    apart: np.ndarray
    """(pairs, 2) groups."""
    pinned: np.ndarray
    """For each group, the cluster that its seeds name, or -1."""

    @classmethod
    def read(cls, must_link: Any, cannot_link: Any, seeds: np.ndarray) -> "Constraints":
        rows, seeded = len(seeds), np.flatnonzero(seeds >= 0)
        must, cannot = (
            read_pairs([] if pairs is None else pairs, rows, name)
            for name, pairs in (("must_link", must_link), ("cannot_link", cannot_link))
        )
        # Each label is one more node, so that its seeds need no link to each other.
        nodes, links = rows + seeds.max(initial=-1) + 1, np.vstack([must, np.c_[seeded, rows + seeds[seeded]]])
        joined = scipy.sparse.csr_array((np.ones(len(links), bool), tuple(links.T.astype(np.int32))), (nodes, nodes))
        count, groups = connected_components(joined, directed=False)
        for first, second in cannot[groups[cannot[:, 0]] == groups[cannot[:, 1]]][:1]:
            raise ContradictionError(_chain(joined, first, second, rows), by_labels=False)
        pinned = np.full(count, -1)
        pinned[groups[rows:]] = np.arange(nodes - rows)
        for label in np.flatnonzero(pinned[groups[rows:]] != np.arange(nodes - rows))[:1].tolist():
            chain = _chain(joined, rows + label, rows + pinned[groups[rows + label]], rows)
            raise ContradictionError(chain[1:-1], by_labels=True)
        apart = np.unique(np.sort(groups[cannot], axis=1), axis=0)
        return cls(must, cannot, groups[:rows].astype(np.int64), apart.astype(np.int64), pinned)

    def __len__(self) -> int:
        return len(self.must) + len(self.cannot)

    def broken(self, clusters: np.ndarray) -> int:
        """How many of the pairs these clusters break."""
        parted, joined = (clusters[pairs[:, 0]] != clusters[pairs[:, 1]] for pairs in (self.must, self.cannot))
        return int(parted.sum() + (~joined).sum())


def _chain(joined: scipy.sparse.csr_array, start: int, end: int, rows: int) -> list[int | None]:
    _, before = breadth_first_order(joined, end, directed=False)
    chain = [start]
    while chain[-1] != end:
        chain.append(before[chain[-1]])
    return [int(node) if node < rows else None for node in chain]

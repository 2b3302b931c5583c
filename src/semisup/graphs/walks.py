"""Random walks, many at a time."""

import math
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

_TRIES_AT_ONCE = 1000


class Walker:
    def __init__(self, adjacency: csr_array) -> None:
        self.adjacency = adjacency.sorted_indices()
        self.sizes, self.degrees = np.diff(adjacency.indptr), adjacency.sum(axis=1, dtype=np.float64)
        self.linked = np.flatnonzero(self.sizes)
        """The nodes that have an edge. Only they can be walked from."""
        self._weighted = bool((adjacency.data != adjacency.data[:1]).any())

    def step(self, nodes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A neighbour of each node, drawn by the edges' weights."""
        starts, chance = self.adjacency.indptr[nodes], rng.random(len(nodes))
        entries = starts + (chance * self.sizes[nodes]).astype(np.int64)
        if self._weighted:
            entries = np.searchsorted(self._running, self._running[starts] + chance, side="right") - 1
            entries = np.minimum(entries, starts + self.sizes[nodes] - 1)
        return self.adjacency.indices[entries]

    def biased_step(
        self, before: np.ndarray, nodes: np.ndarray, p: float, q: float, rng: np.random.Generator
    ) -> np.ndarray:
        """The weights are multiplied by 1/p for going back, 1 for a neighbour of `before`, and 1/q for the rest.

        It draws and rejects, since a table for each edge would grow with the square of a hub's degree.
        """
        chosen, waiting = np.empty_like(nodes), np.arange(len(nodes))
        while len(waiting):
            trying = waiting.repeat(-(-_TRIES_AT_ONCE // len(waiting)))  # so that a few stragglers end soon
            drawn, last = self.step(nodes[trying], rng), before[trying]
            bar = rng.random(len(trying)) * max(1 / p, 1, 1 / q)
            taken = bar < np.where(drawn == last, 1 / p, min(1, 1 / q))
            unsure = np.flatnonzero(~taken & (drawn != last) & (bar < max(1, 1 / q)))
            taken[unsure] = self._are_linked(last[unsure], drawn[unsure]) == (q > 1)
            chosen[trying[taken]] = drawn[taken]
            waiting = waiting[~taken.reshape(len(waiting), -1).any(1)]
        return chosen

    def walks(
        self, starts: np.ndarray, length: int, rng: np.random.Generator, p: float = 1.0, q: float = 1.0
    ) -> np.ndarray:
        """(len(starts), length) nodes."""
        path = [starts, self.step(starts, rng)]
        while len(path) < length:
            path.append(self.step(path[-1], rng) if p == q == 1 else self.biased_step(path[-2], path[-1], p, q, rng))
        return np.stack(path, 1)

    def by_degree(self, shape: tuple[int, ...], power: float, rng: np.random.Generator) -> np.ndarray:
        weights = self.degrees[self.linked] ** power
        counts = rng.multinomial(math.prod(shape), weights / weights.sum())  # quicker than a search for each draw
        return self.linked[rng.permutation(np.arange(len(counts)).repeat(counts))].reshape(shape)

    def _are_linked(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        keys = first.astype(np.int64) * len(self.sizes) + second
        return self._keys.take(np.searchsorted(self._keys, keys), mode="clip") == keys

    @cached_property
    def _keys(self) -> np.ndarray:
        return np.arange(len(self.sizes)).repeat(self.sizes) * len(self.sizes) + self.adjacency.indices

    @cached_property
    def _running(self) -> np.ndarray:
        """The sum of the shares before each entry. A node's own add up to 1."""
        return np.concatenate([[0], np.cumsum(self.adjacency.data / self.degrees.repeat(self.sizes))])

"""Decision trees as arrays of nodes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows
from semisup.networks.predictor import Predictor

_DOUBT = 0.1
_MIN_RELATIVE_PROBABILITY = 0.04
"""Smaller probabilities, relative to the largest in the leaf, are dropped to keep the leaves sparse."""


class _Tree(NamedTuple):
    children_left: np.ndarray
    children_right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    leaf_values: scipy.sparse.csr_array

    @classmethod
    def convert(cls, tree: Any, soft_labels: tuple[np.ndarray, np.ndarray] | None) -> Self:
        if soft_labels is None:
            dense = tree.value[:, 0].astype(np.float32)
            dense[tree.children_left >= 0] = 0
        else:
            leaves = tree.apply(soft_labels[0])
            membership = np.ones(len(leaves), np.float32), leaves, np.arange(len(leaves) + 1)
            dense = scipy.sparse.csc_array(membership, (tree.node_count, len(leaves))) @ soft_labels[1]
            dense *= dense >= _MIN_RELATIVE_PROBABILITY * dense.max(1, keepdims=True)
            dense /= dense.sum(1, keepdims=True).clip(min=1e-30)
        values = scipy.sparse.csr_array(dense)
        # scikit-learn's arrays are views that keep the whole tree alive.
        return cls(*(getattr(tree, name).copy() for name in cls._fields[:-1]), values)  # type: ignore[call-arg]


def _migrate_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"is_distilled": False}


@saved("forest", _migrate_format_1)
@dataclass
class ForestPredictor(Predictor):
    roots: Tensor
    children: Tensor
    """(nodes, 2): where a value up to, and over, the threshold leads. A leaf leads to itself."""
    features: Tensor
    thresholds: Tensor
    share_starts: Tensor
    share_classes: Tensor
    shares: Tensor
    """The leaves' class shares, as a sparse (nodes, classes) matrix."""
    classes: int
    is_distilled: bool = False
    """Whether each leaf averages another forest's outputs over several points, instead of storing a row's label."""

    @property
    def retained_data(self) -> str | None:
        return None if self.is_distilled else "decision trees whose leaves enclose single labelled rows"

    @classmethod
    def of(cls, trees: Iterable[Any], soft_labels: tuple[np.ndarray, np.ndarray] | None = None) -> Self:
        """From scikit-learn's fitted trees. With `soft_labels`, (rows, probabilities), leaves hold their means."""
        nodes = [_Tree.convert(tree.tree_, soft_labels) for tree in trees]
        roots = np.cumsum([0, *(len(tree.feature) for tree in nodes)])[:-1]
        leaf = np.concatenate([tree.children_left < 0 for tree in nodes])
        children = np.vstack(
            [root + np.c_[t.children_left, t.children_right] for root, t in zip(roots, nodes, strict=True)]
        )
        children[leaf] = np.flatnonzero(leaf)[:, None]
        exact = np.concatenate([tree.threshold for tree in nodes])
        thresholds = exact.astype(np.float32)  # rounded down, so that float32 values fall on the same side
        thresholds = np.where(thresholds > exact, np.nextafter(thresholds, np.float32(-np.inf)), thresholds)
        shares = scipy.sparse.vstack([tree.leaf_values for tree in nodes], "csr")
        features = np.concatenate([tree.feature for tree in nodes]).clip(min=0)
        return cls(
            roots=torch.tensor(roots).int(),
            children=torch.tensor(children).int(),
            features=torch.tensor(features).int(),
            thresholds=torch.tensor(thresholds),
            share_starts=torch.tensor(shares.indptr).int(),
            share_classes=torch.tensor(shares.indices).int(),
            shares=torch.tensor(shares.data).float(),
            classes=shares.shape[1],
        )

    def batch_rows(self, rows: Rows) -> int:
        return min(1024, 2**22 // rows.width + 1)

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        # A class with no vote is unlikely, not impossible.
        return (self.mean_leaf(rows, index) + _DOUBT / self.classes).log()

    def leaf_shares(self) -> scipy.sparse.csr_array:
        parts = self.shares.numpy(), self.share_classes.numpy(), self.share_starts.numpy()
        return scipy.sparse.csr_array(parts, (len(self.features), self.classes))

    def mean_leaf(self, rows: Rows, index: Tensor) -> Tensor:
        values, children = rows[index].flatten().cpu(), self.children.flatten()
        leaves = self.roots.repeat(len(index))
        walking, nodes = torch.arange(len(leaves)), leaves.clone()
        offsets = (walking // len(self.roots) * rows.width).int()
        while len(nodes):
            for _ in range(4):  # dropping finished walks costs more than a step, so it is done now and then
                before = nodes
                seen = values.index_select(0, offsets + self.features.index_select(0, nodes))
                nodes = children.index_select(0, 2 * nodes + (seen > self.thresholds.index_select(0, nodes)))
            leaves[walking] = nodes
            moving = (nodes != before).nonzero()[:, 0]
            walking, nodes, offsets = (part.index_select(0, moving) for part in (walking, nodes, offsets))
        starts = np.arange(len(index) + 1) * len(self.roots)
        votes = scipy.sparse.csr_array(
            (np.ones(len(leaves), np.float32), leaves.numpy(), starts), (len(index), len(self.features))
        )
        return torch.from_numpy((votes @ self.leaf_shares()).toarray()) / len(self.roots)


@saved("number-forest", _migrate_format_1)
@dataclass
class NumberForest(ForestPredictor):
    """Its one column of `shares` holds the leaves' numbers."""

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.mean_leaf(rows, index)

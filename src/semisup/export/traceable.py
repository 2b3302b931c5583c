"""Predictors in a form that PyTorch can trace: tensors only, and no loop that depends on the batch."""

import dataclasses
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.errors import InputError
from semisup.data.rows import Rows
from semisup.graphs.neighbors import Search
from semisup.learners.forest import ForestPredictor, NumberForest
from semisup.learners.nearest_mean import NearestMean, WithSurroundings
from semisup.learners.neighbors import NeighborPredictor
from semisup.learners.on_graphs import GraphPredictor
from semisup.learners.scikit import ScikitPredictor
from semisup.networks.predictor import Predictor

_UNTRACEABLE = {
    GraphPredictor: "it needs a graph",
    ScikitPredictor: "it holds a scikit-learn model of your own",
    NearestMean: "it searches a tree of its training rows",
    WithSurroundings: "it searches a k-d tree for the density around each row",
}


class Traced(Rows):
    """One batch of any size, which every index stands for."""

    def __getitem__(self, index: Tensor) -> Tensor:
        return self.values

    def matrix(self, index: Tensor) -> Any:
        return self.values.flatten(1)


def traceable(part: Any) -> Any:
    """`part`, changed in place, with a stand-in for each predictor in it that needs one."""
    if isinstance(part, list):
        return [traceable(item) for item in part]
    if not (isinstance(part, Predictor) and dataclasses.is_dataclass(part)):
        return part
    for kind, reason in _UNTRACEABLE.items():
        if isinstance(part, kind):
            raise InputError(f"This model cannot be exported, since {reason}. Use semisup.load to predict.")
    fields = {field.name: traceable(getattr(part, field.name)) for field in dataclasses.fields(part) if field.init}
    if type(part) in _STAND_INS:
        return _STAND_INS[type(part)](**fields)
    vars(part).update(fields)
    return part


class _WholeSearch(Search):
    def __call__(self, queries: Tensor, clock: Any = None) -> tuple[Tensor, Tensor]:
        ranks = self.points.square().sum(1) - 2 * queries @ self.points.T
        found = ranks.topk(self.count, largest=False).indices
        distances = (F.embedding(found, self.points) - queries[:, None]).square().sum(-1)
        distances, order = distances.topk(self.count, largest=False)
        return distances, found.gather(1, order)


class _Neighbors(NeighborPredictor):
    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        vars(self)["search"] = _WholeSearch(self.points, self.count)


class _Forest(ForestPredictor):
    """Every walk takes as many steps as the deepest tree has."""

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        self.leaves = torch.from_numpy(self.leaf_shares().toarray())
        self.depth, nodes = 0, self.roots
        while len(nodes := nodes[self.children[nodes, 0] != nodes]):
            self.depth, nodes = self.depth + 1, self.children[nodes].flatten()
        self.roots, self.features, self.children = (
            self.roots.long(),
            self.features.long(),
            self.children.long().flatten(),
        )

    def mean_leaf(self, rows: Rows, index: Tensor) -> Tensor:
        values = rows[index].flatten(1)
        nodes = self.roots.expand(values.shape[0], -1)
        for _ in range(self.depth):
            nodes = self.children[2 * nodes + (values.gather(1, self.features[nodes]) > self.thresholds[nodes]).long()]
        return F.embedding(nodes, self.leaves).mean(1)


class _NumberForest(_Forest, NumberForest):
    pass


_STAND_INS: dict[type, Any] = {NeighborPredictor: _Neighbors, ForestPredictor: _Forest, NumberForest: _NumberForest}

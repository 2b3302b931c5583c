import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.row_optimizer import Table
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.methods.graph.skip_gram import SkipGram, SkipGramStage, pair_loss
from semisup.networks.predictor import Predictor

_EDGES_PER_GROUP = 16


@documented
@dataclass(kw_only=True)
class LINE(SkipGram):
    """Embed nodes twice, so that neighbours are alike and so that nodes with the same neighbours are.

        first order:  -log sigmoid(z_u · z_v) - sum over random n of log sigmoid(-z_u · z_n)
        second order: the same, with a table of its own for the contexts v and n

    Edges are drawn by weight. The two halves share no parameter, and each is scaled to unit length.

    Departures: 16 edges share their negatives, and it learns by Adagrad, in batches. Where the paper adds the edges
    of second neighbours to nodes with few, such a node draws half of its partners from two steps away.
    """

    name = "line"
    citation = "Tang et al. (2015), LINE: Large-scale Information Network Embedding"

    samples: int = setting(300, "Edges drawn for each node, unless steps are given.", low=1)
    few_neighbors: int = setting(10, "A node with fewer also pairs with its neighbours' neighbours.", low=0)

    def work(self, nodes: int) -> tuple[int, int]:
        return math.ceil(self.samples * nodes / _EDGES_PER_GROUP), _EDGES_PER_GROUP

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, LINEStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For YouTube."""
        return cls(width=256, few_neighbors=1000)


class LINEStage(SkipGramStage):
    method: LINE

    def __init__(self, run: Run, method: LINE) -> None:
        super().__init__(run, method)
        self.first, self.second, self.contexts = (Table(len(self.nodes.index), method.width // 2) for _ in range(3))

    def groups(self, count: int, rng: np.random.Generator) -> np.ndarray:
        sources = self.walker.by_degree((count * _EDGES_PER_GROUP,), 1.0, rng)
        targets = self.walker.step(sources, rng)
        further = (self.walker.sizes[sources] < self.method.few_neighbors) & (rng.random(len(sources)) < 0.5)
        targets[further] = self.walker.step(targets[further], rng)
        return np.hstack([sources.reshape(count, -1), targets.reshape(count, -1)])

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        sources, others = batch.labeled_index.tensor_split([_EDGES_PER_GROUP], 1)
        pairs, negatives = torch.eye(_EDGES_PER_GROUP, device=self.device), self.method.negatives
        first = pair_loss(self.first(sources), self.first(others), pairs, negatives)
        second = pair_loss(self.second(sources), self.contexts(others), pairs, negatives)
        yield Update(first + second, first_order=first, second_order=second)

    def embedding(self) -> Tensor:
        return torch.cat([F.normalize(self.first.weight), F.normalize(self.second.weight)], 1)

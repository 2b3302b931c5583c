"""word2vec's loss on nodes: those that occur together score high, and random ones low."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import setting
from semisup.engine.optimizer import Optimizer
from semisup.engine.randomness import derive_seed
from semisup.engine.row_optimizer import RowAdagrad, Table
from semisup.engine.run import Run
from semisup.engine.sampler import Batch, Sampler
from semisup.engine.stage import MAIN, Update
from semisup.graphs.walks import Walker
from semisup.methods.graph.embedding import EmbeddingStage
from semisup.methods.graph.node_training import GraphTraining
from semisup.networks.predictor import Predictor

SHARED_NEGATIVES = 16
_NODES_PER_STEP = 4096
_NODES_DRAWN_AT_ONCE = 2**20
_FEWEST_STEPS = 200


def pair_loss(vectors: Tensor, contexts: Tensor, pairs: Tensor, negatives: int) -> Tensor:
    """-log sigmoid(z_u · c_v) - sum over negatives of log sigmoid(-z_u · c_n), summed over groups of nodes.

    `vectors` is (groups, S, width) and `contexts` (groups, S + K, width). `pairs`, (S, S), weighs each pair of a
    group. Its last K contexts are negatives for all its pairs, weighed to count as `negatives` for each.
    """
    shared = contexts.shape[1] - len(pairs)
    weights = torch.cat([pairs, (pairs.sum(1, keepdim=True) * negatives / shared).expand(-1, shared)], 1)
    scores = torch.bmm(vectors, contexts.transpose(1, 2))
    truth = F.pad(torch.ones_like(pairs), (0, shared)).expand_as(scores)
    return F.binary_cross_entropy_with_logits(scores, truth, weights, reduction="sum") / (len(scores) * pairs.sum())


@dataclass(kw_only=True)
class SkipGram(GraphTraining):
    uses_features = False

    width: int = setting(128, "The length of a node's embedding.", low=2)
    negatives: int = setting(5, "Random nodes for each true pair, drawn by degree^0.75.", low=1)
    learning_rate: float = 0.05

    @abstractmethod
    def work(self, nodes: int) -> tuple[int, int]:
        """How many groups of nodes a usual run learns from, and how many nodes each has."""

    def groups_per_step(self, run: Run) -> int:
        groups, size = self.work(len(run.data.rows))
        return max(1, min(_NODES_PER_STEP // size, groups // _FEWEST_STEPS))

    def usual_steps(self, run: Run) -> int:
        return math.ceil(self.work(len(run.data.rows))[0] / (self.groups_per_step(run) * run.processes.count))


class SkipGramStage(EmbeddingStage):
    def __init__(self, run: Run, method: SkipGram) -> None:
        super().__init__(run, method)
        self.method, self.walker, self.count = method, Walker(self.adjacency), method.groups_per_step(run)
        self._steps_at_once = max(1, min(run.plan.steps, _NODES_DRAWN_AT_ONCE // (self.count * method.work(1)[1])))
        self._drawn: tuple[int, Tensor] | None = None

    @abstractmethod
    def groups(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """A row of nodes for each of `count` groups."""

    def optimizers(self) -> dict[str, Optimizer]:
        return {
            MAIN: RowAdagrad([part for part in self.modules() if isinstance(part, Table)], self.method.learning_rate)
        }

    def draw(self, sampler: Sampler) -> Batch:
        """Groups, each followed by its negatives. They are drawn for many steps at once, from the seed alone."""
        lot, place = divmod(sampler.step, self._steps_at_once)
        if self._drawn is None or self._drawn[0] != lot:
            rng = np.random.default_rng(derive_seed(sampler.seed, lot, self.run.processes.rank))
            groups = self.groups(self._steps_at_once * self.count, rng)
            negatives = self.walker.by_degree((len(groups), SHARED_NEGATIVES), 0.75, rng)
            self._drawn = lot, torch.from_numpy(np.hstack([groups, negatives])).to(self.device)
        return self.batch_of_nodes(self._drawn[1][place * self.count : (place + 1) * self.count])


@dataclass(kw_only=True)
class WalkMethod(SkipGram):
    walks: int = setting(10, "Walks from each node, unless steps are given.", low=1)
    length: int = setting(40, "The nodes in a walk.", low=2, high=1000)
    window: int = setting(5, "How far apart in a walk two nodes may be to count as a pair.", low=1)

    @abstractmethod
    def walk(self, walker: Walker, starts: np.ndarray, rng: np.random.Generator) -> np.ndarray: ...

    def work(self, nodes: int) -> tuple[int, int]:
        return self.walks * nodes, self.length

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, WalkStage(run, self))


class WalkStage(SkipGramStage):
    method: WalkMethod

    def __init__(self, run: Run, method: WalkMethod) -> None:
        super().__init__(run, method)
        self.vectors, self.contexts = (Table(len(self.nodes.index), method.width) for _ in range(2))
        # word2vec shrinks each window at random. These are the chances that a pair is then still in it.
        apart = (torch.arange(method.length)[:, None] - torch.arange(method.length)).abs().to(self.device)
        self.pairs = (1 - (apart - 1) / method.window).clamp(min=0).fill_diagonal_(0)

    def groups(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self.method.walk(self.walker, np.resize(rng.permutation(self.walker.linked), count), rng)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        nodes = batch.labeled_index
        vectors, contexts = self.vectors(nodes[:, :-SHARED_NEGATIVES]), self.contexts(nodes)
        yield Update(pair_loss(vectors, contexts, self.pairs, self.method.negatives))

    def embedding(self) -> Tensor:
        return self.vectors.weight

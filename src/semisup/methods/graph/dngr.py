from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from semisup.base.errors import InputError
from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.optimizer import Optimizer, PlainAdam
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import MAIN, Update
from semisup.graphs.networks.network import Linear
from semisup.graphs.operators import transitions
from semisup.graphs.sparse import Sparse, dropped
from semisup.methods.graph.embedding import EmbeddingStage
from semisup.methods.graph.node_training import GraphTraining
from semisup.networks.predictor import Predictor

_MOST_NODES = 20_000
_ROWS_PER_BLOCK = 512
_ROWS_PER_STEP = 128


@documented
@dataclass(kw_only=True)
class DNGR(GraphTraining):
    """A stacked denoising autoencoder compresses the matrix of how much more often than by chance nodes meet.

        R₀ = I,  R_k = alpha R_(k-1) P + (1 - alpha) I,  M = R₁ + ... + R_hops, without its diagonal
        PPMI_uv = max(0, log(M_uv * total / (row sum_u * column sum_v)))

    One layer after the other learns to rebuild its clean input from a masked copy. It uses neither features nor
    labels. The matrix is n × n, so it takes at most 20,000 nodes.

    Departures: the decoders are linear, since PPMI exceeds 1. By default its layers are narrower.
    """

    name = "dngr"
    citation = "Cao, Lu and Xu (2016), Deep Neural Networks for Learning Graph Representations"
    uses_features = False
    epochs = 600

    width: int = setting(128, "The length of a node's embedding.", low=1)
    hidden: int = setting(256, "The units of the first layer.", low=1)
    alpha: float = setting(0.98, "The chance that a walk goes on and does not restart.", above=0, high=1)
    hops: int = setting(3, "The length of the walks.", low=1)
    masking: float = setting(0.2, "The share of a layer's input that is hidden.", low=0, high=0.95)
    learning_rate: float = 0.003

    def check_size(self, rows: int) -> None:
        if rows > _MOST_NODES:
            raise InputError(
                f"'dngr' holds a number for every pair of nodes, which for {rows:,} nodes is {4 * rows**2 / 1e9:,.1f} "
                f"GB. It takes at most {_MOST_NODES:,}. 'deepwalk' learns from the same walks at any size."
            )

    def run(self, run: Run) -> Predictor:
        first = DenoisingStage(
            run, self, ppmi(self.training_graph(run).graph.adjacency, self.alpha, self.hops), self.hidden
        )
        run.fit("first layer", first, 0.5)
        return run.fit("second layer", DenoisingStage(run, self, first.embedding().cpu(), self.width), 0.5)

    @classmethod
    def paper(cls) -> Self:
        """The authors' example."""
        return cls(hidden=512, width=256)


def ppmi(adjacency: csr_array, alpha: float, hops: int) -> Tensor:
    nodes, backward = adjacency.shape[0], Sparse.of(transitions(adjacency).T)
    meetings = torch.zeros(nodes, nodes)
    for block in torch.arange(nodes).split(_ROWS_PER_BLOCK):
        reached = start = F.one_hot(block, nodes).T.float()
        for _ in range(hops):
            reached = (backward @ reached).lerp(start, 1 - alpha)
            meetings[block] += reached.T
    F.normalize(meetings.fill_diagonal_(0), p=1, out=meetings)
    columns = meetings.sum(0)
    return meetings.mul_(columns.sum() / columns.clamp(min=1e-30)).clamp_(min=1).log_()


class DenoisingStage(EmbeddingStage):
    def __init__(self, run: Run, method: DNGR, inputs: Tensor, width: int) -> None:
        super().__init__(run, method)
        self.method, self.inputs = method, inputs
        self.encoder, self.decoder = Linear(inputs.shape[1], width), Linear(width, inputs.shape[1])

    def optimizers(self) -> dict[str, Optimizer]:
        return {MAIN: PlainAdam(dict.fromkeys(self.parameters(), 0.0), self.method.learning_rate)}

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        clean = sent(self.inputs[torch.randint(len(self.inputs), (_ROWS_PER_STEP,))], self.device)
        rebuilt = self.decoder(self.encoder(dropped(clean, self.method.masking)).sigmoid())
        yield Update((rebuilt - clean).square().sum(1).mean())

    @torch.no_grad()
    def embedding(self) -> Tensor:
        return torch.cat(
            [self.encoder(block.to(self.device)) for block in self.inputs.split(_ROWS_PER_BLOCK)]
        ).sigmoid()

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.optimizer import Optimizer, PlainAdam
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import MAIN, Update
from semisup.graphs.networks.network import Linear
from semisup.graphs.sparse import Sparse
from semisup.graphs.walks import Walker
from semisup.methods.graph.embedding import EmbeddingStage, generator
from semisup.methods.graph.node_training import GraphTraining
from semisup.networks.predictor import Predictor

_EDGES_PER_STEP = 64


@documented
@dataclass(kw_only=True)
class SDNE(GraphTraining):
    """An autoencoder rebuilds each node's row of the adjacency matrix, and keeps neighbours' codes close.

        loss = sum_u |(Dec(z_u) - A_u) * b_u|² + closeness * sum_uv A_uv |z_u - z_v|²
        z_u = Enc(A_u),  b_uv = beta on edges and 1 elsewhere

    It uses neither features nor labels. A step's cost grows with the nodes, so it suits some tens of thousands.

    Departures: there is no pre-training with restricted Boltzmann machines. A step draws 64 edges by weight and
    rebuilds the rows of their ends, in which an edge counts as 1. By default its layers are narrower.
    """

    name = "sdne"
    citation = "Wang, Cui and Zhu (2016), Structural Deep Network Embedding"
    uses_features = False
    epochs = 1000

    width: int = setting(100, "The length of a node's embedding.", low=1)
    hidden: int = setting(256, "The units of the layers on either side of it.", low=1)
    beta: float = setting(10.0, "How much more the error on an edge counts than that on a non-edge.", low=1)
    closeness: float = setting(1.0, "The weight of the distance between neighbours.", low=0)
    weight_decay: float = setting(1e-4, "The weight of the L2 penalty.", low=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, SDNEStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For BlogCatalog."""
        return cls(hidden=1000, closeness=0.01)


class SDNEStage(EmbeddingStage):
    def __init__(self, run: Run, method: SDNE) -> None:
        super().__init__(run, method)
        self.method, self.walker, nodes = method, Walker(self.adjacency), len(self.nodes.index)
        self.links = (self.adjacency > 0).astype(np.float32)
        self.encoder, self.decoder = (
            nn.Sequential(Linear(inputs, method.hidden), nn.Sigmoid(), Linear(method.hidden, outputs), nn.Sigmoid())
            for inputs, outputs in ((nodes, method.width), (method.width, nodes))
        )

    def optimizers(self) -> dict[str, Optimizer]:
        return {MAIN: PlainAdam(dict.fromkeys(self.parameters(), self.method.weight_decay), self.method.learning_rate)}

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        rng = generator()
        sources = self.walker.by_degree((_EDGES_PER_STEP,), 1.0, rng)
        rows = self.links[np.concatenate([sources, self.walker.step(sources, rng)])]
        codes = self.encoder(Sparse.of(rows, self.device))
        rebuilding = weighted_error(
            self.decoder(codes), sent(torch.from_numpy(rows.toarray()), self.device), self.method.beta
        )
        distance = (codes[:_EDGES_PER_STEP] - codes[_EDGES_PER_STEP:]).square().sum(1).mean()
        mean_degree = self.links.nnz / len(self.nodes.index)  # the sums are over nodes and over edges
        yield Update(rebuilding + self.method.closeness * mean_degree * distance, distance=distance)

    def embedding(self) -> Tensor:
        return self.encoder(Sparse.of(self.links, self.device))


def weighted_error(rebuilt: Tensor, rows: Tensor, beta: float) -> Tensor:
    return ((rebuilt - rows) * (1 + (beta - 1) * rows)).square().sum(1).mean()

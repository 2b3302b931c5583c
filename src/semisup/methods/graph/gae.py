from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.optimizer import Optimizer, PlainAdam
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import MAIN, Update
from semisup.graphs.features import NodeFeatures
from semisup.graphs.networks.convolutions import GCN
from semisup.graphs.operators import in_units
from semisup.graphs.sparse import Sparse
from semisup.methods.graph.embedding import EmbeddingStage
from semisup.methods.graph.node_training import GraphTraining
from semisup.networks.predictor import Predictor

# The paper's rows are unscaled word counts. From shorter ones, VGAE's noise drowns the signal.
_ROW_LENGTH = 4.0


@documented
@dataclass(kw_only=True)
class GAE(GraphTraining):
    """A GCN embeds the nodes so that the edges can be read back from the embeddings.

        Z = Â relu(Â X W₀) W₁
        loss = (mean over A + I of -log sigmoid(z_u · z_v) + mean over other pairs of -log sigmoid(-z_u · z_v)) / 2

    A logistic regression on `embedding_` classifies, and `score_links` rates pairs of nodes.

    Departure: the second mean is over as many random pairs as there are edges, not over all n².
    """

    name = "gae"
    citation = "Kipf and Welling (2016), Variational Graph Auto-Encoders"

    width: int = setting(16, "The length of a node's embedding.", low=1)
    hidden: int = setting(32, "The units of the hidden layer.", low=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, GAEStage(run, self, self.width))


class GAEStage(EmbeddingStage):
    scores_links = True

    def __init__(self, run: Run, method: GAE, outputs: int) -> None:
        super().__init__(run, method)
        self.method, features = method, NodeFeatures.fit(run.data.rows, self.nodes.index, _ROW_LENGTH)
        self.encoder = GCN(features.width, outputs, method.hidden, layers=2)
        self.features = features(run.data.rows, self.nodes.index, self.device)
        self.operator = Sparse.of(GCN.operator(in_units(self.adjacency, self.usual_weight)), self.device)

    def optimizers(self) -> dict[str, Optimizer]:
        return {MAIN: PlainAdam(dict.fromkeys(self.parameters(), 0.0), self.method.learning_rate)}

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        yield Update(self.reconstruction(self.encoded()))

    def encoded(self) -> Tensor:
        return self.encoder(self.features, [self.operator] * 2)

    def embedding(self) -> Tensor:
        return self.encoded()

    def reconstruction(self, z: Tensor) -> Tensor:
        rows, columns = self.operator.pattern.rows, self.operator.pattern.columns.long()
        edges = torch.linalg.vecdot(z.index_select(0, rows), z.index_select(0, columns))
        others = torch.linalg.vecdot(*(z.index_select(0, torch.randint_like(rows, len(z))) for _ in range(2)))
        return -(F.logsigmoid(edges).mean() + F.logsigmoid(-others).mean()) / 2

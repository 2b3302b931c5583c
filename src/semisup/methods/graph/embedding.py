"""What the methods share that embed nodes without labels, and classify through a probe."""

from abc import abstractmethod

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.errors import InputError
from semisup.data.rows import Rows
from semisup.engine.run import Run
from semisup.learners.on_graphs import Embedded
from semisup.learners.scikit import fit_learner, usual_learner
from semisup.methods.graph.method import GraphMethod
from semisup.methods.graph.node_training import GraphStage
from semisup.networks.predictor import Predictor


class EmbeddingStage(GraphStage):
    classifies = False
    scores_links = False

    def __init__(self, run: Run, method: GraphMethod) -> None:
        super().__init__(run, method)
        if not self.adjacency.nnz:
            raise InputError(f"The method {method.name!r} learns from edges, but none joins two different nodes.")

    @abstractmethod
    def embedding(self) -> Tensor:
        """A vector for each node."""

    @torch.no_grad()
    def predictor(self) -> Predictor:
        """The probe is a logistic regression on the embeddings, centred and of unit length."""
        embedding, labeled = self.embedding().cpu().clone(), self.nodes.labeled
        rows, targets = Rows(F.normalize(embedding - embedding.mean(0)), "columns"), self.nodes.targets[labeled]
        probe = fit_learner(usual_learner("logistic", rows, labeled, targets, self.run.seed), rows, labeled, targets)
        return Embedded(self.nodes.remembering(probe.scores(rows).softmax(-1)), embedding, self.scores_links)


def generator() -> np.random.Generator:
    """NumPy's randomness, drawn from the stream that the engine seeds."""
    return np.random.default_rng(int(torch.randint(2**62, ())))

"""What the methods share that solve for labels on a graph."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import setting
from semisup.engine.run import Run
from semisup.graphs.graph import Graph
from semisup.graphs.propagation import seeds_of
from semisup.losses.targets import bias_for_shares
from semisup.methods.graph.method import GraphMethod
from semisup.networks.predictor import Predictor


@dataclass(kw_only=True)
class Propagation(GraphMethod):
    uses_features = False
    falloff = 4.0

    solver_steps: int = setting(300, "The most steps of conjugate gradient.", low=1)

    @abstractmethod
    def solve(self, graph: Graph, seeds: Tensor) -> Tensor:
        """A weight of 0 or more for each node and class. All are 0 where no label reaches."""

    def run(self, run: Run) -> Predictor:
        data, nodes = run.data, self.training_graph(run)
        weights = self.solve(nodes.graph, seeds_of(nodes.targets, data.task.outputs).double()).clamp(min=0)
        if data.rows.nodes is not None and (unreached := int((~weights.any(1)).sum())):
            run.warnings.append(
                f"No label reaches {unreached:,} nodes, so all classes are equally likely there. "
                "If nodes have features, 'auto' or 'gcn' would use them."
            )
        probabilities = F.normalize(weights + 1e-30, p=1, eps=0).float()
        if data.class_prior is not None:
            scores = probabilities.clamp(min=1e-12).log()
            probabilities = torch.softmax(scores + bias_for_shares(scores, data.class_prior), -1)
        return nodes.remembering(probabilities)

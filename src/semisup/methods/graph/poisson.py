from dataclasses import dataclass

from torch import Tensor

from semisup.base.settings import documented
from semisup.graphs.graph import Graph
from semisup.graphs.propagation import part_means, poisson
from semisup.methods.graph.propagation import Propagation

_SHARPNESS = 3.0


@documented
@dataclass(kw_only=True)
class Poisson(Propagation):
    """Labels are sources and sinks, not fixed values, which works down to one label a class.

        L U = B,  B_i = y_i - mean labelled y on labelled rows and 0 elsewhere,  sum_i d_i U_i = 0

    A row's class is its largest U.

    Departures: each connected part of the graph is solved by itself, among the classes labelled in it. The paper
    has no probabilities; here they are a softmax of U.
    """

    name = "poisson"
    citation = "Calder et al. (2020), Poisson Learning: Graph Based Semi-Supervised Learning at Very Low Label Rates"

    def solve(self, graph: Graph, seeds: Tensor) -> Tensor:
        potential = poisson(graph, seeds, self.solver_steps)
        labeled_here = part_means(graph, seeds, seeds.sum(1, keepdim=True)) > 0
        return (_SHARPNESS * potential / (potential.std() + 1e-30)).softmax(-1) * labeled_here

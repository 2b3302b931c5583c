from dataclasses import dataclass
from typing import Self

from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.graphs.graph import Graph
from semisup.graphs.propagation import spread
from semisup.methods.graph.propagation import Propagation


@documented
@dataclass(kw_only=True)
class LabelSpreading(Propagation):
    """Labels diffuse over the graph and are held only softly, so neighbours can outvote a wrong one.

        F = (1 - alpha) (I - alpha S)⁻¹ Y,  S = D^-1/2 A D^-1/2

    Departure: without edges, the graph links nearest neighbours, where the paper's is dense.
    """

    name = "label-spreading"
    citation = "Zhou et al. (2004), Learning with Local and Global Consistency"

    alpha: float = setting(0.95, "The weight of the graph against the given labels.", above=0, high=0.9999)

    def solve(self, graph: Graph, seeds: Tensor) -> Tensor:
        return spread(graph, seeds, self.alpha, self.solver_steps)

    @classmethod
    def paper(cls) -> Self:
        return cls(alpha=0.99)

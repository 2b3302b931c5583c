from dataclasses import dataclass
from typing import Self

from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.data.tasks import CLASSIFY, REGRESS
from semisup.engine.run import Run
from semisup.graphs.graph import Graph
from semisup.graphs.propagation import harmonic, harmonic_numbers
from semisup.methods.graph.propagation import Propagation
from semisup.networks.predictor import Predictor

_FLAT = 0.25


@documented
@dataclass(kw_only=True)
class LabelPropagation(Propagation):
    """Labelled rows keep their labels, and every other row takes the mean of its neighbours'.

        minimise sum_ij A_ij |F_i - F_j|²  with F = Y on labelled rows

    With very few labels the solution is nearly flat, and one class would take most rows. The paper's class mass
    normalisation then scales each column of F to the class's share of the labels. For regression, F is the number.

    Departure: without edges, the graph links nearest neighbours, where the paper's is dense.
    """

    name = "label-propagation"
    citation = (
        "Zhu, Ghahramani and Lafferty (2003), Semi-Supervised Learning Using Gaussian Fields and Harmonic Functions"
    )
    tasks = (CLASSIFY, REGRESS)

    class_mass: bool | None = setting(None, "Normalise the class masses. None does so where the solution is flat.")

    def run(self, run: Run) -> Predictor:
        if run.data.task.name != REGRESS:
            return super().run(run)
        nodes = self.training_graph(run)
        return nodes.remembering(harmonic_numbers(nodes.graph, nodes.targets, self.solver_steps))

    def solve(self, graph: Graph, seeds: Tensor) -> Tensor:
        solution = harmonic(graph, seeds, self.solver_steps)
        if is_flat(solution) if self.class_mass is None else self.class_mass:
            return solution * seeds.sum(0) / solution.sum(0)
        return solution

    @classmethod
    def paper(cls) -> Self:
        """As in its experiments."""
        return cls(class_mass=True)


def is_flat(solution: Tensor) -> bool:
    """Whether the classes win quite other shares of the rows than they hold of the mass."""
    reached = solution[solution.any(1)]
    won = reached.argmax(1).bincount(minlength=solution.shape[1]) / len(reached)
    return float((won - reached.mean(0)).abs().sum()) / 2 > _FLAT

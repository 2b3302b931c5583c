from dataclasses import dataclass
from typing import Any

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.learners.on_graphs import Corrected, KnownGraph
from semisup.methods.graph.node_training import NodeMethod, NodeStage
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class CorrectAndSmooth(NodeMethod):
    """A perceptron guesses from the features alone; its errors on the labels are spread, and then its guesses.

        E ← correct_alpha S E + (1 - correct_alpha) E₀,  E₀ = Y - Z on labelled nodes and 0 elsewhere
        G₀ = Y on labelled nodes, and elsewhere Z + E, with E scaled to the mean size of E₀'s rows
        G ← smooth_alpha S G + (1 - smooth_alpha) G₀,  S = D^-1/2 A D^-1/2

    It gains most with many labels. On a new graph it has none, and only smooths.

    Departures: no spectral embedding is added to the features, and validation labels are not spread.
    """

    name = "correct-and-smooth"
    architecture = "perceptron"
    citation = "Huang et al. (2021), Combining Label Propagation and Simple Models Out-performs Graph Neural Networks"

    width: int = 64
    correct_alpha: float = setting(0.9, "The weight of the graph as errors spread.", low=0, high=1)
    smooth_alpha: float = setting(0.8, "The weight of the graph as guesses spread.", low=0, high=0.9999)
    hops: int = setting(50, "The steps of each spreading.", low=1)

    def sizes(self) -> dict[str, Any]:
        return {"width": self.width}

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, CorrectAndSmoothStage(run, self))


class CorrectAndSmoothStage(NodeStage):
    method: CorrectAndSmooth

    def predictor(self) -> Predictor:
        method, known = self.method, KnownGraph.of(self.adjacency)
        spreading = method.correct_alpha, method.smooth_alpha, method.hops
        return self.on_any_rows(
            Corrected(self.network_predictor(), known, self.nodes.labeled, self.targets.cpu(), *spreading)
        )

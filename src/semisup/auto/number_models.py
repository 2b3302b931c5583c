"""The models of a number among which `auto` chooses."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from semisup.auto.pool import has_few_labels
from semisup.data.rows import Rows, evenly
from semisup.data.tables import WIDE
from semisup.data.tasks import Regression
from semisup.engine.run import Run
from semisup.graphs.propagation import harmonic_numbers
from semisup.graphs.space import Space
from semisup.learners.linear import fit_ridge
from semisup.learners.nearest_mean import NearestMean, Surroundings, WithSurroundings
from semisup.learners.numbers import Exponential
from semisup.learners.process import ProcessPredictor, fit_process
from semisup.learners.scikit import fit_learner, usual_learner
from semisup.methods.consistency.rankup import RankUp
from semisup.methods.graph.label_propagation import LabelPropagation
from semisup.methods.supervised import Supervised
from semisup.networks.predictor import Predictor

_FEWEST_FOR_SURROUNDINGS = 500
_LEAST_SKEW = 0.3
_SHARE_ALONE = 0.3


@dataclass(frozen=True)
class Kind:
    name: str
    prior: float
    """Its part in the blend before any held-out label is seen, relative to the others."""
    uses_unlabeled: bool = False


class NumberModels:
    """`kinds` are settled once, so that every fold fits the same ones, in that order."""

    def __init__(self, run: Run, most_rows: int, networks: bool) -> None:
        data, rows = run.data, run.data.rows
        assert isinstance(data.task, Regression)
        self.networks, self.pool = networks, evenly(data.without_label(), most_rows)
        self.trees, self.fixed = rows.form == "columns", rows.form != "tokens"
        # Prices, counts and durations are often products of their causes.
        self.origin = data.task.origin if data.targets[data.labeled].pow(3).mean() > _LEAST_SKEW else None
        few_labels = not networks and has_few_labels(len(data.labeled), len(self.pool))
        self.graph = not networks and (few_labels or rows.nodes is not None) and len(data.labeled) <= most_rows
        self.spreads = _usual_spreads(rows) if self.trees and rows.width <= WIDE else torch.zeros(0)
        self.surrounded = (
            few_labels and len(self.pool) >= _FEWEST_FOR_SURROUNDINGS and int(self.spreads.count_nonzero()) > 2
        )

        curved = ["a Gaussian process", *["a Gaussian process of the logarithm"] * (self.origin is not None)]
        curved += ["extra trees"] * self.trees
        links = "a nearest-neighbour graph" if rows.nodes is None else "the edges"
        self.kinds = [
            *[Kind("ridge regression", 0.5), *(Kind(name, 1.0) for name in curved)] * self.fixed,
            *[Kind(f"{name}, which also sees what lies around a row", 2.0, True) for name in curved] * self.surrounded,
            *[Kind(f"label propagation along {links}", 0.0, True)] * self.graph,
            *[Kind(f"the Gaussian process's guesses, smoothed over {links}", 0.5, True)] * self.graph,
            *[Kind("the network on the labels alone", 2.0), Kind("RankUp", 2.0, True)] * networks,
        ]

    def fit(self, run: Run) -> list[Predictor]:
        data, models = run.data, list[Predictor]()
        rows, labeled, targets = data.rows, data.labeled, data.targets[data.labeled]
        if self.fixed:
            models += [fit_ridge(rows, labeled, targets), *self._curved(rows, labeled, targets, run.seed)]
        if self.surrounded:
            assert isinstance(models[1], ProcessPredictor)
            around = self._surroundings(rows, torch.cat([labeled, self.pool]), models[0], models[1].stretch.float())
            wider = self._curved(around(rows, labeled), torch.arange(len(labeled)), targets, run.seed)
            models += [WithSurroundings(model, around) for model in wider]
        if self.graph:
            models += self._on_graph(run, models[1])
        if self.networks:
            for method, share in ((Supervised(), _SHARE_ALONE), (RankUp(), 1 - _SHARE_ALONE)):
                with run.part(data, share=share):
                    models.append(method.run(run))
        return models

    def _curved(self, rows: Rows, labeled: Tensor, targets: Tensor, seed: int) -> list[Predictor]:
        models: list[Predictor] = [fit_process(rows, labeled, targets)]
        if self.origin is not None:
            above = (targets - self.origin).clamp(min=1e-6)
            model = Exponential(fit_process(rows, labeled, above.log()), self.origin, 1.0, float(above.max().log()) + 1)
            # The mean of a logarithm is less than the logarithm of the mean.
            models.append(replace(model, factor=float(above.sum() / (model.scores(rows, labeled) - self.origin).sum())))
        if self.trees:
            models.append(fit_learner(usual_learner("trees", rows, labeled, targets, seed), rows, labeled, targets))
        return models

    def _surroundings(self, rows: Rows, pool: Tensor, ridge: Predictor, stretch: Tensor) -> Surroundings:
        """Columns along which the number changes fastest, such as a place or a time, act through their surroundings.

        Few labels cannot map those, but the unlabelled rows show how crowded they are and what their other columns say.
        """
        axes = torch.diag(stretch)[:, (stretch * self.spreads).topk(2).indices]
        space, count = Space(torch.zeros(2), axes), round(0.4 * len(pool) ** 0.5)
        neighbors = NearestMean(space, space(rows, pool), ridge.scores(rows, pool).clamp(-3, 3), count)
        sample = Surroundings(neighbors, torch.zeros(2), torch.ones(2))(rows, evenly(pool, 1000))
        scale, center = torch.std_mean(sample.spread(1000)[:, -2:], 0)
        return Surroundings(neighbors, center, scale + 1e-6)

    def _on_graph(self, run: Run, process: Predictor) -> list[Predictor]:
        method = LabelPropagation()
        with run.part(replace(run.data, unlabeled=self.pool)):  # the first fit, with all labels, builds the graph
            nodes = method.training_graph(run)
        guesses = nodes.targets[:, None].where(
            ~nodes.targets.isnan()[:, None], process.scores(run.data.rows, nodes.index)
        )
        smoothed = nodes.graph.smooth(guesses, 3).where(nodes.graph.degrees > 0, guesses)
        spread = harmonic_numbers(nodes.graph, nodes.targets, 100)
        return [nodes.remembering(numbers, abstains=True) for numbers in (spread, smoothed)]


def _usual_spreads(rows: Rows) -> Tensor:
    """Each column's spread without its outliers, and 0 for a category."""
    return rows.spread(2000).cpu().quantile(torch.tensor([0.1, 0.9]), 0).diff(dim=0)[0] * ~rows.binary_features()

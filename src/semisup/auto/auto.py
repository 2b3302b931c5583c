from dataclasses import dataclass

from semisup.auto.on_classes import classify
from semisup.auto.on_clusters import cluster
from semisup.auto.on_numbers import regress
from semisup.auto.on_photos import suits_cachematch
from semisup.base.settings import documented, setting
from semisup.data.dataset import Dataset
from semisup.data.tasks import CLUSTER, REGRESS, TASKS
from semisup.engine.run import Run
from semisup.methods.hybrid.cachematch import CacheMatch
from semisup.methods.method import ADJUSTMENT_HELP, Method
from semisup.networks.blueprint import RAW, Blueprint
from semisup.networks.predictor import Predictor

MOST_ROWS = 30_000
_ROWS_PER_SECOND = 700


@documented
@dataclass(kw_only=True)
class Auto(Method):
    """Choose a representation and a method, and fall back on the labels alone where the other rows mislead.

    On tables and on a frozen encoder's features, it fits logistic regression, trees and a graph model. With a
    network to train, it fits FixMatch or CacheMatch, and the same network on the labels alone. Given edges, it
    fits three models that use them beside those of the features alone. Cross-validation then weighs the
    models, calibrates their blend and estimates its accuracy.

    For a number it blends ridge regression, Gaussian processes, trees and graph models, or RankUp. For clusters, the
    pairs and seeds choose among many partitions, and a metric learnt from the winner refines it.
    """

    name = "auto"
    inputs = ("images", "tables", "text", "graphs")
    tasks = TASKS
    is_automatic = True

    folds: int = setting(5, "Cross-validation folds on features. Networks use three. 0 turns it off.", low=0)
    most_rows: int | None = setting(
        None, f"The most unlabelled rows in a graph. None is {MOST_ROWS:,}, or fewer under a short time budget.", low=1
    )
    logit_adjustment: float = setting(0.0, ADJUSTMENT_HELP, low=0)
    flip: bool | None = setting(
        None, "Mirror images while a network learns classes. None does so where a test on many labels shows it safe."
    )

    def trains_network(self, network: object) -> bool:
        return network != RAW

    def usual_steps(self, run: Run) -> int:
        """Cross-validation takes up to half of them, and a few hundred images need no long run."""
        usual = super().usual_steps(run)
        return min(round(2.5 * usual), max(usual // 2, 2 * len(run.data.rows)))

    def batch_size_for(self, data: Dataset, blueprint: Blueprint) -> int:
        if suits_cachematch(data, blueprint):
            return CacheMatch.usual_batch_size
        return super().batch_size_for(data, blueprint)

    def fit_into(self, budget: float | None) -> None:
        """Settle the graph's size from the budget alone, not from a measured pace, so that it can be repeated."""
        if self.most_rows is None:
            self.most_rows = MOST_ROWS if budget is None else min(MOST_ROWS, round(_ROWS_PER_SECOND * budget))

    def run(self, run: Run) -> Predictor:
        most_rows, networks = self.most_rows or MOST_ROWS, self.trains_network(run.blueprint.name)
        if run.data.task.name == CLUSTER:
            return cluster(run, most_rows)
        if run.data.task.name == REGRESS:
            return regress(run, most_rows, self.folds, networks)
        return classify(run, most_rows, self.folds, networks, self.logit_adjustment, self.flip)

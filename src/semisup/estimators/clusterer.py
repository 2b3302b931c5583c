"""The clusterer that users call."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import ClusterMixin

from semisup.base.settings import documented, setting
from semisup.data.tasks import CLUSTER, Clustering
from semisup.engine.run import Run
from semisup.estimators.estimator import Estimator, margin_uncertainty, rounded
from semisup.estimators.fitting import Fitted, Fitting
from semisup.estimators.model import Model, Predicted
from semisup.estimators.options import CLUSTERS_HELP
from semisup.estimators.problem import Problem


@documented
@dataclass(repr=False, eq=False)
class Clusterer(ClusterMixin, Estimator):
    """Group images, texts or table rows, guided by pairs that belong together or apart, or by a few labels.

    After `fit`, `labels_` has each row's cluster number, from 0, and `cluster_names_` a name for each number: the
    seeds' labels in sorted order come first. `label_distributions_` says how well each row fits each cluster.
    """

    task = CLUSTER
    extras: ClassVar = {"test", "must_link", "cannot_link"}

    _: KW_ONLY
    n_clusters: int | None = setting(None, CLUSTERS_HELP, low=1)

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        must_link: Any = None,
        cannot_link: Any = None,
        test: Any = None,
        started: float | None = None,
    ) -> Self:
        """`y` has a label for the seed rows, and None for the others. The pairs are (P, 2) row positions."""
        clock = self._start(started)
        problem = self.problem_of(X, y, test=test, must_link=must_link, cannot_link=cannot_link)
        self._keep(fitted := ClusterFitting(self, problem, clock).fit())
        assert fitted.assigned is not None
        self.labels_, self.label_distributions_ = fitted.assigned, fitted.predicted.values
        return self

    def fit_predict(self, X: Any, y: Any = None, **arguments: Any) -> np.ndarray:
        return self.fit(X, y, **arguments).labels_

    def predict(self, X: Any) -> np.ndarray:
        """Cluster numbers for new rows, which no pair binds."""
        return self.predicted(X).values.argmax(1)

    def score(self, X: Any, y: Any) -> float:
        """The adjusted Rand index against the classes of the labelled rows."""
        return self.evaluate(X, y)["adjusted_rand"]

    def adopt(self, model: Model) -> None:
        super().adopt(model)
        self.cluster_names_ = model.classes.array

    def problem_of(self, X: Any, y: Any, **extras: Any) -> Problem:
        return Problem.of_clusters(self, self.n_clusters, X, y, **extras)

    def training_guesses(self) -> np.ndarray:
        return self.labels_

    def table_of(self, predicted: Predicted) -> pd.DataFrame:
        return self._table(predicted.values, predicted.values.argmax(1))

    def training_table(self) -> pd.DataFrame:
        return self._table(self.label_distributions_, self.labels_)

    def _table(self, probabilities: np.ndarray, clusters: np.ndarray) -> pd.DataFrame:
        confidence = rounded(probabilities[np.arange(len(clusters)), clusters])
        return pd.DataFrame({"prediction": self.cluster_names_[clusters], "confidence": confidence})

    def _uncertainty(self) -> np.ndarray:
        return margin_uncertainty(self.label_distributions_)


class ClusterFitting(Fitting):
    def review(self, fitted: Fitted, run: Run) -> None:
        task, guesses = self.problem.task, fitted.predicted.values.argmax(1)
        assert isinstance(task, Clustering)
        assigned = guesses if run.assigned is None else run.assigned.numpy()
        fitted.assigned = np.where(assigned >= 0, assigned, guesses)
        fitted.model.settings["n_clusters"] = task.outputs
        fitted.findings |= {"pairs": len(task.constraints), "broken_pairs": task.constraints.broken(fitted.assigned)}
        if (found := len(np.unique(fitted.assigned))) < task.outputs:
            fitted.warnings.append(f"Only {found} of the {task.outputs} clusters have rows.")

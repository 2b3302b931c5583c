"""The classifier that users call."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from semisup.auto.estimate import Holdout
from semisup.auto.weighting import Weighting
from semisup.base.errors import InputError
from semisup.base.settings import documented
from semisup.data.edges import read_pairs
from semisup.data.tasks import CLASSIFY
from semisup.engine.run import Run
from semisup.estimators.estimator import Estimator, margin_uncertainty, rounded
from semisup.estimators.fitting import Fitted, Fitting
from semisup.estimators.model import Model, Predicted
from semisup.estimators.problem import Problem
from semisup.estimators.sampling import sample
from semisup.estimators.scoring import training_warnings
from semisup.learners.on_graphs import Embedded

_MOST_DOUBTFUL = 500


@documented
@dataclass(repr=False, eq=False)
class Classifier(ClassifierMixin, Estimator):
    """Learn classes from images, texts, a table or a graph of which few rows are labelled.

    `None`, NaN and `""` in `y` mark unlabelled rows. So does -1, unless another mark is in use or the
    labels are exactly -1 and 1.

    After `fit`, `transduction_` has a label for every row, `label_distributions_` the model's probabilities and
    `novelty_` how unlike all classes it is; `curves_` has the training curves, `settings_` the resolved settings, and
    `training_` the counts, time and warnings. After a method that embeds a graph's nodes, `embedding_` has a vector for
    every row.
    """

    task = CLASSIFY
    extras: ClassVar = {"validation", "test", "edges", "groups", "allowed", "excluded", "suggested_indices"}

    def fit(
        self,
        X: Any,
        y: Any,
        validation: Any = None,
        *,
        edges: Any = None,
        groups: Any = None,
        allowed: Any = None,
        excluded: Any = None,
        suggested_indices: Any = None,
        test: Any = None,
        started: float | None = None,
    ) -> Self:
        """Train on all rows of `X`.

        `validation=(X, y)` chooses the best state and never joins training. `test=(X, y)` is scored into
        `test_scores_`, within the time budget, and chooses nothing. Rows of either that are copies of labelled
        rows of `X` are left out; `test_scores_["n_overlapping"]` counts them, if there are any. `started` is the
        `time.perf_counter()` from which the budget counts, if not now.

        `edges` makes the rows nodes of a graph: (E, 2) row positions, or a SciPy sparse matrix of weights. `X` may then
        be None, and `validation` and `test` are `(row positions, y)`.

        `groups` has an entry for each row. Rows with the same one, such as a patient, are held out together.

        `suggested_indices` are the indices of the rows that were labelled because `suggest` returned them. They are
        hard cases, not a random sample, so they train in every fold and are excluded from the estimate.

        `allowed` and `excluded` have an entry for each row: the classes that it may or may not have, or None. The
        labels for the training rows obey them, and the method `semantic-loss` learns from them.
        """
        clock = self._start(started)
        extras = {"allowed": allowed, "excluded": excluded, "groups": groups, "suggested_indices": suggested_indices}
        problem = self.problem_of(X, y, validation=validation, test=test, edges=edges, **extras)
        self._keep(fitted := ClassFitting(self, problem, clock).fit())
        self.label_distributions_, self.novelty_ = fitted.predicted
        self.transduction_ = self.classes_[self._training_codes()]
        return self

    def predict_proba(self, X: Any, *, edges: Any = None) -> np.ndarray:
        """A probability for each row and each of `classes_`. A model fitted on edges takes those among the rows."""
        return self.predicted(X, edges).values

    def novelty(self, X: Any, *, edges: Any = None) -> np.ndarray:
        """From 0 to 1, how unlike all labelled classes each row is. It orders rows, and is no probability."""
        return self.predicted(X, edges).novelty

    def predict(self, X: Any, *, edges: Any = None) -> np.ndarray:
        likeliest = self.predict_proba(X, edges=edges).argmax(1)
        return self.classes_[likeliest]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, edges: Any = None) -> float:
        """The accuracy on the labelled rows."""
        return self.evaluate(X, y, sample_weight, edges=edges)["accuracy"]

    def score_links(self, pairs: Any) -> np.ndarray:
        """After `gae` or `vgae`: from 0 to 1, how much each of (E, 2) pairs of training rows looks like an edge."""
        check_is_fitted(self)
        if not (isinstance(predictor := self.model_.predictor, Embedded) and predictor.scores_links):
            raise InputError("Only the methods 'gae' and 'vgae' score links.")
        ends = self.embedding_[read_pairs(pairs, len(self.embedding_), "pairs")]
        return expit((ends[:, 0] * ends[:, 1]).sum(1, dtype=np.float64))

    def sample(self, n: int, label: Any = None, random_state: Any = None) -> Any:
        """`n` made-up images or table rows from a GAN or VAE. `label` is one class, or a class for each row.

        Images are bytes. A table comes back in its own columns and units, with free text left empty.
        """
        check_is_fitted(self)
        return sample(self.model_, n, label, random_state)

    def adopt(self, model: Model) -> None:
        super().adopt(model)
        self.classes_ = model.classes.array
        if isinstance(model.predictor, Embedded):
            self.embedding_ = model.predictor.embedding.numpy()

    def problem_of(self, X: Any, y: Any, **extras: Any) -> Problem:
        return Problem.of_classes(self, X, y, **extras)

    def training_guesses(self) -> np.ndarray:
        return self.label_distributions_.argmax(1)

    def table_of(self, predicted: Predicted) -> pd.DataFrame:
        return self._table(predicted, predicted.values.argmax(1))

    def training_table(self) -> pd.DataFrame:
        return self._table(Predicted(self.label_distributions_, self.novelty_), self._training_codes())

    def _table(self, predicted: Predicted, codes: np.ndarray) -> pd.DataFrame:
        confidence, novelty = rounded(predicted.values[np.arange(len(codes)), codes]), rounded(predicted.novelty)
        return pd.DataFrame({"prediction": self.classes_[codes], "confidence": confidence, "novelty": novelty})

    def _training_codes(self) -> np.ndarray:
        overview = self.training_overview()
        return np.where(overview.labeled, overview.codes, self.training_guesses())

    def _uncertainty(self) -> np.ndarray:
        return margin_uncertainty(self.label_distributions_)


class ClassFitting(Fitting):
    def review(self, fitted: Fitted, run: Run) -> None:
        problem, probabilities = self.problem, fitted.predicted.values
        if problem.allowed is not None:
            probabilities[:] = (probabilities + 1e-30) * problem.allowed
            probabilities /= probabilities.sum(1, keepdims=True)
        classes = fitted.model.classes
        if fitted.on_test is not None and problem.test is not None:
            holdout = Holdout(problem.test.truth, len(classes), Weighting.from_labels(len(problem.test.truth)))
            baseline = None if fitted.alone_on_test is None else fitted.alone_on_test.argmax(1).numpy()
            estimate = holdout.compute_estimate(fitted.on_test.argmax(1), baseline)
            fitted.findings["test_estimate"] = estimate and vars(estimate)
        for entries in (found["classes"] for found in map(fitted.findings.get, ("estimate", "test_estimate")) if found):
            for entry, name in zip(entries, classes.values, strict=True):
                entry["class"] = name
        doubtful = fitted.findings.setdefault("doubtful_labels", [])
        given = probabilities[problem.labeled, problem.codes[problem.labeled]]
        contradicted = problem.labeled[probabilities.max(1)[problem.labeled] > 1.2 * given]
        further = contradicted[~np.isin(contradicted, [entry["row"] for entry in doubtful])]
        for row in further[np.argsort(-probabilities[further].max(1), kind="stable")].tolist():
            guess = int(probabilities[row].argmax())
            doubtful.append({"row": row, "guess": guess, "confidence": round(float(probabilities[row, guess]), 3)})
        del doubtful[_MOST_DOUBTFUL:]
        prior = None if problem.class_prior is None else problem.class_prior.numpy()
        fitted.warnings += training_warnings(
            run.curves, probabilities.argmax(1), problem.codes, classes, prior, fitted.findings.get("estimate")
        )

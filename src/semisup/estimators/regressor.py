"""The regressor that users call."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from semisup.auto.estimate import NumberEstimate
from semisup.auto.holding_out import cross_validate, folds_for
from semisup.base.errors import InputError
from semisup.base.settings import documented, setting
from semisup.data.tasks import REGRESS
from semisup.engine.run import Run
from semisup.estimators.estimator import Estimator
from semisup.estimators.fitting import Fitted, Fitting
from semisup.estimators.model import Predicted
from semisup.estimators.problem import Problem
from semisup.learners.intervals import Errors
from semisup.networks.predictor import Predictor

_FOLDS = 5


@documented
@dataclass(repr=False, eq=False)
class Regressor(RegressorMixin, Estimator):
    """Learn a number from images, texts, a table or a graph of which few rows are labelled.

    `None`, NaN and `""` in `y` mark unlabelled rows; -1 is a number like any other.

    After `fit`, `transduction_` has a number for every row, which for a labelled row is its label, and `predictions_`
    what the model makes of them. `curves_`, `settings_` and `training_` are as for `Classifier`.
    """

    task = REGRESS
    extras: ClassVar = {"validation", "test", "edges", "groups", "suggested_indices"}

    _: KW_ONLY
    coverage: float | None = setting(
        0.9,
        "The share of the rows that the intervals should hold. None spares a named method its cross-validation.",
        above=0,
        high=0.999,
    )

    def fit(
        self,
        X: Any,
        y: Any,
        validation: Any = None,
        *,
        edges: Any = None,
        groups: Any = None,
        suggested_indices: Any = None,
        test: Any = None,
        started: float | None = None,
    ) -> Self:
        """Train on all rows of `X`. The other arguments are those of `Classifier.fit`."""
        clock = self._start(started)
        extras = {"edges": edges, "groups": groups, "suggested_indices": suggested_indices}
        problem = self.problem_of(X, y, validation=validation, test=test, **extras)
        self._keep(fitted := NumberFitting(self, problem, clock).fit())
        self.predictions_ = fitted.predicted.values
        self.transduction_ = np.where(np.isnan(problem.codes), self.predictions_, problem.given_numbers)
        return self

    def predict(self, X: Any, *, edges: Any = None) -> np.ndarray:
        return self.predicted(X, edges).values

    def predict_interval(self, X: Any, coverage: float | None = None, *, edges: Any = None) -> np.ndarray:
        """(rows, 2): the lower and upper ends of intervals that hold the truth for that share of the rows."""
        check_is_fitted(self)
        if self.model_.errors is None:
            raise InputError("This model has no intervals, since it was fitted with coverage=None.")
        if coverage is not None and not 0 < coverage < 1:
            raise InputError(f"coverage must lie between 0 and 1, not {coverage!r}.")
        return self._intervals(self.predict(X, edges=edges), coverage)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, edges: Any = None) -> float:
        """R² on the labelled rows."""
        return self.evaluate(X, y, sample_weight, edges=edges)["r2"]

    def problem_of(self, X: Any, y: Any, **extras: Any) -> Problem:
        return Problem.of_numbers(self, X, y, **extras)

    def training_guesses(self) -> np.ndarray:
        return self.predictions_

    def table_of(self, predicted: Predicted) -> pd.DataFrame:
        table = pd.DataFrame({"prediction": predicted.values})
        if self.model_.errors is not None:
            table[["lower", "upper"]] = self._intervals(predicted.values, None)
        return table

    def training_table(self) -> pd.DataFrame:
        table, labeled = self.table_of(Predicted(self.transduction_, np.zeros(0))), self.training_overview().labeled
        table.loc[labeled, :] = self.transduction_[labeled, None].repeat(table.shape[1], 1)
        return table

    def _intervals(self, values: np.ndarray, coverage: float | None) -> np.ndarray:
        numbers, errors = self.model_.numbers, self.model_.errors
        assert errors is not None
        halves = errors.half_widths(numbers.standardized(values), coverage or self.coverage or 0.9)
        return values[:, None] + numbers.scale * halves[:, None] * [-1, 1]

    def _uncertainty(self) -> np.ndarray:
        return self.training_overview().remoteness()


class NumberFitting(Fitting):
    """A named method is cross-validated too, since only errors on unseen labels give an honest interval."""

    options: Regressor
    _holdout_groups: np.ndarray | None = None

    @property
    def _adds_folds(self) -> bool:
        return self.options.coverage is not None and not self.method.is_automatic

    def usual_steps(self, run: Run) -> int:
        folds = len(folds_for(run, _FOLDS, has_steps=True)) if self._adds_folds else 0
        return round(super().usual_steps(run) * (1 + folds / 2))

    def train(self, run: Run) -> Predictor:
        if not self._adds_folds:
            return super().train(run)
        held = cross_validate(
            run, lambda part: [self.method.run(part)], _FOLDS, self.method.has_steps(run.blueprint.name)
        )
        run.held_out, self._holdout_groups = (held.truth, held.guesses[0]), held.groups
        return held.predictors[0]

    def review(self, fitted: Fitted, run: Run) -> None:
        model, findings = fitted.model, fitted.findings
        model.settings["coverage"] = self.options.coverage
        if run.held_out is not None:
            truth, guessed = (part.double().numpy() for part in run.held_out)
            model.errors = None if self.options.coverage is None else Errors.of(truth, guessed)
            estimate = NumberEstimate.of(truth, guessed, groups=self._holdout_groups)
            findings.setdefault("estimate", estimate and vars(estimate))
            findings["typical_error"] = (
                model.numbers.scale * float(np.abs(truth - guessed).mean()) if len(truth) else None
            )
            fitted.overview.held_out = model.numbers.given(np.stack([truth, guessed], 1))
        if fitted.on_test is not None and self.problem.test is not None:
            alone = None if fitted.alone_on_test is None else model.numbers.decode(fitted.alone_on_test)
            estimate = NumberEstimate.of(model.numbers.given(self.problem.test.truth), fitted.on_test, alone)
            findings["test_estimate"] = estimate and vars(estimate)

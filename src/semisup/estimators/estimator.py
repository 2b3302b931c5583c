"""What the three estimators share."""

import numbers
import os
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from semisup.base.clock import Clock
from semisup.base.errors import InputError
from semisup.base.processes import Processes, join_processes, launched_rank
from semisup.base.settings import check_settings
from semisup.data.alignment import align_to_rows
from semisup.estimators.catalogue import checked_method
from semisup.estimators.fitting import Fitted
from semisup.estimators.model import Model, Predicted
from semisup.estimators.options import Options
from semisup.estimators.overview import Overview
from semisup.estimators.problem import Problem
from semisup.estimators.scoring import scores
from semisup.export.writing import write_onnx


@dataclass(repr=False, eq=False)
class Estimator(BaseEstimator, Options, ABC):
    task: ClassVar[str]
    extras: ClassVar[set[str]]
    """The arguments of `fit` that hold data, besides `X` and `y`."""

    @abstractmethod
    def problem_of(self, X: Any, y: Any, **extras: Any) -> Problem:
        """The arguments of `fit`, read and checked."""

    @abstractmethod
    def training_guesses(self) -> np.ndarray:
        """For each training row: the number of its class or cluster, or the predicted number."""

    @abstractmethod
    def table_of(self, predicted: Predicted) -> pd.DataFrame:
        """The columns that `semisup predict` writes."""

    @abstractmethod
    def training_table(self) -> pd.DataFrame:
        """The same for the training rows, where a labelled row keeps its label."""

    @abstractmethod
    def _uncertainty(self) -> np.ndarray:
        """For each training row, how much a label would tell."""

    def checked_extras(self, extras: dict[str, Any]) -> dict[str, Any]:
        """Those that are set, of arguments that the `fit` of only some tasks takes."""
        given = {name: value for name, value in extras.items() if value is not None}
        for name in given.keys() - self.extras:
            raise InputError(f"The task {self.task!r} takes no {name}.")
        return given

    def predicted(self, X: Any, edges: Any = None, *, together: bool = False) -> Predicted:
        """With `together`, the processes that torchrun started share the rows. Each then has to make this call."""
        check_is_fitted(self)
        inputs, adjacency = self.model_.read(X, edges)
        processes = join_processes(self.model_.placement.device) if together else Processes()
        return self.model_.predict(inputs, self._untimed_clock(), adjacency, processes)

    def evaluate(self, X: Any, y: Any, sample_weight: Any = None, *, edges: Any = None) -> dict[str, Any]:
        """On the labelled rows, `n` and the task's scores: `r2` and `mae`, or `adjusted_rand`.

        Classes have `accuracy`, `balanced_accuracy`, `majority_baseline`, each class's precision and recall in
        `classes`, and `confusion`.
        """
        check_is_fitted(self)
        y, sample_weight = align_to_rows(X, y), align_to_rows(X, sample_weight, "sample_weight")
        inputs, adjacency = self.model_.read(X, edges)
        labeled, truth = self.model_.labels.encode(y, len(inputs))
        if adjacency is None:
            values = self.model_.predict(inputs.take(labeled), self._untimed_clock()).values
        else:
            values = self.model_.predict(inputs, self._untimed_clock(), adjacency).values[labeled]
        weights = None if sample_weight is None else np.asarray(sample_weight)[labeled]
        return scores(self.model_.labels, values, truth, weights)

    def suggest(self, n: int = 20) -> np.ndarray:
        """The positions of the `n` unlabelled rows most worth labelling next: uncertain, and unlike each other."""
        if not isinstance(n, numbers.Integral) or n < 1:
            raise InputError(f"n must be a whole number from 1, not {n!r}.")
        return self.training_overview().suggest(self._uncertainty(), int(n))

    def training_overview(self) -> Overview:
        check_is_fitted(self)
        if not hasattr(self, "overview_"):
            raise InputError("A loaded model does not hold its training rows. Call fit first.")
        return self.overview_

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `model.json` and `model.safetensors` into the folder `path`. Under torchrun, one process does."""
        check_is_fitted(self)
        if launched_rank() == 0:
            self.model_.save(Path(path))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the model as an ONNX file. Its metadata names the classes, and says what input it takes."""
        check_is_fitted(self)
        model = self.model_
        write_onnx(model.schema, model.preparation, model.predictor, model.labels, Path(path))

    def adopt(self, model: Model) -> None:
        self.model_, self.settings_, self.training_ = model, model.settings, model.training
        for stale in ("n_features_in_", "feature_names_in_", "embedding_"):
            self.__dict__.pop(stale, None)
        if model.schema.width is not None and model.schema.kind != "graphs":
            self.n_features_in_ = model.schema.width
        if model.schema.columns is not None:
            self.feature_names_in_ = np.array(model.schema.columns, dtype=object)

    def set_params(self, **params: Any) -> Self:
        method = params.get("method", self.method)
        if isinstance(method, str) and any(name.startswith("method__") for name in params):
            params["method"] = checked_method(method)  # so that a grid search can start from a name
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _start(self, started: float | None) -> Clock:
        check_settings(self)
        return Clock(
            self.time_budget, self._untimed_clock().verbose, time.perf_counter() if started is None else started
        )

    def _keep(self, fitted: Fitted) -> None:
        self.adopt(fitted.model)
        self.curves_, self.test_scores_, self.overview_ = pd.DataFrame(fitted.curves), fitted.test, fitted.overview

    def _untimed_clock(self) -> Clock:
        return Clock(verbose=None if self.verbose is None else bool(self.verbose))


def margin_uncertainty(probabilities: np.ndarray) -> np.ndarray:
    top = np.sort(np.pad(probabilities, [(0, 0), (0, 1)]), 1)[:, -2:]
    return (1 - (top[:, 1] - top[:, 0])) ** 3


def rounded(probabilities: np.ndarray) -> np.ndarray:
    return probabilities.astype(float).round(6)

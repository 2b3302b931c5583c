"""One method on one trial, and the baseline that all are compared with."""

import dataclasses
import time
import traceback
import warnings
from pathlib import Path
from typing import Any

import numpy as np

import semisup
from semisup.augment.choice import Augmentation
from semisup.base.errors import InputError, SemisupWarning
from semisup.comparison.store import Store, fingerprint
from semisup.comparison.trials import Trial
from semisup.data.inputs import digest
from semisup.data.tasks import CLUSTER
from semisup.engine.recipe import Recipe
from semisup.estimators.estimator import Estimator
from semisup.estimators.fitting import settings_as_text
from semisup.estimators.problem import Problem
from semisup.estimators.scoring import scores
from semisup.methods.classical.seeded_kmeans import SeededKMeans
from semisup.methods.method import Method
from semisup.methods.supervised import Supervised


class Runner:
    def __init__(self, X: Any, problem: Problem, given: dict[str, Any], options: Estimator, store: Store) -> None:
        self.X, self.problem, self.given, self.options, self.store = X, problem, given, options, store
        test = problem.test and problem.test.digest()
        self.data_key = digest(semisup.__version__, problem.digests(), test) if store.folder else None
        self.warm = False

    def outcome(self, method: Method, steps: int | None, trial: Trial) -> dict[str, Any]:
        """A run's scores, from the store if it has them, or its error."""
        options = dataclasses.replace(self.options, method=method, steps=steps, random_state=trial.seed)
        code, settings = fingerprint(method), settings_as_text(options, method)
        key = digest(self.data_key, settings, code, trial.labeled, trial.scored).hex()[:32]
        if code is not None and (stored := self.store.read(key)):
            return stored
        if not self.warm:
            # Downloads, encoding and start-up would count against the first method. What fails here fails for all.
            self._warm_up(dataclasses.replace(options, method=baseline_for(options.task)[1]), trial)
            self.warm = True
        try:
            if isinstance(method, Recipe) and Augmentation.parse(method.augment).rewrites(self.problem.inputs.kind):
                self._warm_up(options, trial)
            outcome = self._run(options, trial)
        except Exception as error:  # a researcher's method can fail in any way
            return {"error": _described(error)}
        self.store.write(key, outcome)
        return outcome

    def _warm_up(self, options: Estimator, trial: Trial) -> None:
        self._run(dataclasses.replace(options, steps=1, time_budget=None), trial)

    def _run(self, options: Estimator, trial: Trial) -> dict[str, Any]:
        problem = self.problem
        y = np.full(len(problem.codes), None, dtype=object)
        given = self.given
        if isinstance(options.method, KMeans):
            given = {"test": given.get("test")}
        else:
            y[trial.labeled] = problem.labels_at(trial.labeled)
        began = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=SemisupWarning):  # they are recorded below
            model = dataclasses.replace(options).fit(self.X, y, **given)
        seconds, training = time.perf_counter() - began, model.training_
        found = model.test_scores_
        if trial.scored is not None:
            found = scores(problem.labels, model.training_guesses()[trial.scored], problem.codes[trial.scored])
        assert found is not None
        if not found["n"]:
            raise InputError("Every test row is also a training row, so none can be scored. Pass other test rows.")
        network = " + ".join(filter(None, [model.settings_["network"], training["findings"].get("own_network")]))
        details = {"steps": training["steps"], "network": network, "seconds": round(seconds, 2)}
        if recalls := [entry["recall"] for entry in found.get("classes", []) if entry["recall"] is not None]:
            details["min_recall"] = min(recalls)
        found = {name: value for name, value in found.items() if not isinstance(value, list)}
        return found | details | {"warnings": " ".join(training["warnings"])}


@dataclasses.dataclass(kw_only=True, repr=False)
class KMeans(SeededKMeans):
    """The baseline for clusters, which `Runner` gives no seed and no pair."""

    name = "k-means"


def baseline_for(task: str) -> tuple[str, Method]:
    method = KMeans() if task == CLUSTER else Supervised()
    return method.name, method


def _described(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    libraries = (str(Path(semisup.__file__).parent), str(Path(np.__file__).parent.parent))
    frame = next((frame for frame in reversed(frames) if not frame.filename.startswith(libraries)), frames[-1])
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"

"""Running every method on every trial."""

import dataclasses
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from semisup.base.clock import Clock
from semisup.base.errors import InputError, listed, unknown_name, warn
from semisup.base.processes import launched_rank
from semisup.base.settings import check_settings
from semisup.comparison.results import Comparison, check_output_directory
from semisup.comparison.runner import Runner, baseline_for
from semisup.comparison.store import Store
from semisup.comparison.trials import Trial, plan_trials
from semisup.data.tasks import CLASSIFY, CLUSTER, REGRESS
from semisup.estimators.catalogue import checked_method
from semisup.estimators.clusterer import Clusterer
from semisup.estimators.loading import estimator_for
from semisup.estimators.problem import Problem
from semisup.methods.method import Method

_USUAL_DRAWS = 3


def compare(
    X: Any,
    y: Any,
    methods: Iterable[Any] | Mapping[str, Any],
    *,
    task: str = CLASSIFY,
    n_labels: int | Sequence[int] | None = None,
    seeds: int | Sequence[int] | None = None,
    folds: int = 5,
    edges: Any = None,
    groups: Any = None,
    must_link: Any = None,
    cannot_link: Any = None,
    allowed: Any = None,
    excluded: Any = None,
    suggested_indices: Any = None,
    test: Any = None,
    validation: Any = None,
    output: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Comparison:
    """Train each method, and always `supervised`, with the same labels, network and budget.

    `methods` are names or method objects, or a mapping from names of your own to them. `n_labels` are totals, spread
    evenly over the classes. `seeds` is a number of label draws, or their seeds.

    If every row has a label, all but `n_labels` are hidden, and those rows are scored. If only some have, their labels
    are cross-validated in `folds` folds. With `test=(X, y)`, those rows are scored instead. They choose nothing.
    `edges`, `groups`, the pairs, `allowed`, `excluded` and `suggested_indices` are as in `fit`.

    With `task="regress"`, labels are drawn at random. With `task="cluster"`, the kept labels are seeds, of which there
    may be none, and the baseline is `k-means`, which gets neither seeds nor pairs.

    `output` is a folder for the results, from which an interrupted comparison goes on. `options` are the estimator's,
    such as `network` and `time_budget`. `steps` may also map each method's name to its own steps.
    """
    estimator = estimator_for(task)
    entrants, folder = _entrants(methods, task), None if output is None else Path(output)
    known = [field.name for field in dataclasses.fields(estimator) if field.name not in ("method", "checkpoint_dir")]
    for name in options:
        if name not in known:
            raise unknown_name("option", name, known)
    steps = options.pop("steps", None)
    steps = dict(steps) if isinstance(steps, Mapping) else dict.fromkeys(entrants, steps)
    if missing := entrants.keys() - steps.keys():
        raise InputError(f"steps gives no number for {listed(sorted(missing))}.")
    for count in steps.values():
        check_settings(estimator(**options, steps=count))
    if not isinstance(folds, numbers.Integral) or folds < 2:
        raise InputError(f"folds must be a whole number from 2, not {folds!r}.")
    if folder is not None:
        check_output_directory(folder)

    shared = estimator(**{"coverage": None} | options if task == REGRESS else options)  # intervals would only cost time
    extras = {"validation": validation, "test": test, "edges": edges, "allowed": allowed, "excluded": excluded}
    extras |= {
        "groups": groups,
        "must_link": must_link,
        "cannot_link": cannot_link,
        "suggested_indices": suggested_indices,
    }
    given = shared.checked_extras(extras)
    problem = shared.problem_of(X, y, **given)
    if isinstance(shared, Clusterer):
        if not len(problem.labeled):
            raise InputError("To compare clusterings, rows need true classes to be scored against.")
        shared.n_clusters = problem.task.outputs
    draws = _seeds(seeds, shared.random_state, cross_validated=test is None and not problem.is_fully_labeled)
    sizes = None if n_labels is None else np.atleast_1d(n_labels).tolist()
    trials = plan_trials(
        problem.codes,
        sizes,
        draws,
        folds,
        test is not None,
        problem.is_fully_labeled,
        task != CLUSTER,
        problem.groups,
        problem.suggested_mask,
    )
    runner = Runner(X, problem, given, shared, Store(folder, shared.resume))

    records, verbose = [], None if shared.verbose is None else bool(shared.verbose)
    with Clock(verbose=verbose if launched_rank() == 0 else False).bar("comparing", len(trials) * len(entrants)) as bar:
        for trial in trials:
            for name, method in entrants.items():
                bar.set_postfix_str(name)
                outcome = runner.outcome(method, steps[name], trial)
                if "error" in outcome:
                    warn(f"{name} failed: {outcome['error']}")
                records.append(
                    {"method": name, "n_labels": trial.n_labels, "seed": trial.seed, "fold": trial.fold} | outcome
                )
                bar.update()
    comparison = Comparison.of(records, _draws(trials, problem), next(iter(entrants)), task)
    if folder is not None:
        comparison.save(folder)
    return comparison


def _entrants(methods: Any, task: str) -> dict[str, Method]:
    """By name, with the baseline first."""
    if isinstance(methods, str | Method):
        methods = methods.split(",") if isinstance(methods, str) else [methods]
    if isinstance(methods, Mapping):
        named = {str(name): checked_method(method) for name, method in methods.items()}
    else:
        checked, named = [checked_method(method) for method in methods], {}
        for number, method in enumerate(checked, 1):
            namesakes = sum(other.name == method.name for other in checked) > 1
            name = repr(method) if namesakes and not repr(method).endswith("()") else method.name
            if name in named and (type(method), vars(method)) != (type(named[name]), vars(named[name])):
                name = f"{name} {number}"
            named[name] = method
    baseline, usual = baseline_for(task)
    if not named:
        raise InputError(f"Name at least one method to compare with {baseline}.")
    baseline = next((name for name, method in named.items() if type(method) is type(usual)), baseline)
    if type(named.setdefault(baseline, usual)) is not type(usual):
        raise InputError(f"The name {baseline!r} is kept for the baseline. Give your method another.")
    return {baseline: named[baseline]} | named


def _seeds(seeds: Any, first: Any, cross_validated: bool) -> list[int]:
    first = 0 if first is None else first
    seeds = (1 if cross_validated else _USUAL_DRAWS) if seeds is None else seeds
    if not isinstance(first, numbers.Integral):
        raise InputError(f"random_state is the first draw's seed, and must be a whole number, not {first!r}.")
    values = list(
        range(int(first), int(first) + seeds) if isinstance(seeds, int | np.integer) else np.atleast_1d(seeds)
    )
    if not values or not all(isinstance(seed, int | np.integer) and seed >= 0 for seed in values):
        raise InputError(f"seeds must be a number of draws from 1, or whole numbers from 0, not {seeds!r}.")
    return list(dict.fromkeys(map(int, values)))


def _draws(trials: list[Trial], problem: Problem) -> pd.DataFrame:
    tables = [
        pd.DataFrame({"n_labels": trial.n_labels, "seed": trial.seed, "fold": trial.fold, "row": trial.labeled})
        for trial in trials
    ]
    draws = pd.concat(tables, ignore_index=True)
    return draws.assign(label=problem.labels_at(draws["row"].to_numpy()))

"""What holds for every method. Each check takes a `Case`, and raises an `AssertionError` if it does not hold."""

import functools
import tempfile
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from unittest import mock

import numpy as np
import torch
from sklearn.base import clone

from semisup.base.errors import InputError, SemisupWarning
from semisup.data.tasks import CLASSIFY, CLUSTER, REGRESS, is_labeled
from semisup.engine.checkpoint import Checkpoint
from semisup.engine.loop import Loop
from semisup.engine.optimizer import Optimizer
from semisup.engine.run import Run
from semisup.estimators.catalogue import METHODS, checked_method
from semisup.estimators.loading import estimator_for, load
from semisup.estimators.scoring import scores
from semisup.methods.method import Method, NeuralMethod
from semisup.networks.blueprint import RAW
from semisup.testing.toys import as_numbers, links, make_run, offline, toy

_CHEAPEST_FIRST = ("tables", "graphs", "text", "images")


@dataclass
class Case:
    """A method on one kind of input, for one task."""

    method: Method
    kind: str
    task: str = CLASSIFY

    def toy(self, **details: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        X, y, truth = toy(self.kind, **details)
        return (X, as_numbers(y), as_numbers(truth)) if self.task == REGRESS else (X, y, truth)

    def estimator(self, **parameters: Any) -> Any:
        return estimator_for(self.task)(self.method, **{"random_state": 0, **offline(self.kind)} | parameters)

    def fit(self, steps: int = 24, **parameters: Any) -> Any:
        X, y, _ = self.toy()
        usual: dict[str, Any] = {"steps": steps, "batch_size": 8, "device": "cpu"}  # only a CPU repeats exactly
        return self.estimator(**usual | parameters).fit(X, y, **self.links)

    @property
    def links(self) -> dict[str, Any]:
        return links(self.kind)

    @functools.cached_property
    def fitted(self) -> Any:
        return self.fit()

    def bare_run(self, steps: int) -> Run:
        """A run with no batch norm, in which only a loss can carry the unlabelled rows to the model."""
        images, network = self.kind == "images", "mlp" if isinstance(self.method, NeuralMethod) else RAW
        X, y, _ = toy("images" if images else "tables", rows=200)
        y = (as_numbers(y) + np.sin(np.arange(len(y)))) / 10 if self.task == REGRESS else y
        return make_run(X.transpose(0, 3, 1, 2) / 255 if images else X, y, network, steps, batch_size=8)


def outputs_of(model: Any) -> np.ndarray:
    """For the training rows."""
    return model.predictions_ if model.task == REGRESS else model.label_distributions_


def learns_a_toy_problem(case: Case) -> None:
    X, _, truth = case.toy(seed=1)
    model, least = case.fit(steps=200, device="auto"), 0.7 if case.task == REGRESS else 0.9
    _, on_training, *_ = scores(
        model.model_.labels, model.training_guesses(), model.model_.labels.encode(truth, len(X))[1]
    ).values()
    score = min(model.score(X, truth, **case.links), on_training)
    assert score >= least, f"its score on three easy classes is {score:.0%}"
    if case.task != REGRESS:
        np.testing.assert_allclose(model.predicted(X, **case.links).values.sum(1), 1, atol=1e-5)


def same_seed_gives_the_same_model(case: Case) -> None:
    first = outputs_of(case.fitted)
    assert np.array_equal(outputs_of(case.fit()), first), "draw only from PyTorch's global generators"


def saved_equals_fitted_and_its_settings_repeat_the_run(case: Case) -> None:
    model, (X, y, _) = case.fit(random_state=None), case.toy()
    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        loaded = load(folder, device="cpu")
    expected = model.predicted(X, **case.links).values
    np.testing.assert_array_equal(loaded.predicted(X, **case.links).values, expected)
    if METHODS.get(case.method.name) is not type(case.method) or loaded.method != case.method:
        loaded.set_params(method=case.method)  # a saved model holds no code
    np.testing.assert_array_equal(clone(loaded).fit(X, y, **case.links).predicted(X, **case.links).values, expected)


def one_row_gets_the_prediction_it_gets_among_others(case: Case) -> None:
    X, _, _ = case.toy(seed=1)
    try:
        alone = case.fitted.predicted(X[:1]).values
    except InputError as error:
        assert case.kind == "graphs" and "transduction_" in str(error), "it cannot predict for a new row"
        return
    np.testing.assert_allclose(alone, case.fitted.predicted(X).values[:1], atol=5e-3, rtol=5e-3)


def killed_and_resumed_equals_unbroken(case: Case) -> None:
    unbroken, advance, steps = case.fitted, Loop.advance, []

    def dying_advance(loop: Loop, skip_to: int = 0) -> None:
        steps.append(loop.key)
        if len(steps) in (4, 17):
            raise MemoryError
        advance(loop, skip_to)

    with (
        mock.patch.object(Checkpoint, "due", True),
        mock.patch.object(Loop, "advance", dying_advance),
        tempfile.TemporaryDirectory() as folder,
    ):
        for _ in range(2):
            np.testing.assert_raises(MemoryError, case.fit, checkpoint_dir=folder)
        resumed = case.fit(checkpoint_dir=folder)
    assert len(steps) == unbroken.training_["steps"] + 2, "a step was run twice"
    same = np.array_equal(outputs_of(resumed), outputs_of(unbroken))
    assert same and resumed.curves_.equals(unbroken.curves_), "keep all that changes in the stage's state_dict"


def unlabeled_rows_change_the_model(case: Case) -> None:
    def learnt(half: int) -> torch.Tensor:
        run = case.bare_run(steps=100)
        run.data.unlabeled = run.data.unlabeled[half::2]
        return run.execute(case.method.run).scores(run.data.rows)

    assert not torch.allclose(learnt(0), learnt(1), atol=1e-4), "its unlabelled term has no effect"


def keeps_seeds_in_their_clusters(case: Case) -> None:
    X, y, _ = case.toy()
    y = np.array(["c", "a", "b", None], dtype=object)[np.where(y == 1, -1, y)]
    model = case.estimator(n_clusters=3).fit(X, y)
    assert model.cluster_names_.tolist() == ["b", "c", "cluster 1"], "the seeds' classes are not the first clusters"
    assert (model.labels_ == np.array([1, 2, 0])[np.arange(len(y)) % 3]).mean() >= 0.9, "it missed the third class"


def unlabeled_rows_change_nothing(case: Case) -> None:
    X, y, _ = case.toy()
    alone = clone(case.fitted).fit(X[: is_labeled(y).sum()], y[is_labeled(y)])
    np.testing.assert_array_equal(alone.predicted(X).values, case.fitted.predicted(X).values)


def each_update_changes_its_own_parameters_and_none_is_left_out(case: Case) -> None:
    start, loops, changed = Loop.__init__, [], set()

    def watched_start(loop: Loop, *arguments: Any) -> None:
        start(loop, *arguments)
        loops.append(loop)
        for optimizer in loop.optimizers.values():
            vars(optimizer)["minimize"] = functools.partial(watched_minimize, loop, optimizer)

    def watched_minimize(loop: Loop, optimizer: Optimizer, *arguments: Any) -> None:
        before = {parameter: parameter.clone() for parameter in loop.stage.parameters()}
        type(optimizer).minimize(optimizer, *arguments)
        moved = {parameter for parameter, old in before.items() if not torch.equal(parameter, old)}
        assert moved <= set(optimizer.parameters), "an update changed another optimiser's parameters"
        assert all(parameter.grad is None for parameter in before), "a gradient was left behind"
        changed.update(moved)

    with mock.patch.object(Loop, "__init__", watched_start):
        case.bare_run(steps=12).execute(case.method.run)
    named = [pair for loop in loops for pair in loop.stage.named_parameters()]
    idle = sorted({name for name, parameter in named if parameter.requires_grad and parameter not in changed})
    assert not idle, f"these are never trained: {', '.join(idle)}"


def works_with_one_label_a_class_and_with_no_unlabeled_row(case: Case) -> None:
    X, y, truth = case.toy(rows=30, labels=1)
    for labels in (y, truth):
        model = case.estimator(steps=8).fit(X, labels, **links(case.kind, 30))
        assert np.isfinite(outputs_of(model)).all(), "its predictions are not finite"


def kinds_of(method: Method | type[Method], task: str = CLASSIFY) -> list[str]:
    return [kind for kind in _CHEAPEST_FIRST if kind in method.inputs and (kind, task) != ("graphs", CLUSTER)]


def checks_for(case: Case) -> list[Callable[[Case], None]]:
    """Those that do not depend on the kind of input run on the cheapest only."""
    method, cheapest = case.method, case.kind == kinds_of(case.method)[0]
    neural = method.has_steps(RAW)
    applies = {
        learns_a_toy_problem: True,
        same_seed_gives_the_same_model: True,
        saved_equals_fitted_and_its_settings_repeat_the_run: True,
        one_row_gets_the_prediction_it_gets_among_others: True,
        killed_and_resumed_equals_unbroken: neural,
        unlabeled_rows_change_the_model: method.uses_unlabeled and cheapest and case.task != CLUSTER,
        keeps_seeds_in_their_clusters: case.task == CLUSTER,
        unlabeled_rows_change_nothing: not method.uses_unlabeled,
        each_update_changes_its_own_parameters_and_none_is_left_out: neural and cheapest,
        works_with_one_label_a_class_and_with_no_unlabeled_row: cheapest or case.kind == "graphs",
    }
    return [check for check, wanted in applies.items() if wanted]


def check_method(method: Method | type[Method] | str, inputs: list[str] | None = None) -> None:
    """Run the shared checks on made-up data, for each of the method's tasks, on each kind of input or on `inputs`.

    It raises one `AssertionError` that names every check that failed. Nothing is downloaded.
    """
    method = checked_method(method)
    if unknown := set(inputs or ()) - set(kinds_of(method)):
        raise InputError(f"inputs must be among {kinds_of(method)}, not {sorted(unknown)}.")
    failures: dict[str, Exception] = {}
    cases = [Case(method, kind, task) for task in method.tasks for kind in kinds_of(method, task)]
    for case in (case for case in cases if case.kind in (inputs or method.inputs)):
        for check in checks_for(case):
            try:
                with (
                    warnings.catch_warnings(action="ignore", category=SemisupWarning),
                    torch.random.fork_rng(devices=[]),
                ):
                    check(case)
            except Exception as error:
                failures[f"{check.__name__} on {case.kind}" + f", to {case.task}" * (len(method.tasks) > 1)] = error
    if failures:
        lines = [f"- {name}: {str(error).strip() or type(error).__name__}" for name, error in failures.items()]
        raise AssertionError("\n".join([f"{method.name} fails these checks:", *lines])) from next(
            iter(failures.values())
        )

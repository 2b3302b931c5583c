"""The course of a fit: choose, prepare, plan, train, predict."""

import contextlib
import dataclasses
import math
import numbers
import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from semisup.auto.text_guard import add_text_guard
from semisup.base.clock import Clock
from semisup.base.errors import InputError, listed, warn
from semisup.base.placement import choose_placement
from semisup.base.processes import join_processes
from semisup.data.dataset import Dataset
from semisup.data.inputs import digest
from semisup.data.labels import as_text
from semisup.data.tasks import CLASSIFY
from semisup.engine.board import Board
from semisup.engine.checkpoint import Checkpoint
from semisup.engine.plan import Cost, Plan
from semisup.engine.randomness import own_generators, reseed
from semisup.engine.rehearsal import plan_for_budget
from semisup.engine.run import Run
from semisup.estimators.catalogue import METHODS, checked_method
from semisup.estimators.model import Model, Predicted
from semisup.estimators.options import Options
from semisup.estimators.overview import Overview
from semisup.estimators.preparing import Prepared, Preparing
from semisup.estimators.problem import Problem
from semisup.estimators.scoring import scores
from semisup.learners.on_graphs import bound_to_graph
from semisup.methods.method import Method
from semisup.networks.blueprint import CUSTOM, RAW, Blueprint
from semisup.networks.predictor import Predictor

_NOT_RESOLVED = ("checkpoint_dir", "resume", "tensorboard", "verbose")


@dataclass
class Fitted:
    model: Model
    predicted: Predicted
    curves: list[dict[str, Any]]
    overview: Overview
    findings: dict[str, Any]
    warnings: list[str]
    test: dict[str, Any] | None = None
    on_test: np.ndarray | None = None
    alone_on_test: torch.Tensor | None = None
    """The test rows' scores by the labels-only model, if the method has one."""
    assigned: np.ndarray | None = None


class Fitting(ABC):
    """Each task says what it makes of the result, and may add to the training."""

    def __init__(self, options: Options, problem: Problem, clock: Clock) -> None:
        self.options, self.problem, self.clock = options, problem, clock
        self.method = checked_method(options.method)
        if problem.task.name not in self.method.tasks:
            able = [name for name, method in METHODS.items() if problem.task.name in method.tasks]
            raise InputError(
                f"The method {self.method.name!r} is for the task {' or '.join(self.method.tasks)}, "
                f"not {problem.task.name}. Choose from {listed(able)}."
            )
        kind = problem.inputs.kind if problem.adjacency is None else "graphs"
        if kind not in self.method.inputs:
            takes, hint = " or ".join(self.method.inputs), " Leave out the edges, or use 'auto' or a graph method."
            raise InputError(
                f"The method {self.method.name!r} takes {takes}, but the data is {kind}." + hint * (kind == "graphs")
            )
        self.method.check_size(len(problem.inputs))
        self.placement = choose_placement(options.device, options.precision)
        self.processes = join_processes(self.placement.device)
        clock.verbose = clock.verbose if self.processes.is_first else False
        self.checkpoint = Checkpoint(options.checkpoint_dir, self.processes)

    def usual_steps(self, run: Run) -> int:
        return self.method.usual_steps(run)

    def train(self, run: Run) -> Predictor:
        return self.method.run(run)

    @abstractmethod
    def review(self, fitted: Fitted, run: Run) -> None:
        """Add the task's findings and warnings."""

    def fit(self) -> Fitted:
        preparing = Preparing(self.options, self.method, self.problem, self.placement, self.clock)
        candidates = preparing.candidates()
        self._check_batch_size()
        if self.checkpoint.path is not None:
            self.checkpoint.open(self._identity(), self.options.resume)
        seed = self.checkpoint.entries.setdefault("seed", self.processes.from_first(seed_of(self.options.random_state)))
        with own_generators(self.placement.device), self.placement.serving_graphs():
            reseed(self.placement.device, seed, "prepare")
            prepared = preparing.first_that_fits(candidates, self.checkpoint)
            data = preparing.dataset(prepared)
            own = self.method.own_networks.get(data.rows.form) if prepared.network == RAW else None
            blueprint = Blueprint.for_rows(own or prepared.network, data.rows, data.task.outputs)
            overview = Overview.of(prepared.rows, self.problem.codes)
            batch_size = self._batch_size(data, blueprint)
            run = Run(
                data, blueprint, Plan(0), batch_size, seed, self.placement, self.processes, self.clock, self.checkpoint
            )
            run.findings |= {"own_network": own} if own else {}
            if self.method.has_steps(blueprint.name):
                run.plan = self._plan(run, prepared)
            else:
                self.method.fit_into(self.clock.budget)
            with contextlib.ExitStack() as closing:
                if self.options.tensorboard is not None and self.processes.is_first:
                    run.board = closing.enter_context(contextlib.closing(Board(self.options.tensorboard)))
                predictor = run.execute(self.train)
        if self.problem.schema.kind == "graphs":
            predictor = bound_to_graph(predictor, prepared.rows.to(self.placement.device), data.task)
        if self.method.is_automatic and data.task.name == CLASSIFY and self.problem.inputs.kind == "text":
            prepare = partial(prepared.preparation.prepare, placement=self.placement, clock=Clock())
            predictor = add_text_guard(predictor, data, prepare)
        parts = data.task.name, self.problem.schema, self.problem.labels, prepared.preparation, predictor
        model = Model(*parts, self._resolved(run, prepared), training={}, placement=self.placement)
        return self._conclude(model, run, prepared, overview)

    def _check_batch_size(self) -> None:
        count, given = self.processes.count, self.options.batch_size
        if given is not None and given % count:
            raise InputError(
                f"batch_size is the total over {count} processes, so it must be a multiple of {count}, not {given}."
            )

    def _batch_size(self, data: Dataset, blueprint: Blueprint) -> int:
        count = self.processes.count
        return int(self.options.batch_size or math.ceil(self.method.batch_size_for(data, blueprint) / count) * count)

    def _identity(self) -> dict[str, Any]:
        digests = {f"#{name}": value for name, value in self.problem.digests().items()}
        return settings_as_text(self.options, self.method) | {"processes": str(self.processes.count)} | digests

    def _plan(self, run: Run, prepared: Prepared) -> Plan:
        if stored := self.checkpoint.entries.get("plan"):
            return Plan(**stored | {"costs": [Cost(**cost) for cost in stored["costs"]]})
        steps = self.options.steps and int(self.options.steps)
        if self.clock.budget is None:
            plan = Plan(steps or self.usual_steps(run))
        else:
            whole, rows = self.method.whole_graph, len(prepared.rows) + len(prepared.test or ())
            rows = rows if run.data.rows.nodes else math.ceil(rows / self.processes.count)
            most = steps or (self.usual_steps(run) if whole else None)
            plan = plan_for_budget(run, self.train, most, rows, whole)
        self.checkpoint.entries["plan"] = dataclasses.asdict(plan)
        return plan

    def _resolved(self, run: Run, prepared: Prepared) -> dict[str, Any]:
        representation, prior = prepared.representation, self.options.class_prior
        if prior is not None and not isinstance(prior, str):
            prior = {as_text(name): float(share) for name, share in prior.items()}
        return {
            "method": self.method.name,
            "method_settings": self.method.get_params(),
            "network": representation.network if isinstance(representation.network, str) else CUSTOM,
            "finetune": bool(representation.finetune),
            "image_size": representation.image_size,
            "steps": run.plan.steps or None,
            "batch_size": run.batch_size,
            "precision": self.placement.precision,
            "class_prior": prior,
            "unlabeled_value": self.options.unlabeled_value,
            "check_task": bool(self.options.check_task),
            "random_state": run.seed,
        }

    def _conclude(self, model: Model, run: Run, prepared: Prepared, overview: Overview) -> Fitted:
        problem, unhurried = self.problem, replace(self.clock, budget=None)  # a trained model is never thrown away
        findings = {"representation": prepared.representation.reason, **run.findings}
        fitted = Fitted(
            model,
            model.predict_prepared(prepared.rows, unhurried, self.processes),
            run.curves,
            overview,
            findings,
            run.warnings,
        )
        if prepared.test is not None and problem.test is not None:
            fitted.on_test = model.predict_prepared(prepared.test, unhurried, self.processes).values
            fitted.test = scores(model.labels, fitted.on_test, problem.test.truth)
            if run.labels_alone is not None:
                fitted.alone_on_test = run.labels_alone.scores(prepared.test.to(self.placement.device))
        if problem.test_overlap_count:
            fitted.test = (fitted.test or {"n": 0}) | {"n_overlapping": problem.test_overlap_count}
        findings["n_suggested"] = int(problem.suggested_mask[problem.labeled].sum())
        if problem.validation_overlap_count:
            findings["n_overlapping_validation"] = problem.validation_overlap_count
        self.review(fitted, run)
        if prepared.representation.hurried:
            fitted.warnings.append(f"{prepared.representation.reason} More time will probably give a better model.")
        for message in fitted.warnings if self.processes.is_first else ():
            warn(message)
        model.training = {
            "n_labeled": len(problem.labeled),
            "n_unlabeled": len(problem.unlabeled),
            "steps": run.steps_run,
            "steps_skipped": run.steps_skipped,
            "seconds": round(self.clock.elapsed, 2),
            "time_budget": self.clock.budget,
            "device": str(self.placement.device),
            "processes": self.processes.count,
            "threads": torch.get_num_threads(),
            "warnings": fitted.warnings,
            "findings": fitted.findings,
        }
        return fitted


def settings_as_text(options: Options, method: Method) -> dict[str, str]:
    """The settings that decide a result, spelt the same in every run."""
    names = [field.name for field in dataclasses.fields(options) if field.name not in (*_NOT_RESOLVED, "device")]
    values = {name: getattr(options, name) for name in names} | method.get_params() | {"method": method.name}
    if isinstance(module := options.network, nn.Module):
        weights = [value for value in module.state_dict().values() if not nn.parameter.is_lazy(value)]
        values["network"] = f"module {digest(module, *(w.float().cpu().numpy() for w in weights)).hex()[:8]}"
    if isinstance(values["random_state"], np.random.RandomState | np.random.Generator):
        values["random_state"] = "a generator"
    return {name: as_text(getattr(value, "__qualname__", value)) for name, value in values.items()}


def seed_of(random_state: Any) -> int:
    if random_state is None:
        return secrets.randbits(31)
    if isinstance(random_state, np.random.RandomState | np.random.Generator):
        return int.from_bytes(random_state.bytes(4)) >> 1
    if isinstance(random_state, numbers.Integral) and 0 <= int(random_state) < 2**63:
        return int(random_state)
    raise InputError(f"random_state must be None, a whole number from 0 or a NumPy generator, not {random_state!r}.")

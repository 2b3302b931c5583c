"""Measuring what a method costs, by running it for a moment on a few rows."""

import itertools
import statistics
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from semisup.engine.cuda_graph import WARMUP_STEPS
from semisup.engine.loop import Loop
from semisup.engine.plan import Cost, Plan
from semisup.engine.run import CLEAN_ROWS, Run
from semisup.engine.stage import Stage
from semisup.networks.predictor import Predictor

_BUDGET_SHARE = 0.02
_LONGEST = 20.0
_LEAST_STEPS = 3
_GRAPH_STEPS_PER_TIMING = 20
_MOST_STEPS = 10**9


class Rehearsal(Run):
    """A run whose stages stop as soon as their pace is known. Nothing that it trains is kept."""

    is_rehearsal = True

    def __init__(self, run: Run, whole: bool) -> None:
        self.whole, data = whole, run.data if whole else run.data.thinned(CLEAN_ROWS)
        super().__init__(data, run.blueprint, Plan(10**6), run.batch_size, run.seed, run.placement, run.processes)
        assert run.clock.budget is not None
        self.allowance = min(_LONGEST, _BUDGET_SHARE * run.clock.budget)
        self.growth = len(run.data.unlabeled) / len(data.unlabeled)
        self.validation_rows = len(run.data.validation[0]) if run.data.validation else 0
        self.costs: list[Cost] = []
        self.likely_steps, self.was_asked_for_steps = self.plan.steps, False
        self._measured: dict[type, tuple[Cost, Predictor]] = {}

    def total_steps(self) -> int:
        self.was_asked_for_steps = True
        return self.likely_steps

    def _fit(self, key: str, stage: Stage, share: float) -> Predictor:
        if type(stage) not in self._measured:
            self._measured[type(stage)] = self._measure(key, stage, share)
        cost, predictor = self._measured[type(stage)]
        self.costs.append(replace(cost, key=key, share=share))
        return predictor

    def _once[T](self, key: str, function: Callable[[], T]) -> T:
        result, seconds = self.timed(function)
        self.costs.append(Cost(key, seconds * self.growth))
        return self.processes.from_first(result)

    def _measure(self, key: str, stage: Stage, share: float) -> tuple[Cost, Predictor]:
        loop = Loop(key, stage, self.plan.steps)
        # By the last round, and halfway through a phase, all of a method's terms are on.
        for number in sorted({0, stage.rounds - 1}):
            _, round_seconds = self.timed(partial(stage.start_round, number))
        loop.at.rounds_started, per_step, capture_seconds = stage.rounds, 0.0, 0.0
        for start, end in itertools.pairwise(stage.phases):
            loop.at.step = round(loop.steps * (start + end) / 2)
            if loop.uses_cuda_graph:
                _advance(loop, WARMUP_STEPS)
                capture_seconds += self.timed(loop.advance)[1]
            per_step += (end - start) * self._pace(loop, share * (end - start))
        predictor, seconds = self.timed(stage.predictor)
        fixed = seconds + capture_seconds + stage.rounds * round_seconds * stage.round_growth(self.growth)
        validation = 0.0
        if self.validation_rows and stage.classifies and self.whole:
            validation = self.timed(stage.quality)[1]
        elif self.validation_rows and stage.classifies:
            validation = seconds + self.seconds_to_predict(predictor, self.validation_rows)
        return Cost(key, fixed + validation, share, per_step, validation), predictor

    def _pace(self, loop: Loop, share: float) -> float:
        _, first = self.timed(loop.advance)  # it allocates memory and picks kernels
        # A GPU runs one step while the host prepares the next, which timing single steps would prevent.
        count = _GRAPH_STEPS_PER_TIMING if loop.uses_cuda_graph and first < self.allowance / 50 else 1
        paces = [first] if first > 5 * self.allowance else []
        while (
            not paces
            or sum(paces) < self.allowance * share
            or (len(paces) < _LEAST_STEPS and sum(paces) < self.allowance)
        ):
            paces.append(self.timed(partial(_advance, loop, count))[1])
        return statistics.fmean(paces[len(paces) // 4 :]) / count


def _advance(loop: Loop, step_count: int) -> None:
    for _ in range(step_count):
        loop.advance()


def plan_for_budget(
    run: Run, method: Callable[[Run], Predictor], most_steps: int | None, rows_to_predict: int, whole: bool = False
) -> Plan:
    """The longest schedule, up to `most_steps`, that leaves time to predict for `rows_to_predict` rows.

    With `whole`, a step's cost grows with the data, so the rehearsal gets all of it.
    """
    rehearsal = Rehearsal(run, whole)
    predictor = rehearsal.execute(method)
    prediction = Cost("", rehearsal.seconds_to_predict(predictor, rows_to_predict))

    def planned() -> Plan:
        costs = [*rehearsal.costs, prediction]
        plan = Plan(most_steps or _MOST_STEPS, costs, rehearsal.validation_rows, run.batch_size)
        plan.fit_into(run.clock)
        return run.processes.from_first(plan)

    if rehearsal.was_asked_for_steps:  # the paces are known by now, so this trains nothing
        rehearsal.likely_steps, rehearsal.costs = planned().steps, []
        rehearsal.execute(method)
    return planned()

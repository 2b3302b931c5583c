"""Turning a time budget into a number of steps, and keeping to it."""

import bisect
import statistics
from collections import deque
from dataclasses import dataclass, field

from semisup.base.clock import Clock
from semisup.engine.loop import validation_interval

# A run is planned to end early, and skips steps only once it is this late, so most runs can be repeated.
_PLANNED_END = 0.96
_LATEST_END = 1.04
_RECENT_STEPS = 9


def stage_steps(total: int, before: float, share: float) -> int:
    """Rounded so that the stages add up to `total`, given that each needs one step."""
    return max(1, round(total * (before + share)) - round(total * before))


@dataclass
class Cost:
    """What a piece of a run takes, in seconds."""

    key: str
    fixed: float
    share: float = 0.0
    per_step: float = 0.0
    per_validation: float = 0.0


@dataclass
class Plan:
    steps: int
    costs: list[Cost] = field(default_factory=list)
    """In the run's order. Empty without a time budget."""
    validation_rows: int = 0
    batch_size: int = 1

    def __post_init__(self) -> None:
        self._slowdowns = deque([1.0] * _RECENT_STEPS, _RECENT_STEPS)

    def fit_into(self, clock: Clock) -> None:
        """Lower `steps` to what the time allows."""
        assert clock.budget is not None
        clock.require(self._seconds(self.costs, 1), "the least training, with a prediction for each row,")
        available = _PLANNED_END * clock.budget - clock.elapsed
        counts = range(1, self.steps + 1)
        self.steps = max(1, bisect.bisect(counts, available, key=lambda steps: self._seconds(self.costs, steps)))

    def steps_in_time(self, key: str, clock: Clock, step_seconds: float) -> float:
        """How many more steps the stage `key` can run, at its planned pace, before the run would be late.

        Its last step took `step_seconds`. If steps have slowed, so will the work that cannot be skipped.
        """
        position = next((i for i, cost in enumerate(self.costs) if cost.key == key), None)
        if position is None or clock.budget is None:
            return float("inf")
        own, later = self.costs[position], self.costs[position + 1 :]
        self._slowdowns.append(step_seconds / own.per_step)
        pace = (self._seconds([own], self.steps) - own.fixed) / stage_steps(self.steps, 0, own.share)
        unskippable = own.fixed + self._seconds(later, 1) + own.per_validation + own.per_step
        delay = unskippable * max(0, statistics.median(self._slowdowns) - 1)
        return (
            _LATEST_END * clock.budget - clock.elapsed - own.fixed - self._seconds(later, self.steps) - delay
        ) / pace

    def _seconds(self, costs: list[Cost], total: int) -> float:
        seconds = 0.0
        for cost in costs:
            steps = stage_steps(total, 0, cost.share)
            validations = 1 + steps // validation_interval(steps, self.validation_rows, self.batch_size)
            seconds += cost.fixed + steps * cost.per_step + validations * cost.per_validation
        return seconds

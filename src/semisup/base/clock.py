"""The time that a fit has, and the progress bars that show it."""

import contextlib
import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tqdm.auto import tqdm

from semisup.base.errors import BudgetError

# Below this many seconds, start-up costs dominate, so a budget is an aim and nothing is refused.
SHORTEST_FIRM_BUDGET = 10.0
_SECONDS_TO_TRUST_A_PACE = 0.7


@dataclass
class Clock:
    budget: float | None = None
    verbose: bool | None = False
    """None shows progress only where a terminal or notebook is watching."""
    started: float = field(default_factory=time.perf_counter)
    share: float = 1.0
    """The share of the budget by which the present work has to end."""
    extra: float = 0.0

    @property
    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    @contextlib.contextmanager
    def followed_by(self, extra: float) -> Iterator[None]:
        """Count on `extra` times as much of the same work afterwards."""
        self.extra = extra
        try:
            yield
        finally:
            self.extra = 0.0

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Leave a download out of the budget."""
        began = time.perf_counter()
        try:
            yield
        finally:
            self.started += time.perf_counter() - began

    def require(self, seconds: float, work: str) -> None:
        """Refuse work that would overrun the budget, before the time is lost."""
        if self.budget is None:
            return
        needed = self.elapsed + seconds
        limit = self.share * self.budget if self.share < 1 else 1.1 * max(self.budget, SHORTEST_FIRM_BUDGET)
        if needed > limit:
            raise BudgetError(
                f"A time budget of {self.budget:g} s is too short: {work} takes about {seconds:.0f} s here. "
                f"Allow {math.ceil(1.5 * needed)} s or more, or choose a smaller network."
            )

    @property
    def shows_progress(self) -> bool:
        return _is_interactive() if self.verbose is None else self.verbose

    def bar(self, work: str, total: float) -> tqdm:
        return tqdm(
            desc=work,
            total=total,
            disable=not self.shows_progress,
            leave=False,
            mininterval=0.2 if _is_interactive() else 5,
            smoothing=0.05,
            bar_format="{desc} {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} left{postfix}",
        )

    def track(self, work: str, costs: Sequence[float]) -> Iterator[int]:
        """Count through pieces of work of the given relative costs, within the budget."""
        total = float(sum(costs))
        left = total * (1 + self.extra)
        with self.bar(work, total) as bar:
            timed_from, timed_cost = 0.0, 0.0
            for piece, cost in enumerate(costs):
                yield piece
                bar.update(cost)
                left -= cost
                if piece == 0:  # the first piece pays for warming up
                    timed_from = self.elapsed
                    continue
                timed_cost += cost
                seconds = self.elapsed - timed_from
                if seconds > _SECONDS_TO_TRUST_A_PACE and piece < len(costs) - 1:
                    self.require(seconds * left / timed_cost, work)

    def chunks(self, work: str, rows: int, size: int) -> Iterator[slice]:
        starts = range(0, rows, size)
        for piece in self.track(work, [min(size, rows - start) for start in starts]):
            yield slice(starts[piece], starts[piece] + size)


def _is_interactive() -> bool:
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)

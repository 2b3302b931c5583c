"""The figures that steps report, averaged into curves."""

import math
from typing import Any

import torch
from torch import Tensor

from semisup.base.errors import DivergenceError
from semisup.base.processes import Processes

_POINTS = 100


class Curves:
    """Figures stay on the device until `flush`, so that a step never waits for it."""

    def __init__(self, key: str, steps: int, processes: Processes) -> None:
        self.key, self.steps, self.processes = key, steps, processes
        self.sums: dict[int, dict[str, list[float]]] = {}
        self._pending: list[tuple[int, str, Tensor]] = []

    def add(self, step: int, name: str, value: Tensor) -> None:
        self._pending.append((step, name, value.detach()))

    def record(self, step: int, name: str, value: float) -> None:
        width = math.ceil(self.steps / _POINTS)
        total = self.sums.setdefault(min(self.steps, (step // width + 1) * width), {}).setdefault(name, [0.0, 0])
        total[0] += value
        total[1] += 1

    def flush(self) -> dict[str, float]:
        """Fetch the waiting figures, stop if a loss is not finite, and return the latest of each."""
        pending, self._pending = self._pending, []
        if not pending:
            return {}
        values = self.processes.mean(torch.stack([value.float() for _, _, value in pending])).tolist()
        for (step, name, _), value in zip(pending, values, strict=True):
            if name.endswith("loss") and not math.isfinite(value):
                raise self.divergence(f"its {name} became {value}", step)
            self.record(step, name, value)
        return {name: value for (_, name, _), value in zip(pending, values, strict=True)}

    def divergence(self, symptom: str, step: int) -> DivergenceError:
        return DivergenceError(
            f"Training stopped at step {step + 1} of the stage {self.key!r}: {symptom}. "
            "Try a lower learning_rate, clip=1.0 or precision='float32'."
        )

    def points(self) -> list[dict[str, Any]]:
        return [
            {
                "stage": self.key,
                "step": step,
                **{name: total / count for name, (total, count) in sums.items()},
            }
            for step, sums in self.sums.items()
        ]

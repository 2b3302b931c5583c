from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.losses.targets import confident
from semisup.methods.hybrid.fixmatch import GuessingStage, Thresholded
from semisup.networks.predictor import Predictor

_REMOVED = 1e-6
_LEAST_ENTROPY = 0.05


@documented
@dataclass(kw_only=True)
class DARP(Thresholded):
    """FixMatch whose guesses are refined, so that the large classes take no more than their share of the rows.

        minimise Σ_i KL(q_i, p_i) / H(p_i), where class k has the expected count M_k in all

    p_i is row i's latest prediction. Of each class's predictions, only the largest `slack` * M_k are kept. The solution
    is q_ik ∝ p_ik exp(λ_k H(p_i)), so unsure rows move most. M follows `class_prior`, or else the labels' shares.

    Departures: λ is solved for some dozen times in a run, and applied to each batch's fresh predictions. M is not
    estimated from a confusion matrix.
    """

    name = "darp"
    family = "robust"
    citation = (
        "Kim et al. (2020), Distribution Aligning Refinery of Pseudo-label for Imbalanced Semi-supervised Learning"
    )

    start: float = setting(0.1, "The share of the run after which guesses are refined.", low=0, high=1)
    slack: float = setting(2.0, "How many times its expected count of predictions a class keeps.", low=1)
    solver_steps: int = setting(20, "The turns of scaling rows and columns.", low=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, DARPStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For long-tailed CIFAR-10, with `network="wrn-28-2"` and `batch_size=64`."""
        return cls.with_published_recipe(threshold=0.95, start=0.4, solver_steps=10, unlabeled_ratio=1)


def refined(probabilities: Tensor, cuts: Tensor, multipliers: Tensor) -> Tensor:
    kept = probabilities.where(probabilities >= cuts, _REMOVED * probabilities)
    return (kept.clamp(min=1e-30).log() + _entropies(probabilities) * multipliers).softmax(-1)


def solve(probabilities: Tensor, counts: Tensor, slack: float, steps: int) -> tuple[Tensor, Tensor]:
    """Each class's cut and λ, by Newton steps on all columns at once. `refined` keeps the rows' sums at 1."""
    last = (slack * counts).ceil().long().clamp(1, len(probabilities)) - 1
    cuts = probabilities.sort(0, descending=True).values.gather(0, last[None])[0]
    multipliers, entropies = torch.zeros_like(counts), _entropies(probabilities)
    for _ in range(steps):
        q = refined(probabilities, cuts, multipliers)
        slopes = (entropies * q * (1 - q)).sum(0) + 1e-6
        # Halved, since what one class loses the others gain.
        multipliers += ((counts - q.sum(0)) / slopes / 2).clamp(-2, 2)
    return cuts, multipliers


def _entropies(probabilities: Tensor) -> Tensor:
    return torch.special.entr(probabilities).sum(1, keepdim=True).clamp(min=_LEAST_ENTROPY)


class DARPStage(GuessingStage[DARP]):
    rounds = 40
    latest: Tensor
    """Each row's latest prediction, or zeros."""
    solution: Tensor

    def __init__(self, run: Run, method: DARP) -> None:
        super().__init__(run, method)
        self.register_buffer("latest", torch.zeros(len(run.data.rows), run.data.task.outputs))
        self.register_buffer("solution", torch.zeros(2, run.data.task.outputs))

    def start_round(self, index: int) -> None:
        seen = self.latest[self.latest.any(1)]
        if index >= self.method.start * self.rounds and len(seen):
            counts = len(seen) * sent(self.data.expected_shares(), seen.device)
            self.solution.copy_(torch.stack(solve(seen, counts, self.method.slack, self.method.solver_steps)))

    def pseudo_labels(self, probabilities: Tensor, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        rows, means = self.run.processes.mean_by_row(batch.unlabeled_index, probabilities)
        self.latest[rows] = F.normalize(means, p=1)
        return confident(refined(probabilities, *self.solution), self.method.threshold)

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.learners.vote import Vote
from semisup.methods.classical.wrapper import Wrapper
from semisup.networks.predictor import Predictor

_PAIRS = ((1, 2), (0, 2), (0, 1))


@documented
@dataclass(kw_only=True)
class TriTraining(Wrapper):
    """Three classifiers start from bootstrap samples, and each learns the rows on which the other two agree.

    e is that pair's error on the labelled rows where it agrees, and L the rows that it offers. A classifier is refitted
    on the labels and L only if e * |L| is less than at its last refit; L is thinned if that makes it so. L is chosen
    afresh each time. It stops when none changes, and predicts by vote.

    Departures: the bootstrap is within each class, so that none is lost. The guesses are weighed down, so that they
    cannot drown the labels.
    """

    name = "tri-training"
    citation = "Zhou and Li (2005), Tri-Training: Exploiting Unlabeled Data Using Three Classifiers"

    rounds: int = setting(10, "The most rounds.", low=1)

    def run(self, run: Run) -> Predictor:
        data, unlabeled = run.data, run.data.without_label()
        labels, given = data.targets[data.labeled], len(data.labeled)
        learner = self.learner_for(data.rows, data.labeled, labels, run.seed)
        samples = [bootstrap(labels) for _ in _PAIRS]
        models = [self.refit(learner, data.rows, data.labeled[sample], labels[sample], given) for sample in samples]
        first, last = Vote(list(models)), [(0.5, 0)] * 3
        run.reserve_time_for(first)
        guesses: dict[int, Tensor] = {}
        for _ in run.rounds(self.rounds if len(unlabeled) else 0, seconds=0):
            checks = [model.scores(data.rows, data.labeled).argmax(-1) for model in models]
            errors = [pair_error(checks[j], checks[k], labels) for j, k in _PAIRS]
            hopeful = [own for own in range(3) if errors[own] < last[own][0]]
            for needed in {other for own in hopeful for other in _PAIRS[own]} - guesses.keys():
                guesses[needed] = models[needed].scores(data.rows, unlabeled).argmax(-1)
            offers = {}
            for own in hopeful:
                j, k = _PAIRS[own]
                rows, targets = offered(guesses[j], guesses[k], errors[own], *last[own])
                if len(rows):
                    offers[own] = rows, targets
            for own, (rows, targets) in offers.items():
                index = torch.cat([data.labeled, unlabeled[rows]])
                models[own] = self.refit(learner, data.rows, index, torch.cat([labels, targets]), given)
                last[own] = errors[own], len(rows)
                guesses.pop(own, None)
            if not offers:
                break
        return run.best(first, Vote(models))

    @classmethod
    def paper(cls) -> Self:
        return cls(guess_weight=None)


def bootstrap(labels: Tensor) -> Tensor:
    """Positions drawn with replacement, as many from each class as it has."""
    (ordered, order), counts = labels.sort(stable=True), labels.bincount()
    starts = counts.cumsum(0) - counts
    return order[starts[ordered] + (torch.rand(len(labels), dtype=torch.float64) * counts[ordered]).long()]


def pair_error(first: Tensor, second: Tensor, labels: Tensor) -> float:
    agreed = first == second
    return float((first != labels)[agreed].float().mean()) if agreed.any() else 1.0


def offered(first: Tensor, second: Tensor, error: float, last_error: float, last_size: int) -> tuple[Tensor, Tensor]:
    """The rows that a pair with a lower `error` than before passes on, and their classes."""
    rows = (first == second).nonzero()[:, 0]
    least = error / (last_error - error)
    last_size = last_size or math.floor(least + 1)
    if len(rows) <= last_size:
        rows = rows[:0]
    elif error * len(rows) >= last_error * last_size:
        size = math.ceil(last_error * last_size / error - 1) if last_size > least else 0
        rows = rows[torch.randperm(len(rows))[:size]]
    return rows, first[rows]

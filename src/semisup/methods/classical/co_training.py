import numbers
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from semisup.base.errors import InputError
from semisup.base.settings import documented, setting
from semisup.data.dataset import Dataset
from semisup.data.headers import find_column
from semisup.engine.run import Run
from semisup.learners.blend import Blend
from semisup.learners.subset import SubsetPredictor, with_features
from semisup.losses.targets import rank_in_class
from semisup.methods.classical.wrapper import Wrapper
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class CoTraining(Wrapper):
    """Two classifiers see different columns, and each labels rows for both.

    In each round, each takes its surest rows of every class from a small random pool, in the classes' shares. They
    join the labels for good, and the pool is refilled. The product of the two classifiers' probabilities predicts.
    It works best when each view suffices and they are independent given the class.

    Departures: any number of classes. A row that the two claim for different classes stays in the pool. The guesses
    are weighed down, so that they cannot drown the labels.
    """

    name = "co-training"
    citation = "Blum and Mitchell (1998), Combining Labeled and Unlabeled Data with Co-Training"

    views: Any = setting(None, "Two lists of columns, by name or position. None splits the columns at random.")
    rounds: int = setting(30, "The most refits.", low=1)
    picks: int = setting(2, "The rows that a classifier takes in a round, per class on average.", low=1)
    pool: float = setting(10.0, "The pool's size, as a multiple of one classifier's picks.", low=1)

    def run(self, run: Run) -> Predictor:
        data, views = run.data, self.split(run.data)
        quotas = (self.picks * data.task.outputs * data.expected_shares()).round().clamp(min=1).long()
        size, given = round(self.pool * int(quotas.sum())), len(data.labeled)
        unlabeled = data.without_label()
        waiting = unlabeled[torch.randperm(len(unlabeled))[: size + 2 * self.rounds * int(quotas.sum())]]
        # From here on, positions are in these few rows.
        rows = [with_features(data.rows, torch.cat([data.labeled, waiting]), view) for view in views]
        index, targets, waiting = torch.arange(given), data.targets[data.labeled], given + torch.arange(len(waiting))
        learners = [self.learner_for(own, index, targets, run.seed) for own in rows]

        def refit() -> list[Predictor]:
            return [
                self.refit(learner, own, index, targets, given) for learner, own in zip(learners, rows, strict=True)
            ]

        def joined(pair: list[Predictor]) -> Predictor:
            return Blend(list(map(SubsetPredictor, pair, views)), [1.0, 1.0], torch.zeros(()))

        first = pair = refit()
        run.reserve_time_for(joined(pair))
        for _ in run.rounds(self.rounds, seconds=0):
            if not len(pool := waiting[:size]):
                break
            opinions = [model.scores(own, pool).softmax(-1) for model, own in zip(pair, rows, strict=True)]
            guesses = settled(*(surest(probabilities, quotas) for probabilities in opinions))
            if (guesses < 0).all():
                break
            index, targets = torch.cat([index, pool[guesses >= 0]]), torch.cat([targets, guesses[guesses >= 0]])
            waiting, pair = torch.cat([pool[guesses < 0], waiting[size:]]), refit()
        return run.best(joined(first), joined(pair))

    def split(self, data: Dataset) -> list[Tensor]:
        """Each view's features."""
        groups = torch.arange(data.rows.width) if data.rows.groups is None else data.rows.groups
        if self.views is None:
            columns = groups.unique()
            if len(columns) < 2:
                raise InputError(
                    "The method 'co-training' needs two columns or more to learn from. Try 'self-training'."
                )
            views = columns[torch.randperm(len(columns))].chunk(2)
        else:
            if not isinstance(self.views, list | tuple) or len(self.views) != 2:
                raise InputError(
                    f"views must be two lists of columns, such as [['a', 'b'], ['c']], not {self.views!r}."
                )
            views = tuple(_positions(view, data.column_groups or {}, int(groups.max()) + 1) for view in self.views)
        features = [torch.isin(groups, view).nonzero()[:, 0] for view in views]
        if not all(map(len, features)):
            raise InputError(f"Each of the views {self.views!r} needs a column that can be learnt from.")
        return features

    @classmethod
    def paper(cls) -> Self:
        """Four picks from a pool of 75, for two classes."""
        return cls(picks=2, pool=75 / 4, guess_weight=None)


def surest(probabilities: Tensor, quotas: Tensor) -> Tensor:
    """Each row's class, if it is among that class's quota of surest rows, or -1."""
    confidence, guess = probabilities.max(-1)
    return guess.where(rank_in_class(confidence, guess) < quotas[guess], -1)


def settled(first: Tensor, second: Tensor) -> Tensor:
    return torch.maximum(first, second).where((first < 0) | (second < 0) | (first == second), -1)


def _positions(view: Any, groups: dict[str, list[int]], count: int) -> Tensor:
    positions: list[int] = []
    for column in [view] if isinstance(view, str | numbers.Integral) else view:
        if isinstance(column, str):
            hint = "" if groups else "The data has no column names, so give positions."
            positions += list(groups.values())[find_column(list(groups), column, hint)]
        elif isinstance(column, numbers.Integral) and 0 <= int(column) < (len(groups) or count):
            positions += list(groups.values())[column] if groups else [int(column)]
        else:
            raise InputError(
                f"views holds {column!r}. Give names, or positions from 0 to {(len(groups) or count) - 1}."
            )
    return torch.tensor(positions, dtype=torch.long)

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import scipy.sparse
import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.data.rows import Rows, evenly, product, total_variance
from semisup.engine.run import Run
from semisup.learners.kernel import KernelPredictor, gaussian_kernel, nystroem_map
from semisup.learners.linear import LinearPredictor, matrix_scores
from semisup.methods.method import Method
from semisup.networks.predictor import Predictor

type Matrix = np.ndarray | scipy.sparse.csr_array
_SCORE_SCALE = 4.0
"""A margin of 1 counts as this log-odds. An SVM has no probabilities of its own."""
_STEPS, _MOST_SWITCHINGS = 10, 3


@documented
@dataclass(kw_only=True)
class TSVM(Method):
    """A transductive SVM: choose labels for the unlabelled rows, and a boundary, so that the margin is widest.

        minimise |w|² / 2 + cost * (sum over x of hinge(y f(x))² + weight * sum over u of hinge(guess * f(u))²)

    Each class is set against the rest, and a fixed share of the unlabelled rows has to be on its side:
    that of `class_prior`, or of the labels. The unlabelled rows' cost starts tiny and doubles. At each cost, guesses
    are switched wherever that lowers the objective, and the SVM is refitted.

    Departures: the hinge is squared and all useful switches are made at once, as in Sindhwani and Keerthi (2006).
    The Gaussian kernel is approximated through landmark rows. Its probabilities are not calibrated.
    """

    name = "tsvm"
    family = "classical"
    citation = "Joachims (1999), Transductive Inference for Text Classification using Support Vector Machines"

    kernel: Literal["auto", "linear", "rbf"] = setting("auto", "'auto' is linear for sparse rows, else Gaussian.")
    cost: float = setting(10.0, "The cost of a labelled row's margin error.", above=0)
    weight: float = setting(1.0, "The unlabelled rows' final total cost, as a multiple of the labelled rows'.", low=0)
    stages: int = setting(10, "How often their cost doubles on the way.", low=1)
    sharpness: float = setting(1.0, "The kernel's gamma, times the rows' total variance.", above=0)
    landmarks: int = setting(500, "The rows that approximate the kernel.", low=1)
    most_rows: int = setting(30_000, "The most unlabelled rows that are used.", low=1)

    def run(self, run: Run) -> Predictor:
        data, unlabeled = run.data, evenly(run.data.without_label(), self.most_rows)
        given, signs = len(data.labeled), 2 * data.one_hot(data.targets[data.labeled]) - 1
        points, as_predictor = self.features(data.rows, data.labeled, unlabeled)
        weights = torch.zeros(points.shape[1] + 1, data.task.outputs)
        weights = fit_svm(points[:given], signs, torch.full((given,), self.cost), weights, 10 * _STEPS)
        first = as_predictor(_SCORE_SCALE * weights)
        run.reserve_time_for(first)

        pool, shares, guesses = points[given:], data.expected_shares(), torch.zeros(0)
        for stage in run.rounds(self.stages if len(unlabeled) and self.weight else 0, seconds=0):
            each = self.weight * given / len(unlabeled) / 2 ** (self.stages - 1 - stage)
            costs = self.cost * torch.cat([torch.ones(given), torch.full((len(unlabeled),), each)])
            for switching in range(_MOST_SWITCHINGS):
                before, guesses = guesses, balanced_signs(matrix_scores(pool, weights), shares)
                if switching and torch.equal(before, guesses):
                    break
                weights = fit_svm(points, torch.cat([signs, guesses]), costs, weights, _STEPS)
        return run.best(first, as_predictor(_SCORE_SCALE * weights))

    def features(self, rows: Rows, labeled: Tensor, unlabeled: Tensor) -> tuple[Matrix, Callable[[Tensor], Predictor]]:
        """The rows as the linear SVM sees them, and the way from its weights to a predictor."""
        index = torch.cat([labeled, unlabeled])
        spread = total_variance(rows.matrix(evenly(index, 4096)))
        if self.kernel == "linear" or (self.kernel == "auto" and rows.form == "sparse"):
            points, center = rows.matrix(index), torch.zeros(rows.width)
            if isinstance(points, np.ndarray):
                center = torch.from_numpy(points.mean(0))
                points = points - center.numpy()
            points = points * np.float32(spread**-0.5)

            def linear(weights: Tensor) -> Predictor:
                slopes = weights[:-1] * spread**-0.5
                return LinearPredictor(torch.cat([slopes, weights[-1:] - center @ slopes]))

            return points, linear
        known = evenly(labeled, (self.landmarks + 1) // 2 if len(unlabeled) else self.landmarks)
        landmarks = rows[torch.cat([known, evenly(unlabeled, self.landmarks - len(known))])].flatten(1).cpu()
        gamma = self.sharpness / spread
        mapping = nystroem_map(landmarks, gamma)
        parts = [gaussian_kernel(rows[part].flatten(1).cpu(), landmarks, gamma) @ mapping for part in index.split(2048)]
        mapped = torch.cat(parts)
        middle = mapped.mean(0)

        def kernel(weights: Tensor) -> Predictor:
            bias = weights[-1:] - middle @ weights[:-1]
            return KernelPredictor(landmarks, gamma, torch.cat([mapping @ weights[:-1], bias]))

        return mapped.sub_(middle).numpy(), kernel

    @classmethod
    def paper(cls) -> Self:
        """A linear SVM, as for the paper's texts."""
        return cls(kernel="linear", stages=20)


def balanced_signs(scores: Tensor, shares: Tensor) -> Tensor:
    """1 for each class's share of highest scores, else -1. No switch of two guesses can improve on that."""
    signs = torch.full_like(scores.T, -1, memory_format=torch.contiguous_format)
    for own, column, share in zip(signs, scores.T, shares.tolist(), strict=True):
        own[column.topk(round(share * len(scores)), sorted=False).indices] = 1
    return signs.T


def objective(points: Matrix, signs: Tensor, costs: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The sum of the classes' objectives, and its gradient. The bias is free."""
    slack = F.relu(1 - signs * matrix_scores(points, weights))
    weighted = slack * costs[:, None]
    value = weights[:-1].square().sum() / 2 + (weighted * slack).sum()
    errors = weighted.mul_(signs).mul_(-2)
    return value, torch.cat([weights[:-1] + product(points.T, errors), errors.sum(0, keepdim=True)])


def fit_svm(points: Matrix, signs: Tensor, costs: Tensor, start: Tensor, steps: int) -> Tensor:
    weights = start.clone()
    solver = torch.optim.LBFGS([weights], max_iter=steps, history_size=10, line_search_fn="strong_wolfe")

    def evaluate() -> Tensor:
        value, weights.grad = objective(points, signs, costs, weights)
        return value

    solver.step(evaluate)
    return weights.detach()

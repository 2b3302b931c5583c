from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from semisup.base.errors import InputError
from semisup.base.settings import documented, setting
from semisup.data.rows import Rows, evenly, product, total_variance
from semisup.engine.run import Run
from semisup.learners.gaussians import GaussianPredictor
from semisup.learners.linear import LinearPredictor, matrix_scores
from semisup.methods.method import Method
from semisup.networks.predictor import Predictor

_WIDEST_FULL, _WIDEST_TIED = 100, 2048
_VALUES_PER_PASS = 2**18


@documented
@dataclass(kw_only=True)
class EMMixture(Method):
    """Model each class by a distribution, and let EM fit them to the labelled and the unlabelled rows.

        maximise  sum over x of log(share_y * p(x | y)) + weight * sum over u of log sum_k share_k * p(u | k)

    It starts from the labels alone. The distributions are multinomial for word counts and other sparse rows with
    no negative value, and Gaussian otherwise. If the classes do not have that shape, unlabelled rows do harm, and a
    lower `weight` limits it. A `class_prior` fixes the shares.

    Departures: covariances get a ridge, so that a few labels suffice. Sparse rows are scaled so that their usual
    value counts as one word, which lets TF-IDF weights stand in for counts.
    """

    name = "em-mixture"
    family = "classical"
    citation = "Nigam et al. (2000), Text Classification from Labeled and Unlabeled Documents using EM"

    distribution: Literal["auto", "multinomial", "full", "tied", "diagonal"] = setting(
        "auto", "Multinomial, or Gaussian with a covariance for each class, one for all, or only variances."
    )
    weight: float | None = setting(
        None,
        "An unlabelled row's weight, against a labelled one's. None is 1 for multinomials. For Gaussians, which fit "
        "real classes less well, it makes all unlabelled rows together weigh as much as the labelled ones.",
        low=0,
    )
    ridge: float = setting(0.1, "Added to each variance, as a share of the features' mean variance.", above=0)
    smoothing: float = setting(1.0, "Added to each word's count in each class.", above=0)
    rounds: int = setting(100, "The most rounds of EM.", low=1)
    tolerance: float = setting(1e-4, "It stops once the objective per row gains less.", low=0)

    def run(self, run: Run) -> Predictor:
        data, unlabeled = run.data, run.data.without_label()
        family = self.family_for(data.rows, torch.cat([data.labeled, unlabeled]))
        labels, given = data.targets[data.labeled], len(data.labeled)
        usual = 1.0 if isinstance(family, Multinomials) else min(1.0, given / max(1, len(unlabeled)))
        weight = usual if self.weight is None else self.weight
        memberships = torch.cat([data.one_hot(labels), torch.zeros(len(unlabeled), data.task.outputs)])
        first = model = family.fit(memberships, data.class_prior)
        run.reserve_time_for(first)
        before = -np.inf
        for done in run.rounds(self.rounds if len(unlabeled) and weight else 0, seconds=0):
            joint = family.log_joint(model)
            known, unknown = joint[:given].gather(1, labels[:, None]).double(), joint[given:].logsumexp(1).double()
            objective = float(known.sum() + weight * unknown.sum()) / (given + weight * len(unlabeled))
            run.curves.append({"stage": self.name, "step": done + 1, "objective": objective})
            if abs(objective - before) < self.tolerance:
                break
            memberships[given:] = weight * joint[given:].softmax(1)
            before, model = objective, family.fit(memberships, data.class_prior)
        return run.best(first, model)

    def family_for(self, rows: Rows, index: Tensor) -> "Multinomials | Gaussians":
        counts = rows.form == "sparse" and rows.values.min() >= 0
        if self.distribution == "multinomial" and not counts:
            raise InputError("A multinomial needs counts: a sparse matrix with no negative value, or network='tfidf'.")
        if self.distribution == "multinomial" or (self.distribution == "auto" and counts):
            return Multinomials(rows.matrix(index), self.smoothing)
        usual = "full" if rows.width <= _WIDEST_FULL else "tied" if rows.width <= _WIDEST_TIED else "diagonal"
        return Gaussians(rows, index, usual if self.distribution == "auto" else self.distribution, self.ridge)

    @classmethod
    def paper(cls) -> Self:
        """Laplace smoothing, and unlabelled rows at full weight."""
        return cls(weight=1.0, smoothing=1.0)


def _log_shares(memberships: Tensor, prior: Tensor | None) -> Tensor:
    return (memberships.sum(0) / memberships.sum() if prior is None else prior).log()


class Multinomials:
    def __init__(self, counts: scipy.sparse.csr_array, smoothing: float) -> None:
        self.counts, self.smoothing = counts, smoothing
        self.unit = float(np.median(counts.data[counts.data > 0])) if counts.data.any() else 1.0

    def fit(self, memberships: Tensor, prior: Tensor | None) -> LinearPredictor:
        words = product(self.counts.T, memberships) / self.unit + self.smoothing
        return LinearPredictor(
            torch.cat([(words / words.sum(0)).log() / self.unit, _log_shares(memberships, prior)[None]])
        )

    def log_joint(self, model: Any) -> Tensor:
        return matrix_scores(self.counts, model.weights)


class Gaussians:
    """Rows are read in pieces that stay in the cache, so that sparse ones are never all dense."""

    def __init__(self, rows: Rows, index: Tensor, covariance: str, ridge: float) -> None:
        self.rows, self.covariance = rows, covariance
        self.pieces = index.split(max(256, _VALUES_PER_PASS // rows.width))
        sample = rows.matrix(evenly(index, 4096))
        self.center, self.ridge = torch.tensor(sample.mean(axis=0)), ridge * total_variance(sample) / rows.width

    def fit(self, memberships: Tensor, prior: Tensor | None) -> Predictor:
        counts, width = memberships.sum(0).double()[:, None], self.rows.width
        sums, squares = torch.zeros(len(counts), width).double(), torch.zeros(()).double()
        for piece, own in zip(self.pieces, memberships.split(len(self.pieces[0])), strict=True):
            if own.any():
                points = self._points(piece) - self.center
                sums, squares = sums + own.T @ points, squares + self._squares_of(points, own)
        offsets, log_shares = sums / counts, _log_shares(memberships, prior)
        means = (self.center + offsets).float()
        if self.covariance == "diagonal":
            factors = ((squares / counts - offsets.square()).clamp(min=0) + self.ridge).rsqrt().float()
            return GaussianPredictor(means, factors, log_shares + factors.log().sum(1))
        if self.covariance == "tied":
            covariances = ((squares - sums.T @ offsets) / counts.sum())[None]
        else:
            covariances = squares / counts[:, None] - offsets[:, :, None] * offsets[:, None]
        roots = torch.linalg.cholesky(covariances + self.ridge * torch.eye(width))
        whiteners = torch.linalg.solve_triangular(roots, torch.eye(width).double(), upper=False).mT.float()
        return GaussianPredictor(means, whiteners, log_shares + whiteners.diagonal(0, 1, 2).log().sum(1))

    def log_joint(self, model: Any) -> Tensor:
        return torch.cat([model.log_densities(self._points(piece)) for piece in self.pieces])

    def _points(self, piece: Tensor) -> Tensor:
        return self.rows[piece].flatten(1).cpu()

    def _squares_of(self, points: Tensor, memberships: Tensor) -> Tensor:
        if self.covariance == "diagonal":
            return memberships.T @ points.square()
        if self.covariance == "tied":
            return (points * memberships.sum(1, keepdim=True)).T @ points
        return torch.stack([(points * own[:, None]).T @ points for own in memberships.T])

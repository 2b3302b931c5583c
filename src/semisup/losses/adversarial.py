"""The terms of GANs. A discriminator gives a score for each real class, or just one, and "fake" has the score 0."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def real_loss(scores: Tensor) -> Tensor:
    """-log p(real)."""
    return F.softplus(-scores.logsumexp(-1)).mean()


def fake_loss(scores: Tensor) -> Tensor:
    """-log p(fake)."""
    return F.softplus(scores.logsumexp(-1)).mean()


def partly_real_loss(scores: Tensor, share: float | Tensor) -> Tensor:
    """Cross-entropy with a target that is real by `share`."""
    odds = scores.logsumexp(-1)
    return (F.softplus(odds) - share * odds).mean()


def feature_matching(real: Tensor, fake: Tensor) -> Tensor:
    """The squared gap between two batches' mean features."""
    return F.mse_loss(fake.mean(0), real.mean(0))


def labeling_loss(scores: Tensor, judged: Tensor) -> Tensor:
    """The expected -log p(real) of a row paired with a class from softmax(scores). `judged` is d(row, each class).

    A drawn class would give the classifier no gradient.
    """
    return (scores.softmax(-1) * F.softplus(-judged.detach())).sum(-1).mean()


def marginal_entropy(scores: Tensor, shares: Tensor) -> Tensor:
    """The entropy of the mean prediction if `shares` are equal, and in general log K - KL(mean prediction, shares)."""
    mean = scores.log_softmax(-1).logsumexp(0) - math.log(len(scores))
    return math.log(len(shares)) - torch.dot(mean.exp(), mean - shares.log())

"""Training towards guessed labels."""

import torch
import torch.nn.functional as F
from torch import Tensor


def masked_cross_entropy(scores: Tensor, targets: Tensor, mask: Tensor) -> Tensor:
    """Cross-entropy with hard or soft targets on the rows in `mask`, averaged over all rows.

    Dividing by all rows lets the term grow as more of them pass, and makes it 0 when none does.
    """
    return (F.cross_entropy(scores, targets, reduction="none") * mask).mean()


def confident(probabilities: Tensor, threshold: float | Tensor) -> tuple[Tensor, Tensor]:
    """Each row's likeliest class, and 1 where its probability reaches the threshold."""
    confidence, guess = probabilities.max(-1)
    return guess, (confidence >= threshold).float()


def sharpen(probabilities: Tensor, temperature: float) -> Tensor:
    return (probabilities.log() / temperature).softmax(-1)


def probability_mse(scores: Tensor, targets: Tensor) -> Tensor:
    """The squared difference from target probabilities, averaged over rows and classes."""
    return F.mse_loss(scores.softmax(-1), targets)


def divergence(targets: Tensor, scores: Tensor) -> Tensor:
    """Each row's KL(targets, softmax(scores))."""
    return F.kl_div(scores.log_softmax(-1), targets, reduction="none").sum(-1)


def gaussian_divergence(targets: Tensor, numbers: Tensor) -> Tensor:
    """The same between Gaussians of variance 1 around two numbers."""
    return (numbers - targets).square().sum(-1) / 2


def entropy(scores: Tensor) -> Tensor:
    """The mean entropy, with gradient through both of its probabilities."""
    return F.cross_entropy(scores, scores.softmax(-1))


def jensen_shannon(first: Tensor, second: Tensor) -> Tensor:
    """Between two batches of scores, averaged over the rows."""
    return entropy(first.log_softmax(-1).logaddexp(second.log_softmax(-1))) - (entropy(first) + entropy(second)) / 2


def surest_per_class(probabilities: Tensor, share: float) -> Tensor:
    """A mask of the surest `share` of the rows guessed as each class, so that no class snowballs."""
    confidence, guess = probabilities.max(-1)
    sizes = guess.new_zeros(probabilities.shape[1]).index_add_(0, guess, torch.ones_like(guess))  # `bincount` waits
    return rank_in_class(confidence, guess) < share * sizes[guess]


def rank_in_class(confidence: Tensor, guess: Tensor) -> Tensor:
    """0 for the surest row of each guessed class, 1 for the next, and so on."""
    order = confidence.argsort(descending=True, stable=True)
    classes, by_class = guess[order].sort(stable=True)
    ranks = torch.arange(len(order), device=order.device) - torch.searchsorted(classes, classes)
    return torch.empty_like(order).index_put_((order[by_class],), ranks)


def average_duplicates(index: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Return each row's mean over the rows with its `index`, and a mask of first occurrences. Shapes are static."""
    is_duplicate = index[:, None] == index
    return F.normalize(is_duplicate.to(values.dtype), p=1) @ values, ~is_duplicate.tril(-1).any(1)


def bias_for_shares(scores: Tensor, shares: Tensor, steps: int = 15) -> Tensor:
    """What to add to each class's score so that the mean probabilities approach `shares` (Sinkhorn's scaling)."""
    probabilities, factors = scores.softmax(-1).clamp(min=1e-20), torch.ones_like(shares)
    for _ in range(steps):
        factors = shares * len(scores) / ((1 / (probabilities @ factors)) @ probabilities)
        factors /= factors.max()
    return factors.log()

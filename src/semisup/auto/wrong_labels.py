"""Telling wrong labels from hard rows."""

import torch
import torch.nn.functional as F
from torch import Tensor

_FEWEST_LABELS, _FEWEST_PER_CLASS = 30, 6
_LEAST_RATE, _MANY_CONTRADICTED = 0.07, 0.25
_MOST_RANDOM, _LEAST_CONFIDENCE = 0.5, 0.8
# Three deviations of a count, over its root, when a fifth of the labels leave a class and as many arrive.
_BLUR = 3 * 0.4**0.5


def likely_wrong(scores: Tensor, targets: Tensor, least_evidence: float) -> Tensor:
    """A mask, from held-out scores. It is empty unless many labels are wrong, by that many nats of likelihood.

    A hard row is mistaken without confidence, and for a class close to its own. A label that is wrong by accident is
    contradicted however easy its row is. So the share of labels that are random is fitted together with the scores'
    sharpness.
    """
    nothing = torch.zeros(len(targets), dtype=torch.bool)
    if not _are_enough(targets, scores.shape[1]):
        return nothing
    scores = (scores - scores.mean(1, keepdim=True)) / (scores.std(1).mean() + 1e-12)
    sharpness, rates = torch.logspace(-0.5, 1.5, 24), torch.linspace(0, 0.45, 19)[:, None, None]
    given = torch.stack([(factor * scores).softmax(-1).gather(1, targets[:, None])[:, 0] for factor in sharpness])
    right, wrong = (1 - rates) * given, rates * (1 - given) / (scores.shape[1] - 1)
    fits = (right + wrong + 1e-30).log().sum(-1)
    rate, factor = divmod(int(fits.argmax()), len(sharpness))
    if rates[rate] < _LEAST_RATE or fits.max() - fits[0].max() < least_evidence:
        return nothing
    # Where the classes overlap, or nothing can be learnt, a high rate fits too.
    too_many = rates[rate] * scores.shape[1] / (scores.shape[1] - 1) > _MOST_RANDOM
    if too_many or (sharpness[factor] * scores).softmax(-1).amax(1).mean() < _LEAST_CONFIDENCE:
        return nothing
    return _of_understood_classes(wrong[rate, factor] > right[rate, factor], targets)


def far_from_their_class(points: Tensor, targets: Tensor, classes: int) -> Tensor:
    """`likely_wrong` by each class's mean without the row itself, which a few wrong labels hardly move."""
    points, wrong = F.normalize(points), torch.zeros(len(targets), dtype=torch.bool)
    for _ in range(3):
        members = F.one_hot(targets, classes) * (1 - 0.95 * wrong[:, None])
        likeness = (points @ (points.T @ members) - members) / (members.sum(0) - members).clamp(min=1e-6)
        wrong, contradicted = likely_wrong(likeness, targets, least_evidence=0), likeness.argmax(1) != targets
        # With this many, it matters little whether they are wrong or only hard: they would mislead either way.
        if not wrong.any() and _are_enough(targets, classes) and contradicted.float().mean() >= _MANY_CONTRADICTED:
            wrong = _of_understood_classes(contradicted, targets)
    return wrong


def likely_shares(counts: Tensor) -> Tensor:
    """Wrong labels blur the classes' counts. Those that are even within that blur were most likely even."""
    mean = counts.float().mean()
    even = (counts - mean).abs().max() <= _BLUR * mean.sqrt()
    return torch.full((len(counts),), 1 / len(counts)) if even else counts / counts.sum()


def _are_enough(targets: Tensor, classes: int) -> bool:
    return len(targets) >= max(_FEWEST_LABELS, _FEWEST_PER_CLASS * classes)


def _of_understood_classes(wrong: Tensor, targets: Tensor) -> Tensor:
    """A class whose labels are mostly contradicted is one that the model has not understood."""
    return wrong & (targets.bincount(wrong.float()) <= targets.bincount() / 2)[targets]

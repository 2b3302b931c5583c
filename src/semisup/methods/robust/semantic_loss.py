from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import divergence
from semisup.methods.method import OneViewMethod
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class SemanticLoss(OneViewMethod):
    """Each class has its own yes-or-no output, and the outputs should obey what is known: one class, an allowed one.

        S(x) = -log Σ over the allowed k of p_k Π_(j ≠ k) (1 - p_j), with p = sigmoid(scores)
        loss = S(x) + ramp * (weight * S(u) + share_weight * KL(class_prior, mean prediction for u))

    A labelled row allows only its label, which makes S the binary cross-entropy. An unlabelled row allows what
    `allowed` and `excluded` say, or else every class. The last term (Mann and McCallum, 2007) needs a `class_prior`.
    Predictions are the probabilities given that exactly one class holds.

    Departure: what a user's rule adds to "exactly one" counts `rule_weight`, since it is as good as a part of a label.
    """

    name = "semantic-loss"
    family = "robust"
    citation = "Xu et al. (2018), A Semantic Loss Function for Deep Learning with Symbolic Knowledge"

    weight: float = setting(0.3, "The weight of the rule that exactly one class holds.", low=0)
    rule_weight: float = setting(2.0, "The weight of the rule that it is an allowed one.", low=0)
    share_weight: float = setting(2.0, "The weight of the known class shares.", low=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, SemanticLossStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="noisy-mlp"`."""
        return cls(weight=5e-4, rule_weight=5e-4, ramp=0, unlabeled_ratio=1, labeled_view="weak", optimizer="adamw")


def semantic_loss(scores: Tensor, allowed: Tensor | None = None) -> Tensor:
    """The mean of S. In logs, since the products underflow."""
    chosen = scores if allowed is None else scores.masked_fill(~allowed, -torch.inf)
    return (F.softplus(scores).sum(1) - chosen.logsumexp(1)).mean()


class SemanticLossStage(NetworkStage):
    def __init__(self, run: Run, method: SemanticLoss) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, data = self.method, self.data
        labeled, unlabeled = self.together(*method.views_of(batch, self.augment))
        one = semantic_loss(unlabeled)
        unknown = method.weight * one
        if data.allowed is not None:
            allowed = sent(data.allowed[batch.unlabeled_index], unlabeled.device)
            unknown = unknown + method.rule_weight * (semantic_loss(unlabeled, allowed) - one)
        if data.class_prior is not None:
            mean = unlabeled.log_softmax(-1).logsumexp(0)
            unknown = unknown + method.share_weight * divergence(sent(data.class_prior, mean.device), mean)
        known = semantic_loss(labeled, data.one_hot(batch.targets).bool())
        yield Update(known + linear_ramp(progress, method.ramp) * unknown, exactly_one=one)

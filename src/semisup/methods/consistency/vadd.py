from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import gaussian_ramp
from semisup.losses.targets import divergence, probability_mse
from semisup.methods.consistency.pi_model import PUBLISHED_RECIPE
from semisup.methods.method import TwoViewMethod
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class VAdD(TwoViewMethod):
    """Virtual adversarial dropout: a prediction should withstand the loss of the features that matter most to it.

        t    = p(a'), without gradient
        mask = all features but the share `dropped` whose loss moves p(a'') furthest from t, by the gradient
        loss = CE(y, p(x'')) + weight * ramp * D(t, p(a''; mask))

    a is all rows, and the primes are independent views. D is the squared error or KL. The features are what the last
    linear layer reads, and those kept are scaled up.

    Departures: by default the second view is half strong, and it predicts with the average of the weights. At least one
    feature may be dropped. The target has no gradient, as in the paper; the authors' KL code gives it one.
    """

    name = "vadd"
    family = "consistency"
    citation = "Park et al. (2018), Adversarial Dropout for Supervised and Semi-Supervised Learning"

    weight: float = setting(30.0, "The weight of the consistency term. For KL, about 1 suits.", low=0)
    distance: Literal["mse", "kl"] = setting("mse", "How predictions are compared.")
    dropped: float = setting(0.05, "The largest share of the features that is dropped.", above=0, high=0.9)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, VAdDStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"`, `batch_size=32` and `steps=120_000`."""
        return cls(**PUBLISHED_RECIPE).set_params(weight=25.0, unlabeled_ratio=4)


class VAdDStage(NetworkStage):
    def __init__(self, run: Run, method: VAdD) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        rows = torch.cat([batch.labeled, batch.unlabeled])
        targets = self.guess(self.augment.weak(rows))
        scores, features = self.net.scores_and_features(self.augment(self.method.student_view, rows))
        consistency = self.distance(targets, features * self.search(targets, features.detach()))
        supervised = F.cross_entropy(scores[: len(batch.labeled)], batch.targets)
        weight = self.method.weight * gaussian_ramp(progress, self.method.ramp)
        yield Update(supervised + weight * consistency, consistency=consistency)

    def distance(self, targets: Tensor, features: Tensor) -> Tensor:
        scores = self.net.last_layer(features)
        return probability_mse(scores, targets) if self.method.distance == "mse" else divergence(targets, scores).mean()

    def search(self, targets: Tensor, features: Tensor) -> Tensor:
        mask = torch.ones_like(features, requires_grad=True)
        (slope,) = torch.autograd.grad(self.distance(targets, features * mask), mask)
        return adversarial_mask(slope, self.method.dropped)


def adversarial_mask(slope: Tensor, share: float) -> Tensor:
    """Drop each row's features of the most negative slope, and scale the others up."""
    width = slope.shape[1]
    steepest, units = slope.topk(min(width - 1, max(1, int(share * width))), largest=False)
    mask = torch.ones_like(slope).scatter_(1, units, (steepest >= 0).float())
    return mask / mask.mean(1, keepdim=True)

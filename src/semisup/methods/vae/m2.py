from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.settings import documented
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.methods.generative import GenerativeStage
from semisup.methods.vae.bounds import (
    CLASS_GAIN,
    JointVAE,
    divergence_from_standard,
    joined,
    over_classes,
    source_of_classes,
)
from semisup.networks.generative import Source
from semisup.networks.generator import Decoder
from semisup.networks.predictor import Predictor
from semisup.networks.readers import RowNetwork, gaussian
from semisup.networks.row_scale import RowScale


@documented
@dataclass(kw_only=True)
class M2(JointVAE):
    """A row is made from its class and a code, and a missing class is summed out under the classifier.

        L(x, y) = -log p(x | y, z) + KL(q(z | x, y), N(0, I)) - log p(y)
        U(x)    = Σ q(k | x) L(x, k) - H(q(y | x))
        loss    = mean L + weight * ramp * mean U + alpha * mean CE(y, q(y | x))

    `network` is q(y | x), and p(y) is `class_prior` or else the labels' shares. Each unlabelled row is decoded once
    for every class, so many classes make it slow.

    Departures: the three means count alike, as in Maaløe et al. (2016), and not by the numbers of rows. The classifier
    reads a view of the row, pixels are not binarised, and weight decay stands in for the prior on the weights.
    """

    name = "m2"
    citation = "Kingma et al. (2014), Semi-Supervised Learning with Deep Generative Models"

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, M2Stage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="mlp"` and `batch_size=100`. `alpha` is 0.1 times the rows per label."""
        return cls._published(latent=50, hidden=500, alpha=60.0, ramp=0)


class ClassVAE(nn.Module):
    """q(z | x, y) and p(x | y, z)."""

    def __init__(self, scale: RowScale, classes: int, latent: int, hidden: int) -> None:
        super().__init__()
        self.encoder = RowNetwork(scale, hidden, 2 * latent, classes)
        self.decoder = Decoder(scale, classes + latent, hidden)

    def forward(self, labels: Tensor, rows: Tensor) -> Tensor:
        """L without the prior of the class, for one-hot labels."""
        labels = CLASS_GAIN * labels
        code = gaussian(self.encoder(rows, labels))
        return self.decoder.surprise(joined(labels, code.rsample()), rows) + divergence_from_standard(code)


def enumerated_update(
    model: nn.Module,
    method: JointVAE,
    progress: float,
    shares: Tensor,
    targets: Tensor,
    scores: Tensor,
    *observed: Tensor,
) -> Update:
    """M2's loss for any `model(labels, *observed)`. In `scores` and `observed`, the labelled rows come first."""
    count, every_class = len(targets), torch.eye(len(shares), device=shares.device)
    known = model(every_class[targets], *(values[:count] for values in observed)) - shares.log()[targets]
    each = model(every_class[:, None], *(values[count:] for values in observed)) - shares.log()[:, None]
    unknown = over_classes(each, scores[count:]).mean()
    supervised = F.cross_entropy(scores[:count], targets)
    loss = known.mean() + method.weight_at(progress) * unknown + method.alpha * supervised
    return Update(loss, unlabeled_bound=unknown, supervised=supervised)


class M2Stage(GenerativeStage):
    conditional = True

    def __init__(self, run: Run, method: M2) -> None:
        super().__init__(run, method)
        self.method = method
        self.heads["model"] = self.model = ClassVAE(self.scale, self.classes, method.latent, self.hidden)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        scores, rows = self.net(torch.cat(self.views_of(batch))), self.clean_rows(batch)
        yield enumerated_update(self.model, self.method, progress, self.shares, batch.targets, scores, rows)

    def sources(self) -> list[Source]:
        return [source_of_classes(self.shares, self.model.decoder)]

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.distributions import Normal, RelaxedOneHotCategorical

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.methods.generative import CodedStage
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


@documented
@dataclass(kw_only=True)
class DisentangledVAE(JointVAE):
    """The class may depend on the code, so a labelled row's codes are weighted by how well they predict its label.

        w_s        = q(y | x, z_s), for draws z_s from q(z | x)
        labelled   : Σ (w_s / Σ w) (log q(y, z_s | x) - log p(x, y, z_s)) - (1 + alpha) log mean w
        unlabelled : -log p(x | y, z) + KL(q(z | x), N(0, I)) + KL(q(y | x, z), p(y)), with y from a Gumbel-softmax
        loss       = labelled + weight * ramp * unlabelled

    The paper allows any factorisation of q. This is q(y | x, z) q(z | x), for which the weights matter; with M2's they
    cancel. q(y | x, z) reads x through `network`. An unlabelled row is decoded once, however many classes there are.

    Departures: both parts of q read a view of the row, an unlabelled row has one draw, and the KL term of its class is
    that of the categorical distribution, not of the relaxed one.
    """

    name = "disentangled-vae"
    citation = (
        "Siddharth et al. (2017), Learning Disentangled Representations with Semi-Supervised Deep Generative Models"
    )

    draws: int = setting(4, "The codes drawn for each labelled row. With one, the weights cancel.", low=1)
    temperature: float = setting(0.66, "Of the Gumbel-softmax.", above=0)
    alpha: float = 100.0

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, DisentangledStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """The authors' MNIST example, with `network="mlp"` and `batch_size=128`."""
        return cls._published(latent=50, hidden=256, draws=8, alpha=0.1, ramp=0, learning_rate=1e-3)


class DisentangledStage(CodedStage):
    conditional = True

    def __init__(self, run: Run, method: DisentangledVAE) -> None:
        super().__init__(run, method)
        self.method = method
        self.add_coded_head(method.latent)
        self.decoder = Decoder(self.scale, self.classes + method.latent, self.hidden)
        self.heads.update({"coded": self.coded, "decoder": self.decoder})

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        labeled, unlabeled = self.views_of(batch)
        features = self.net.features(torch.cat([labeled, unlabeled])).split([len(labeled), len(unlabeled)])
        known = self.labeled_bound(self.unmixed(batch), labeled, features[0], batch.targets).mean()
        unknown = self.unlabeled_bound(batch.unlabeled, unlabeled, features[1]).mean()
        yield Update(known + self.method.weight_at(progress) * unknown, unlabeled_bound=unknown)

    def labeled_bound(self, rows: Tensor, views: Tensor, features: Tensor, targets: Tensor) -> Tensor:
        code, labels = self.coded.encode(views), self.data.one_hot(targets)
        codes = code.rsample((self.method.draws,))
        log_w = (self.coded(features, codes).log_softmax(-1) * labels).sum(-1)
        ratio = (code.log_prob(codes) - Normal(0.0, 1.0, validate_args=False).log_prob(codes)).sum(-1)
        surprise = self.decoder.surprise(joined(CLASS_GAIN * labels, codes), rows)
        bounds = surprise + ratio + log_w - self.shares.log()[targets]
        evidence = log_w.logsumexp(0) - math.log(len(codes))
        return (log_w.softmax(0) * bounds).sum(0) - (1 + self.method.alpha) * evidence

    def unlabeled_bound(self, rows: Tensor, views: Tensor, features: Tensor) -> Tensor:
        code = self.coded.encode(views)
        codes = code.rsample()
        scores = self.coded(features, codes)
        temperature = scores.new_full((), self.method.temperature)
        labels = RelaxedOneHotCategorical(temperature, logits=scores, validate_args=False).rsample()
        of_class = over_classes(-self.shares.log()[:, None], scores)
        surprise = self.decoder.surprise(joined(CLASS_GAIN * labels, codes), rows)
        return surprise + divergence_from_standard(code) + of_class

    def sources(self) -> list[Source]:
        return [source_of_classes(self.shares, self.decoder)]

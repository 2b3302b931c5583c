from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.distributions import Normal

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.methods.generative import CodedStage
from semisup.methods.vae.bounds import CLASS_GAIN, JointVAE, divergence_from_standard, joined, source_of_classes
from semisup.methods.vae.m2 import enumerated_update
from semisup.networks.generative import Source
from semisup.networks.generator import Decoder
from semisup.networks.predictor import Predictor
from semisup.networks.readers import Joint, Reader, gaussian
from semisup.networks.row_scale import RowScale


@documented
@dataclass(kw_only=True)
class ADGM(JointVAE):
    """M2 with an auxiliary code that enriches the classifier and the encoder, and leaves the model of the rows alone.

        L(x, y) = -log p(x | y, z) + KL(q(z | a, y, x), N(0, I)) + log q(a | x) - log p(a | x, y, z) - log p(y)
        U(x)    = Σ q(k | a, x) L(x, k) - H(q(y | a, x))
        loss    = mean L + weight * ramp * mean U + alpha * mean CE(y, q(y | a, x))

    The classifier and the bound share one draw of a. q(y | a, x) reads x through `network`, and predictions are
    averaged over eight codes.

    Departures: one draw of a and z for each row. The classifier and q(a | x) read a view of the row, pixels are not
    binarised, and the KL terms have no warm-up.
    """

    name = "adgm"
    citation = "Maaløe et al. (2016), Auxiliary Deep Generative Models"

    auxiliary: int = setting(8, "The size of the auxiliary code a.", low=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, AuxiliaryStage(run, self, AuxiliaryVAE))

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="normed-mlp"`, `batch_size=100` and `steps=600_000`."""
        return cls._published(latent=100, auxiliary=100, hidden=500, alpha=60.0, ramp=0, clip=5.0)


class AuxiliaryVAE(nn.Module):
    """q(z | a, y, x), p(x | y, z) and p(a | x, y, z)."""

    def __init__(self, scale: RowScale, classes: int, latent: int, auxiliary: int, hidden: int) -> None:
        super().__init__()
        self.reader = Reader(scale, hidden)
        self.encoder = Joint([hidden, auxiliary, classes], hidden, 2 * latent)
        self.add_generative_side(scale, classes + latent, auxiliary, hidden)

    def add_generative_side(self, scale: RowScale, causes: int, auxiliary: int, hidden: int) -> None:
        self.decoder = Decoder(scale, causes, hidden)
        self.prior: nn.Module = Joint([hidden, causes], hidden, 2 * auxiliary)

    def surprise(self, causes: Tensor, rows: Tensor, features: Tensor, auxiliary: Tensor) -> Tensor:
        """-log p(x, a | y, z), where `causes` are y and z."""
        prior: Normal = gaussian(self.prior(features, causes))
        return self.decoder.surprise(causes, rows) - prior.log_prob(auxiliary).sum(-1)

    def forward(self, labels: Tensor, rows: Tensor, auxiliary: Tensor, log_q: Tensor) -> Tensor:
        """L without the prior of the class. `log_q` is log q(a | x)."""
        features, labels = self.reader(rows), CLASS_GAIN * labels
        code = gaussian(self.encoder(features, auxiliary, labels))
        surprise = self.surprise(joined(labels, code.rsample()), rows, features, auxiliary)
        return surprise + divergence_from_standard(code) + log_q

    def source(self, shares: Tensor) -> Source:
        return source_of_classes(shares, self.decoder)


class AuxiliaryStage(CodedStage):
    conditional = True

    def __init__(self, run: Run, method: ADGM, model: type[AuxiliaryVAE]) -> None:
        super().__init__(run, method)
        self.method = method
        self.add_coded_head(method.auxiliary)
        self.model = model(self.scale, self.classes, method.latent, method.auxiliary, self.hidden)
        self.heads.update({"coded": self.coded, "model": self.model})

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        views, rows = torch.cat(self.views_of(batch)), self.clean_rows(batch)
        code = self.coded.encode(views)
        auxiliary = code.rsample()
        scores = self.coded(self.net.features(views), auxiliary)
        observed = rows, auxiliary, code.log_prob(auxiliary).sum(-1)
        yield enumerated_update(self.model, self.method, progress, self.shares, batch.targets, scores, *observed)

    def sources(self) -> list[Source]:
        return [self.model.source(self.shares)]

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.distributions import Normal

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.methods.frozen import FrozenStage
from semisup.methods.vae.bounds import JointVAE, StagedVAE, source_of_classes
from semisup.methods.vae.m1 import EncodingStage, mean_layer
from semisup.methods.vae.m2 import ClassVAE, enumerated_update
from semisup.networks.generative import Source
from semisup.networks.heads import HeadsPredictor, dense_head, folded
from semisup.networks.predictor import Predictor
from semisup.networks.readers import gaussian
from semisup.networks.row_scale import RowScale

_LEAST_ACTIVE_SPREAD = 0.1


@documented
@dataclass(kw_only=True)
class M1M2(JointVAE, StagedVAE):
    """Train M1, freeze it, and train M2 on its codes.

        first  : -log p(x | z1) + kl_weight * KL(q(z1 | x), N(0, I))
        second : M2's loss with z1 ~ q(z1 | x) in place of x, and a Gaussian p(z1 | y, z2)

    `network` is M1's encoder. Only the dimensions of z1 whose means vary by more than 0.1 are kept. Every step draws
    z1 anew, and predictions read its mean.

    Departures: those of `m1` and `m2`. The deviation of p(z1 | y, z2) is learnt for each dimension, not for each row.
    """

    name = "m1-m2"
    citation = "Kingma et al. (2014), Semi-Supervised Learning with Deep Generative Models"

    first_latent: int = setting(24, "The size of z1. `latent` is that of z2.", low=1)
    first_share: float = setting(0.5, "The share of the steps that train M1.", above=0, high=0.99)
    alpha: float = 10.0

    def run(self, run: Run) -> Predictor:
        encoding = EncodingStage(run, self, self.first_latent)
        run.fit("m1", encoding, self.first_share)
        return run.fit("m2", StackedStage(run, self, encoding), 1 - self.first_share)

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="mlp"` and `batch_size=100`."""
        return cls._published(first_latent=50, latent=50, hidden=500, alpha=60.0, ramp=0)


class StackedStage(FrozenStage):
    conditional = True
    active: Tensor

    def __init__(self, run: Run, method: M1M2, encoding: EncodingStage) -> None:
        super().__init__(run, method, encoding, batches=1)
        self.method, self.code = method, encoding.code_average.module
        code = gaussian(self.code(self.some_features()))
        spread = code.mean.std(0, correction=0)
        # A briefly trained M1 may have no dimension that varies enough.
        active = (spread >= (spread.max() / 2).clamp(max=_LEAST_ACTIVE_SPREAD)).nonzero()[:, 0]
        self.register_buffer("active", active, persistent=False)
        scale = RowScale.of_codes(code.mean.mean(0)[active], (spread.square() + code.variance.mean(0)).sqrt()[active])
        self.heads["model"] = self.model = ClassVAE(scale, self.classes, method.latent, self.hidden)
        self.heads["classifier"] = self.head = dense_head(len(active), self.hidden, self.hidden, self.classes)

    def encode(self, rows: Tensor) -> Normal:
        code = gaussian(self.code(self.net.features(rows)))
        return Normal(code.mean[:, self.active], code.stddev[:, self.active], validate_args=False)

    def classify(self, rows: Tensor) -> Tensor:
        return self.head(self.encode(rows).mean)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        seen, codes = self.encode(torch.cat([*self.views_of(batch), self.clean_rows(batch)])).sample().chunk(2)
        yield enumerated_update(self.model, self.method, progress, self.shares, batch.targets, self.head(seen), codes)

    def classifier(self) -> Predictor:
        weight, bias = mean_layer(self.code)
        return HeadsPredictor.of(self.frozen, [folded(weight[self.active], bias[self.active], self.head)])

    def sources(self) -> list[Source]:
        source = source_of_classes(self.shares, self.model.decoder)
        source.layers.append(self.earlier_sources[0].layers[0].reading_only(self.active))
        return [source]

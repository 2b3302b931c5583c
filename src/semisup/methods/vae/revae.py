import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.methods.generative import GenerativeStage
from semisup.methods.vae.bounds import JointVAE, over_classes
from semisup.methods.vae.m1 import mean_layer
from semisup.networks.average import Followed
from semisup.networks.generative import SavedGenerator, Source
from semisup.networks.generator import Decoder
from semisup.networks.heads import HeadsPredictor, dense_head, folded
from semisup.networks.predictor import Predictor
from semisup.networks.readers import gaussian


@documented
@dataclass(kw_only=True)
class ReVAE(JointVAE):
    """The label is no part of the code: it sets the prior of a part z_c, which holds what is typical of the class.

        T(y)       = -log p(x | z) + KL(q(z | x), p(z_c | y) N(z_s; 0, I)) + log q(y | z_c)
        labelled   : w T(y) - alpha * log q(y | x) - log p(y), with w = q(y | z_c) / q(y | x)
        unlabelled : Σ q(k | z_c) (T(k) - log p(k))
        loss       = labelled + weight * ramp * unlabelled

    `network` is the encoder, and the decoder never sees y. q(y | x) is the mean of q(y | z_c) over `draws` codes, and
    z_c has no gradient in the numerator of w. The method was later published as CCVAE.

    Departures: the authors have a binary label for each dimension of z_c. Here the classifier is a softmax, each class
    has a Gaussian, and a missing class is summed out. `alpha` is 1 in the paper. Predictions read the mean code, the
    encoder reads a view of the row, and the likelihood is Bernoulli or Gaussian instead of Laplace.
    """

    name = "revae"
    citation = "Joy et al. (2021), Capturing Label Characteristics in VAEs"

    latent: int = setting(8, "The size of z_s, the part of the code that the class does not touch.", low=1)
    class_latent: int = setting(10, "The size of z_c.", low=1)
    draws: int = setting(16, "The codes from which q(y | x) is estimated.", low=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, ReVAEStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CelebA, with `batch_size=200`."""
        return cls._published(latent=27, class_latent=18, draws=100, alpha=1.0, ramp=0, learning_rate=1e-4)


class ReVAEStage(GenerativeStage):
    conditional = True

    def __init__(self, run: Run, method: ReVAE) -> None:
        super().__init__(run, method)
        self.method, size = method, method.class_latent + method.latent
        self.code = nn.Linear(self.use_features_only(), 2 * size)
        self.head = dense_head(method.class_latent, self.classes)
        self.priors = nn.Embedding(self.classes, 2 * method.class_latent)
        self.decoder = Decoder(self.scale, size, self.hidden)
        with torch.no_grad():  # unit deviations, and a classifier that agrees with the priors from the start
            means, spreads = self.priors.weight.chunk(2, -1)
            spreads.fill_(1.5)
            self.head[-1].get_parameter("weight").copy_(means / method.class_latent**0.5)
        self.heads.update({"code": self.code, "head": self.head, "priors": self.priors, "decoder": self.decoder})
        self.heads_average = Followed(nn.ModuleList([self.code, self.head]), method.average_span)

    def prior(self) -> Normal:
        """p(z | y), for every class: (K, 1, size)."""
        typical, rest = gaussian(self.priors.weight[:, None]), (0, self.method.latent)
        return Normal(F.pad(typical.mean, rest), F.pad(typical.stddev, rest, value=1.0), validate_args=False)

    def log_q(self, codes: Tensor) -> Tensor:
        return self.head(codes[..., : self.method.class_latent]).log_softmax(-1)

    def classify(self, rows: Tensor) -> Tensor:
        return self.log_q(gaussian(self.code(self.net.features(rows))).mean)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, count, labels = self.method, len(batch.targets), self.data.one_hot(batch.targets)
        outputs = self.code(self.net.features(torch.cat(self.views_of(batch))))
        code = gaussian(outputs)
        codes = code.rsample()
        surprise = self.decoder.surprise(codes, self.clean_rows(batch))
        bounds, log_q = surprise + kl_divergence(code, self.prior()).sum(-1), self.log_q(codes)
        unknown = over_classes(bounds[:, count:] - self.shares.log()[:, None], log_q[count:]).mean()

        # The code in the numerator of w is one of the draws, which keeps w below their number.
        drawn = torch.cat([codes[None, :count], gaussian(outputs[:count]).rsample((method.draws - 1,))])
        evidence = (self.log_q(drawn) * labels).sum(-1).logsumexp(0) - math.log(method.draws)
        w = ((self.log_q(codes[:count].detach()) * labels).sum(-1) - evidence).exp()
        own = ((bounds.T + log_q)[:count] * labels).sum(-1)
        known = (w * own - method.alpha * evidence - self.shares.log()[batch.targets]).mean()
        yield Update(known + method.weight_at(progress) * unknown, unlabeled_bound=unknown, supervised=-evidence.mean())

    def classifier(self) -> Predictor:
        code, head = self.heads_average.module
        weight, bias = (part[: self.method.class_latent] for part in mean_layer(code))
        return HeadsPredictor.of(self.trunk(), [folded(weight, bias, head)])

    def sources(self) -> list[Source]:
        prior = self.prior()
        means, spreads = (part.detach()[:, 0].cpu() for part in (prior.mean, prior.stddev))
        return [Source(means, spreads, self.shares.cpu(), [SavedGenerator.of(self.decoder)])]

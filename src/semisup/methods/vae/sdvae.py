from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Categorical

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.losses.targets import entropy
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
from semisup.networks.readers import gaussian


@documented
@dataclass(kw_only=True)
class SDVAE(JointVAE):
    """One encoder splits its code into class probabilities v and a Gaussian rest u, so there is no separate classifier.

        B        = -log p(x | u, v) + kl_weight * (KL(q(u | x), N(0, I)) + KL(q(v | x), p(y)))
        SDVAE-I  : B + alpha * CE(y, v)
        SDVAE-II : also -reward_weight * (R(k) - c) log q(v = k | x) + entropy_weight * H(q(v | x))

    k is the label, or else a draw from q(v | x). The reward R(k) is log p(x | u, v) with v set to the class k, the
    baseline c is that with v as it is, and neither has a gradient. The entropy is that of the unlabelled rows, whose
    terms are all scaled by `weight * ramp`. With `reward_weight` and `entropy_weight` at 0, it is SDVAE-I.

    This is a reconstruction, made without the authors' code. The split code, its bound, the constraint that ties v to
    the label and the use of reinforcement learning are certain. The categorical form of v, the baseline and the sign of
    the entropy are ours. So is keeping the constraint in SDVAE-II, which amounts to a lower baseline for labelled rows:
    a centred reward alone would push half of the true classes down. The optional flow on u is left out.
    """

    name = "sdvae"
    citation = "Li et al. (2019), Disentangled Variational Auto-Encoder for Semi-Supervised Learning"

    kl_weight: float = setting(1.0, "The weight of both KL terms.", low=0)
    reward_weight: float = setting(0.1, "The weight of the reward.", low=0)
    entropy_weight: float = setting(1.0, "The weight of the entropy of v.", low=0)
    alpha: float = 100.0

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, SDVAEStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="mlp"`. These values are not confirmed."""
        return cls._published(latent=50, kl_weight=0.1, alpha=1.0, ramp=0)


class SDVAEStage(GenerativeStage):
    """`net` is the encoder, and its scores are those of v."""

    conditional = True

    def __init__(self, run: Run, method: SDVAE) -> None:
        super().__init__(run, method)
        self.method = method
        self.heads["rest"] = self.rest = nn.Linear(self.feature_width(), 2 * method.latent)
        self.heads["decoder"] = self.decoder = Decoder(self.scale, self.classes + method.latent, self.hidden)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, count = self.method, len(batch.targets)
        rows = self.clean_rows(batch)
        scores, features = self.net.scores_and_features(torch.cat(self.views_of(batch)))
        rest = gaussian(self.rest(features))
        codes = rest.rsample()
        surprise = self.decoder.surprise(joined(CLASS_GAIN * scores.softmax(-1), codes), rows)
        divergence = divergence_from_standard(rest) + over_classes(-self.shares.log()[:, None], scores)
        terms = surprise + method.kl_weight * divergence
        if method.reward_weight:
            terms = terms + method.reward_weight * self.reinforced(rows, scores, codes, surprise, batch.targets)
        known = terms[:count].mean() + method.alpha * F.cross_entropy(scores[:count], batch.targets)
        unknown = terms[count:].mean() + method.entropy_weight * entropy(scores[count:])
        yield Update(known + method.weight_at(progress) * unknown, surprise=surprise.mean())

    def reinforced(self, rows: Tensor, scores: Tensor, codes: Tensor, baseline: Tensor, targets: Tensor) -> Tensor:
        with torch.no_grad():
            chosen = torch.cat([targets, Categorical(logits=scores[len(targets) :], validate_args=False).sample()])
            advantage = baseline - self.decoder.surprise(joined(CLASS_GAIN * self.data.one_hot(chosen), codes), rows)
        return advantage * F.cross_entropy(scores, chosen, reduction="none")

    def sources(self) -> list[Source]:
        return [source_of_classes(self.shares, self.decoder)]

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from torch import Tensor, nn

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.methods.frozen import ProbeStage
from semisup.methods.generative import GenerativeStage
from semisup.methods.vae.bounds import StagedVAE, divergence_from_standard
from semisup.networks.average import Followed
from semisup.networks.generative import Source
from semisup.networks.generator import Decoder
from semisup.networks.predictor import Predictor
from semisup.networks.readers import gaussian


@documented
@dataclass(kw_only=True)
class M1(StagedVAE):
    """Learn a code for every row with a plain VAE, then classify the codes.

        first  : -log p(x | z) + kl_weight * KL(q(z | x), N(0, I)), on all rows and without labels
        second : CE(y, probe(mean of q(z | x))), with the encoder frozen

    `network` is the encoder. Its samples have no class.

    Departures: the probe is a small network, where the paper fits a transductive SVM. The encoder reads a view of the
    row that the decoder has to restore, and pixels are not binarised.
    """

    name = "m1"
    citation = "Kingma et al. (2014), Semi-Supervised Learning with Deep Generative Models"

    probe_share: float = setting(0.25, "The share of the steps that fit the probe.", above=0, high=0.99)

    def run(self, run: Run) -> Predictor:
        encoding = EncodingStage(run, self, self.latent)
        run.fit("encoding", encoding, 1 - self.probe_share)
        weight, _ = mean_layer(encoding.code_average.module)
        return run.fit("probe", ProbeStage(run, self, encoding, weight), self.probe_share)

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="mlp"` and `batch_size=1000`."""
        return cls._published(latent=50, hidden=500, probe_share=0.02)


def mean_layer(code: nn.Linear) -> list[Tensor]:
    """The weight and bias that give the mean of `gaussian(code(features))`."""
    return [part.detach().chunk(2)[0].clone() for part in (code.weight, code.bias)]


class EncodingStage(GenerativeStage):
    """A plain VAE whose encoder is `net`."""

    classifies = False

    def __init__(self, run: Run, method: StagedVAE, latent: int) -> None:
        super().__init__(run, method)
        self.kl_weight, self.unlabeled = method.kl_weight, run.data.in_use()
        self.heads["code"] = self.code = nn.Linear(self.use_features_only(), 2 * latent)
        self.heads["decoder"] = self.decoder = Decoder(self.scale, latent, self.hidden)
        self.code_average = Followed(self.code, method.average_span)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        code = gaussian(self.code(self.net.features(self.augment(self.views[1], batch.unlabeled))))
        divergence = divergence_from_standard(code).mean()
        surprise = self.decoder.surprise(code.rsample(), batch.unlabeled).mean()
        yield Update(surprise + self.kl_weight * divergence, divergence=divergence)

    def sources(self) -> list[Source]:
        return [Source.of_noise(self.decoder)]

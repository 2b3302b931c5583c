from collections.abc import Iterator
from dataclasses import dataclass

from torch import Tensor
from torch.distributions import Normal

from semisup.base.settings import documented
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.methods.graph.gae import GAE, GAEStage
from semisup.methods.vae.bounds import divergence_from_standard
from semisup.networks.predictor import Predictor

_LARGEST_LOG_DEVIATION = 10.0


@documented
@dataclass(kw_only=True)
class VGAE(GAE):
    """GAE with a Gaussian for each node's embedding.

        z = mu + sd * noise, with mu and log sd from two heads on one hidden layer
        loss = GAE's loss on z + (1/n) mean_u KL(N(mu_u, sd_u²), N(0, I))

    `embedding_` is mu.

    Departure: GAE's.
    """

    name = "vgae"

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, VGAEStage(run, self, 2 * self.width))


class VGAEStage(GAEStage):
    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        mean, log_deviation = self.encoded().chunk(2, 1)
        posterior = Normal(mean, log_deviation.clamp(max=_LARGEST_LOG_DEVIATION).exp(), validate_args=False)
        divergence = divergence_from_standard(posterior).mean() / len(mean)
        yield Update(self.reconstruction(posterior.rsample()) + divergence, divergence=divergence)

    def embedding(self) -> Tensor:
        return self.encoded().chunk(2, 1)[0]

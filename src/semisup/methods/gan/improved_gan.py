from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.losses.adversarial import fake_loss, feature_matching, partly_real_loss, real_loss
from semisup.methods.gan.extra_class import ExtraClassGAN, ExtraClassStage
from semisup.networks.generator import Norm
from semisup.networks.predictor import Predictor

_KERNELS, _KERNEL_SIZE = 32, 5
_REFERENCE_ROWS = 64


@documented
@dataclass(kw_only=True)
class ImprovedGAN(ExtraClassGAN):
    """The classifier gets an extra class for generated rows, and the generator matches its features.

        discriminator : CE(y, p(x)) + weight * (-log p(real | u) - log p(fake | G(z))) / 2
        generator     : mean over features of (mean f(u') - mean f(G(z')))²

    The score of "fake" is fixed at 0, and f is the last hidden layer. The generator's update has a second batch
    u' and new noise z'. It predicts with the average of the discriminator's weights. The paper's four other
    techniques are settings, and are off as in its semi-supervised experiments. They aim at better samples.

    Departures: rows are augmented, the noise is Gaussian, weights are initialised without looking at data, and all
    rows of an update share one pass, so that batch norm cannot tell real from fake by their batch. Minibatch features
    move only the score of "fake", so that a prediction does not depend on other rows. A saved generator with virtual
    batch norm uses the reference batch's statistics alone.
    """

    name = "improved-gan"
    citation = "Salimans et al. (2016), Improved Techniques for Training GANs"

    feature_matching: bool = setting(True, "Without it, the generator minimises -log p(real | G(z)).")
    minibatch_discrimination: bool = setting(False, "Show the discriminator how close a row is to those beside it.")
    history_weight: float = setting(0.0, "The weight of each player's squared distance from its past mean.", low=0)
    smoothing: float = setting(0.0, "How far below 1 the target for real rows is. Fakes keep 0.", low=0, high=0.5)
    virtual_batch_norm: bool = setting(False, "Normalise each generated row by a fixed batch instead of its own.")

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, ImprovedGANStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="noisy-mlp"`, `batch_size=100` and `steps=180_000`."""
        return cls._published(
            latent=100, hidden=500, learning_rate=3e-3, generator_rate=None, average_span=1 / 18, dropout=0
        )


class Closeness(nn.Module):
    """Minibatch discrimination: in each of several learnt projections, how near a row is to the others."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, _KERNELS * _KERNEL_SIZE, bias=False)
        self.score = nn.Linear(_KERNELS, 1)

    def forward(self, features: Tensor) -> Tensor:
        points = self.project(features).unflatten(1, (_KERNELS, _KERNEL_SIZE))
        near = (points[:, None] - points).abs().sum(-1).neg().exp()
        return (near.sum(1) - 1) / max(1, len(features) - 1)


class History(nn.Module):
    """The mean of a player's parameters over all steps so far."""

    mean: Tensor
    steps: Tensor

    def __init__(self, *modules: nn.Module) -> None:
        super().__init__()
        self.followed = [parameter for module in modules for parameter in module.parameters()]
        self.register_buffer("mean", self.now().detach())
        self.register_buffer("steps", torch.ones(()))

    def now(self) -> Tensor:
        return torch.cat([parameter.flatten().to(self.followed[0].device) for parameter in self.followed])

    def forward(self) -> Tensor:
        return (self.now() - self.mean).square().sum()

    @torch.no_grad()
    def update(self) -> None:
        self.steps += 1
        self.mean.lerp_(self.now(), 1 / self.steps)


class ImprovedGANStage(ExtraClassStage):
    reference: Tensor

    def __init__(self, run: Run, method: ImprovedGAN) -> None:
        super().__init__(run, method)
        self.method, self.histories = method, nn.ModuleList()
        if method.minibatch_discrimination:
            self.heads["closeness"] = self.closeness = Closeness(self.feature_width())
        if method.history_weight:
            self.histories.extend([History(self.net, self.heads), History(self.generator)])
        self.register_buffer("reference", self.noise(_REFERENCE_ROWS * method.virtual_batch_norm))
        for layer in self.generator.modules():
            if isinstance(layer, Norm):
                layer.reference = len(self.reference)

    def generate(self, count: int) -> Tensor:
        return self.generator(torch.cat([self.reference, self.noise(count)]))[len(self.reference) :]

    def in_company(self, scores: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        """The scores and features of a batch that is all real or all generated, with its minibatch features."""
        if not self.method.minibatch_discrimination:
            return scores, features
        near = self.closeness(features)
        return scores - self.closeness.score(near), torch.cat([features, near], 1)

    def with_history(self, loss: Tensor, player: int) -> Tensor:
        return loss + self.method.history_weight * self.histories[player]() if self.histories else loss

    def discriminator_loss(
        self, labeled: Tensor, targets: Tensor, unlabeled: Tensor, progress: float
    ) -> tuple[Tensor, dict[str, Tensor]]:
        scores, features = self.read(labeled, self.seen(unlabeled), self.fakes(unlabeled))
        (real, _), (fake, _) = map(self.in_company, scores[1:], features[1:])
        adversarial = (partly_real_loss(real, 1 - self.method.smoothing) + fake_loss(fake)) / 2
        loss = F.cross_entropy(scores[0], targets) + self.weight_at(progress) * adversarial
        return self.with_history(loss, 0), {"adversarial": adversarial}

    def generator_loss(self, batch: Batch, unlabeled: Tensor) -> Tensor:
        both = self.glance(self.seen(unlabeled), self.generate(len(unlabeled)))
        (_, real), (scores, fake) = map(self.in_company, *both)
        loss = feature_matching(real.detach(), fake) if self.method.feature_matching else real_loss(scores)
        return self.with_history(loss, 1)

    def finish_step(self, batch: Batch) -> None:
        super().finish_step(batch)
        for history in self.histories:
            assert isinstance(history, History)
            history.update()

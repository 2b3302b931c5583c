"""The games in which a generator makes a row for a class, and a separate classifier a class for a row."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.augment.views import View
from semisup.base.settings import setting
from semisup.engine.recipe import Recipe
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.losses.adversarial import real_loss
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import probability_mse
from semisup.methods.gan.players import GANStage, JointGAN
from semisup.networks.generative import Source
from semisup.networks.generator import Generator
from semisup.networks.network import Network
from semisup.networks.readers import LabelDiscriminator


@dataclass(kw_only=True)
class ConditionalGAN(JointGAN):
    weight: float = setting(30.0, "The weight of the consistency term, a mean over rows and classes.", low=0)
    generated_weight: float = setting(0.1, "The weight of the classifier's loss on generated pairs.", low=0)
    generated_from: float = setting(0.5, "The share of the run after which that loss is on.", low=0, high=1)
    labeled_share: float = setting(
        0.2, "The true pairs' share of the discriminator's real ones. The rest have guessed classes.", low=0, high=1
    )
    discriminator_rate: float | None = setting(3e-3, "That of the discriminators. None is `generator_rate`.", above=0)
    generator_rate: float | None = setting(
        1.5e-3, "Adam's peak rate for the generator. None gives it the classifier's optimiser and rate.", above=0
    )
    unlabeled_view: View = "mixed"

    @classmethod
    def _published(cls, **settings: Any) -> Any:
        return super()._published(discriminator_rate=None, **settings)


@dataclass
class Pairs:
    rows: Tensor
    labels: Tensor

    def detach(self) -> "Pairs":
        return Pairs(self.rows.detach(), self.labels)

    def __getitem__(self, part: slice) -> "Pairs":
        return Pairs(self.rows[part], self.labels[part])


@dataclass
class Round:
    """What one step's players work with."""

    batch: Batch
    progress: float
    guess: Tensor
    """The classifier's probabilities for the weak view of the unlabelled rows."""
    labeled: Pairs
    guessed: Pairs
    generated: Pairs
    noise: Tensor

    def halves(self) -> tuple[Pairs, Pairs]:
        """The guessed pairs that pass for real, and those that count as the classifier's."""
        middle = len(self.guess) // 2
        return self.guessed[: max(1, middle)], self.guessed[middle:]


class ConditionalStage(GANStage):
    """The discriminators' updates, then the generator's, then the classifier's."""

    role = "classifier"
    conditional = True

    def __init__(self, run: Run, method: ConditionalGAN) -> None:
        super().__init__(run, method)
        self.game = method
        self.players["discriminator"] = self.discriminator = LabelDiscriminator(self.scale, self.hidden, self.classes)

    def recipe_of(self, player: str) -> Recipe:
        own_rate = player.endswith("discriminator") and self.game.discriminator_rate
        return self.game.adam(own_rate) if own_rate else super().recipe_of(player)

    def new_generator(self) -> Generator:
        return self.generator_of(self.classes + self.latent)

    def class_codes(self) -> Tensor:
        """One-hot, and half the noise's length. Much longer, and all rows of a class come out alike."""
        return torch.eye(self.classes, device=self.shares.device) * max(1, self.latent**0.5 / 2)

    def generate_for(self, labels: Tensor, noise: Tensor) -> Pairs:
        return Pairs(self.generator(torch.cat([self.class_codes()[labels], noise], 1)), labels)

    def begin(self, batch: Batch, progress: float) -> Round:
        guess, noise = self.guess(self.augment.weak(batch.unlabeled)), self.noise(len(batch.unlabeled))
        generated = self.generate_for(self.shares.multinomial(len(noise), replacement=True), noise)
        labeled, guessed = Pairs(self.unmixed(batch), batch.targets), Pairs(batch.unlabeled, guess.argmax(1))
        return Round(batch, progress, guess, labeled, guessed, generated, noise)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        now = self.begin(batch, progress)
        yield from self.discriminator_updates(now)
        yield Update(self.generator_loss(now), "generator")
        yield from self.classifier_updates(now)

    @abstractmethod
    def discriminator_updates(self, now: Round) -> Iterator[Update]: ...

    @abstractmethod
    def generator_loss(self, now: Round) -> Tensor: ...

    def classifier_updates(self, now: Round) -> Iterator[Update]:
        loss, scores = self.classifier_loss(now, self.net)
        yield Update(loss, "classifier", consistency=probability_mse(scores, now.guess))

    def classifier_loss(self, now: Round, net: Network) -> tuple[Tensor, Tensor]:
        """The loss, and the scores of the unlabelled rows."""
        game, teaches = self.game, now.progress >= self.game.generated_from and self.game.generated_weight > 0
        generated = now.generated[: len(now.batch.targets) * teaches].detach()
        known, unknown, made = self.together(*self.views_of(now.batch), generated.rows, net=net)
        unlabeled = game.weight * probability_mse(unknown, now.guess) + self.own_terms(now, unknown)
        loss = F.cross_entropy(known, now.batch.targets) + linear_ramp(now.progress, game.ramp) * unlabeled
        if teaches:
            loss = loss + game.generated_weight * F.cross_entropy(made, generated.labels)
        return loss, unknown

    def own_terms(self, now: Round, scores: Tensor) -> Tensor | float:
        """The method's other terms on the scores of the unlabelled rows."""
        return 0.0

    def judge_pairs(self, *groups: Pairs, by: LabelDiscriminator | None = None) -> tuple[Tensor, ...]:
        rows, labels = torch.cat([group.rows for group in groups]), torch.cat([group.labels for group in groups])
        return (self.discriminator if by is None else by)(rows, labels).split([len(group.rows) for group in groups])

    def real_term(self, labeled: Tensor, guessed: Tensor) -> Tensor:
        """With true pairs alone, the discriminator would learn the few of them by heart."""
        return torch.lerp(real_loss(guessed), real_loss(labeled), self.game.labeled_share)

    def sources(self) -> list[Source]:
        return [Source.of_classes(self.class_codes(), self.shares, self.generator)]

"""The settings and the players that the GANs share."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from semisup.base.settings import setting
from semisup.engine.optimizer import Optimizer
from semisup.engine.recipe import Recipe
from semisup.engine.run import Run
from semisup.methods.generative import GenerativeMethod, GenerativeStage, JointMethod
from semisup.networks.generative import Source
from semisup.networks.generator import Generator
from semisup.networks.modes import held_statistics
from semisup.networks.network import Network


@dataclass(kw_only=True)
class GAN(GenerativeMethod):
    family = "gan"

    generator_rate: float | None = setting(
        1e-3, "Adam's peak rate for all networks but `network`. None gives them its optimiser and rate.", above=0
    )

    def adam(self, rate: float) -> Recipe:
        return Recipe(optimizer="adam", learning_rate=rate, schedule=self.schedule, warmup=self.warmup, clip=self.clip)


@dataclass(kw_only=True)
class JointGAN(GAN, JointMethod):
    """A GAN whose game trains the classifier itself."""


class GANStage(GenerativeStage):
    """Each of `players` has an optimiser of its own, and so has `net` with its `heads`."""

    role = "discriminator"
    """What `net` is in the game."""

    def __init__(self, run: Run, method: GAN, batches: int = 1) -> None:
        super().__init__(run, method, batches)
        self.latent = method.latent
        self.beside = method.adam(method.generator_rate) if method.generator_rate else method
        self.players = nn.ModuleDict()
        self.players["generator"] = self.generator = self.new_generator()

    def new_generator(self) -> Generator:
        return self.generator_of(self.latent)

    def generator_of(self, inputs: int, normed: bool = True) -> Generator:
        # A convolutional discriminator knows a dense generator's images by their speckle, and learns nothing more.
        convolves = self.role == "discriminator" and self.net.channels_last
        return Generator(self.scale.convolutional() if convolves else self.scale, inputs, self.hidden, normed)

    def optimizers(self) -> dict[str, Optimizer]:
        return {self.role: Optimizer(nn.ModuleList([self.net, self.heads]), self.recipe)} | self.players_optimizers()

    def players_optimizers(self) -> dict[str, Optimizer]:
        return {name: Optimizer(player, self.recipe_of(name)) for name, player in self.players.items()}

    def recipe_of(self, player: str) -> Recipe:
        return self.beside

    def noise(self, count: int) -> Tensor:
        return torch.randn(count, self.latent, device=self.shares.device)

    def generate(self, count: int) -> Tensor:
        return self.generator(self.noise(count))

    def read(self, *groups: Tensor, net: Network | None = None) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        """Each group's scores and features, from one pass, so that batch norm cannot tell the groups apart."""
        sizes = [len(group) for group in groups]
        scores, features = (self.net if net is None else net).scores_and_features(torch.cat(groups))
        return scores.split(sizes), features.split(sizes)

    def glance(self, *groups: Tensor) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
        """`read` for another player's update, which leaves the running statistics alone."""
        with held_statistics(self.net):
            return self.read(*groups)

    def sources(self) -> list[Source]:
        return [Source.of_noise(self.generator)]

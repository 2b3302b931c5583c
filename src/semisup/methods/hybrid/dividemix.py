import copy
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from torch import Tensor

from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.optimizer import Optimizer
from semisup.engine.run import Run
from semisup.engine.sampler import Batch, Sampler
from semisup.engine.stage import Update
from semisup.learners.blend import Blend
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import divergence, entropy, probability_mse, sharpen
from semisup.methods.hybrid.mixmatch import MixingStage
from semisup.methods.method import OneViewMethod
from semisup.networks.average import Average
from semisup.networks.modes import evaluating
from semisup.networks.network import Network
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class DivideMix(OneViewMethod):
    """For wrong labels: each of two networks tells the other which labels to trust, and MixMatch does the rest.

        c    = the chance that a row's loss under the other network is of the lower of two Gaussians
        rows with c > threshold : sharpen(c * y + (1 - c) * own mean p over two views)
        all other rows          : sharpen(mean p of both networks over two views)
        loss = MixMatch's on those targets + KL(class shares, the batch's mean prediction)

    Both networks first train on all labels, and their mean score makes the predictions. The shares are
    `class_prior`, or those of the labels. Right labels are divided too, so with few and clean ones it wastes some.

    Departures: rows with no label are always on the unlabelled side. The networks take turns by step, not by epoch,
    each row draws its own share, and the weights are averaged. A class that would keep no label keeps its best one.
    """

    name = "dividemix"
    family = "hybrid"
    citation = "Li et al. (2020), DivideMix: Learning with Noisy Labels as Semi-supervised Learning"
    needs_continuous_rows = True

    weight: float = 25.0
    unlabeled_ratio: int = 1
    supervised_share: float = setting(0.1, "The share of the steps on all labels, at the start.", above=0, high=0.9)
    confidence_penalty: float = setting(0.0, "The weight of the entropy then. For noise between like classes.", low=0)
    divisions: int = setting(20, "How often the labels are divided.", low=1)
    threshold: float = setting(0.5, "The chance of being clean that keeps a label.", low=0, high=1)
    temperature: float = setting(0.5, "Sharpens the targets.", above=0)
    alpha: float = setting(0.75, "Shares are drawn from Beta(alpha, alpha).", above=0)

    def run(self, run: Run) -> Predictor:
        start = WarmUpStage(run, self)
        run.fit("all labels", start, self.supervised_share)
        return run.fit(self.name, DivideMixStage(run, self, start), 1 - self.supervised_share)

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10 with half of the labels wrong, with `batch_size=64` and `steps=120_000`."""
        return cls(
            weight=25.0,
            ramp=16 / 290,
            supervised_share=10 / 300,
            divisions=290,
            alpha=4.0,
            unlabeled_ratio=1,
            labeled_view="weak",
            unlabeled_view="weak",
            optimizer="sgd",
            learning_rate=0.02,
            schedule="cosine",
            warmup=0,
            flip=True,
        )


class PairStage(MixingStage):
    def __init__(self, run: Run, method: DivideMix, nets: tuple[Network, Network] | None = None) -> None:
        first, second = nets or (run.network(method), run.network(method))
        super().__init__(run, method, net=first)
        self.method, self.peer, self.peer_average = method, second, Average(second, method.average_span)
        self.nets = {"first": self.net, "second": self.peer}

    def optimizers(self) -> dict[str, Optimizer]:
        return {name: Optimizer(net, self.method) for name, net in self.nets.items()}

    def predictor(self) -> Predictor:
        return Blend.mean([self.run.predictor(own.snapshot()) for own in (self.average, self.peer_average)])


class WarmUpStage(PairStage):
    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        for name, net in self.nets.items():
            scores = net(self.augment(self.method.labeled_view, batch.labeled))
            yield Update(
                F.cross_entropy(scores, batch.targets) - self.method.confidence_penalty * entropy(scores), name
            )


class DivideMixStage(PairStage):
    clean: Tensor
    """For each network, each labelled row's chance of being right, as the other network sees it."""

    def __init__(self, run: Run, method: DivideMix, start: PairStage) -> None:
        super().__init__(run, method, (copy.deepcopy(start.net), copy.deepcopy(start.peer)))
        self.rounds = method.divisions
        self.register_buffer("clean", torch.ones(2, len(self.labeled)))
        self.shares = run.data.expected_shares().to(run.placement.device)
        self._pools: list[tuple[Tensor, Tensor]] = []

    def start_round(self, index: int) -> None:
        targets, chances = self.data.targets[self.labeled], []
        for other in (self.peer, self.net):
            scores = self.run.predictor(copy.deepcopy(other)).scores(self.data.rows, self.labeled)
            chances.append(chance_of_clean(F.cross_entropy(scores, targets, reduction="none"), targets))
        self.clean.copy_(self.run.processes.from_first(torch.stack(chances)))
        self._pools = []

    def round_growth(self, growth: float) -> float:
        return 1.0

    def draw(self, sampler: Sampler) -> Batch:
        """The first network's batch, then the second's."""
        self._pools = self._pools or [self.sides(kept) for kept in (self.clean >= self.method.threshold).cpu()]
        counts = {"labeled": self.run.batch_size, "unlabeled": self.method.unlabeled_ratio * self.run.batch_size}
        drawn = [
            torch.cat([sampler.draw(f"{side} {own}", self._pools[own][number], count) for own in range(2)])
            for number, (side, count) in enumerate(counts.items())
        ]
        return self.batch_of(*drawn)

    def sides(self, kept: Tensor) -> tuple[Tensor, Tensor]:
        others = torch.cat([self.labeled[~kept], self.data.without_label()])
        return self.labeled[kept], others if len(others) else self.unlabeled

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method = self.method
        slots = sent(torch.searchsorted(self.labeled, batch.labeled_index), self.clean.device)
        halves = zip(*(part.chunk(2) for part in (batch.labeled, batch.targets, batch.unlabeled, slots)), strict=True)
        for own, ((name, net), (labeled, labels, unlabeled, slot)) in enumerate(
            zip(self.nets.items(), halves, strict=True)
        ):
            labeled = self.augment(method.labeled_view, torch.cat([labeled] * 2))
            unlabeled = self.augment(method.unlabeled_view, torch.cat([unlabeled] * 2))
            refined, guessed = self.targets(own, labeled, labels, self.clean[own, slot], unlabeled)
            scores, targets = self.mixed([labeled, unlabeled], [refined] * 2 + [guessed] * 2, method.alpha, net)

            count = len(labeled)
            consistency = probability_mse(scores[count:], targets[count:])
            balance = divergence(self.shares, scores.log_softmax(-1).logsumexp(0))
            weight = method.weight * linear_ramp(progress, method.ramp)
            loss = F.cross_entropy(scores[:count], targets[:count]) + weight * consistency + balance
            yield Update(loss, name, kept_labels=(self.clean[own] >= method.threshold).float().mean())

    @torch.no_grad()
    def targets(
        self, own: int, labeled: Tensor, labels: Tensor, clean: Tensor, unlabeled: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From two views of each row, one after the other."""
        net, other = (self.peer, self.net) if own else (self.net, self.peer)
        on_labeled, on_unlabeled = self.guess(torch.cat([labeled, unlabeled]), net).split(
            [len(labeled), len(unlabeled)]
        )
        with evaluating(other):
            opinions = torch.cat([on_unlabeled, other(unlabeled).softmax(-1)])
        refined = torch.lerp(on_labeled.unflatten(0, (2, -1)).mean(0), self.data.one_hot(labels), clean[:, None])
        guessed = opinions.unflatten(0, (4, -1)).mean(0)
        return sharpen(refined, self.method.temperature), sharpen(guessed, self.method.temperature)


def chance_of_clean(losses: Tensor, targets: Tensor) -> Tensor:
    """The posterior of the Gaussian with the lower mean. Each class's lowest loss counts as clean."""
    spread = losses.max() - losses.min()
    if not spread > 0:
        return torch.ones_like(losses)
    scaled = ((losses - losses.min()) / spread).double().numpy()[:, None]
    mixture = GaussianMixture(2, max_iter=10, tol=1e-2, reg_covar=5e-4, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        chances = torch.from_numpy(mixture.fit(scaled).predict_proba(scaled)[:, mixture.means_.argmin()]).float()
    lowest = losses.new_full((int(targets.max()) + 1,), torch.inf).scatter_reduce_(0, targets, losses, "amin")
    return chances.masked_fill(losses == lowest[targets], 1)

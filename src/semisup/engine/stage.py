"""What a method gives the engine to train."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from semisup.base.placement import sent
from semisup.data.tasks import CLASSIFY
from semisup.engine.optimizer import Optimizer
from semisup.engine.recipe import Recipe
from semisup.engine.sampler import Batch, Sampler
from semisup.networks.average import Average
from semisup.networks.modes import evaluating, held_statistics
from semisup.networks.network import Network
from semisup.networks.predictor import Predictor

if TYPE_CHECKING:
    from semisup.engine.run import Run

MAIN = "main"


class Update:
    """A loss for one of the stage's optimisers, with figures for the training curves."""

    def __init__(self, loss: Tensor, optimizer: str = MAIN, **figures: Tensor) -> None:
        self.loss, self.optimizer, self.figures = loss, optimizer, figures


class Stage(nn.Module, ABC):
    """A stretch of training. All that changes in it lives in `state_dict`, so that it can be resumed."""

    rounds = 1
    """The stage's steps are split into this many rounds, each opened by `start_round`."""
    phases: tuple[float, ...] = (0.0, 1.0)
    """The shares of the stage at which a step's cost changes, with both ends."""
    phase_index = 0
    """The interval of `phases` that the current step lies in. The engine sets it."""
    supports_cuda_graph = False
    """Whether `step` has static shapes, changes its state in place and accepts a 0-d tensor as `progress`.

    The batch's indices are then on the device. A subclass does not inherit this declaration.
    """
    classifies = True
    """Whether its predictor means anything yet. Validation chooses no state of a stage that only learns features."""

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        cls.supports_cuda_graph = vars(cls).get("supports_cuda_graph", False)

    def __init__(self, run: "Run", unlabeled_ratio: int = 0) -> None:
        super().__init__()
        self.run, self.data = run, run.data
        self.unlabeled_ratio = unlabeled_ratio
        # The positions that batches are drawn from.
        self.labeled, self.unlabeled = run.data.labeled, run.data.unlabeled

    @abstractmethod
    def optimizers(self) -> dict[str, Optimizer]: ...

    @abstractmethod
    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        """Yield one loss for each update, in order. An update is done when its `yield` returns."""

    @abstractmethod
    def predictor(self) -> Predictor:
        """The model as it stands, sharing nothing with the stage."""

    def quality(self) -> float:
        """How the model as it stands does on the validation rows."""
        return self.run.quality(self.predictor())

    def start_round(self, index: int) -> None:
        """Refit a mixture, rebuild a graph."""

    def round_growth(self, growth: float) -> float:
        """How much longer `start_round` takes with `growth` times as many unlabelled rows."""
        return growth

    def finish_step(self, batch: Batch) -> None:
        """Called once the step's updates are done and averaged."""

    def draw(self, sampler: Sampler) -> Batch:
        labeled = sampler.draw("labeled", self.labeled, self.run.batch_size)
        unlabeled = sampler.draw("unlabeled", self.unlabeled, self.unlabeled_ratio * self.run.batch_size)
        return self.batch_of(labeled, unlabeled)

    def batch_of(self, labeled: Tensor, unlabeled: Tensor) -> Batch:
        rows = self.data.rows
        return Batch(rows[labeled], sent(self.data.targets[labeled], rows.device), rows[unlabeled], labeled, unlabeled)


class NetworkStage(Stage):
    """The usual stage: it trains `net`, and any `heads`, by a recipe and predicts with the average of its weights."""

    mixes_rows = False
    """Whether its step mixes rows itself. If not, CutMix is applied to the labelled rows as they are drawn."""

    def __init__(self, run: "Run", recipe: Recipe, unlabeled_ratio: int = 0, net: Network | None = None) -> None:
        super().__init__(run, unlabeled_ratio)
        self.recipe = recipe
        self.net = run.network(recipe) if net is None else net
        self.heads = nn.ModuleDict()
        self.average = Average(self.net, recipe.average_span)
        self.augment = run.views(recipe)
        self.learned_augment = self.augment.learner
        self._offsets: Tensor | None = None

    def adjust_logits(self, strength: float) -> None:
        """Have `loss_on_labels` add the labels' log shares to the scores, which then need not learn them."""
        if strength and self.data.task.name == CLASSIFY:
            self._offsets = (strength * self.data.label_counts().log()).to(self.run.placement.device)

    def loss_on_labels(self, scores: Tensor, targets: Tensor) -> Tensor:
        return self.data.task.loss(scores if self._offsets is None else scores + self._offsets, targets)

    def optimizers(self) -> dict[str, Optimizer]:
        return {MAIN: Optimizer(nn.ModuleList([self.net, self.heads]), self.recipe)}

    def predictor(self) -> Predictor:
        return self.run.predictor(self.average.snapshot())

    def batch_of(self, labeled: Tensor, unlabeled: Tensor) -> Batch:
        batch = super().batch_of(labeled, unlabeled)
        if self.mixes_rows or not self.augment.cutmix:
            return batch
        mix = self.augment.mix(batch.labeled, alpha=1.0)
        owners = mix.owners()
        mixed = mix.rows(batch.labeled)
        return replace(batch, labeled=mixed, targets=batch.targets[owners], labeled_index=labeled[owners.cpu()])

    def finish_step(self, batch: Batch) -> None:
        if self.learned_augment is not None and self.classifies:
            probes, bins = self.learned_augment.probe(self.augment.weak(self.data.rows[batch.labeled_index]))
            scores = self.judge(probes).gather(1, batch.targets[:, None])[:, 0]
            self.learned_augment.learn(self.run.processes.gather(bins), self.run.processes.gather(scores))

    def judge(self, probes: Tensor) -> Tensor:
        """The probabilities from which CTAugment learns."""
        return self.average.predict(probes)

    def together(self, *groups: Tensor, net: Network | None = None) -> tuple[Tensor, ...]:
        """Each group's scores, from one pass, so that batch norm sees them all."""
        return (self.net if net is None else net)(torch.cat(groups)).split([len(group) for group in groups])

    @torch.no_grad()
    def guess(self, rows: Tensor, net: Network | None = None) -> Tensor:
        """Probabilities without gradient, from a pass that leaves the running batch-norm statistics alone."""
        net = self.net if net is None else net
        with held_statistics(net):
            return net(rows).softmax(-1)

    @torch.no_grad()
    def feature_width(self) -> int:
        with evaluating(self.net):
            return self.net.features(self.data.rows[torch.tensor([0])]).shape[1]

    def trained_network(self) -> Network:
        """A new network with the averaged weights, for a later stage to go on with."""
        network = self.run.network(self.recipe)
        network.load_state_dict(self.average.snapshot().state_dict())
        return network

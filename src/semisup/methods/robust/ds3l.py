from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from semisup.base.settings import documented, setting
from semisup.engine.optimizer import Optimizer, PlainAdam
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.ramps import gaussian_ramp
from semisup.methods.method import TwoViewMethod
from semisup.networks.heads import dense_head
from semisup.networks.modes import held_statistics
from semisup.networks.predictor import Predictor

_HIDDEN = 100


@documented
@dataclass(kw_only=True)
class DS3L(TwoViewMethod):
    """A small network weighs each unlabelled row, and learns to favour those whose gradient helps on the labels.

        L(θ, w) = CE(y, p(x)) + weight * ramp * Σ w(p(u)) MSE(p(u'), p(u)) / Σ w(p(u))
        θ'      = θ - trial_rate * ∇L(θ, w)
        w lowers CE(y, p_θ'(x')), through that trial step, and then θ lowers L

    The primes on rows are other views. The trial step changes neither the weights nor batch norm's statistics. The
    paper's guarantee is about the training loss: on new rows it can still lose to the labels alone.

    Departure: by default the trial step moves only the last layer, which spares the rest a second backward pass.
    """

    name = "ds3l"
    family = "robust"
    citation = "Guo et al. (2020), Safe Deep Semi-Supervised Learning for Unseen-Class Unlabeled Data"

    weight: float = 10.0
    weighing_rate: float = setting(1e-3, "Adam's rate for the weighing network.", above=0)
    trial_rate: float = setting(0.01, "The size of the trial step.", above=0)
    whole_trial: bool = setting(False, "Move all layers in the trial step.")
    unlabeled_ratio: int = 2

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, DS3LStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"` and `batch_size=100`."""
        trial = {"weighing_rate": 6e-5, "trial_rate": 1e-3}
        return cls(**trial, whole_trial=True, student_view="weak", unlabeled_ratio=1, optimizer="adamw", flip=True)  # type: ignore[arg-type]


class DS3LStage(NetworkStage):
    def __init__(self, run: Run, method: DS3L) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method, self.weigher = method, nn.Sequential(dense_head(run.data.task.outputs, _HIDDEN, 1), nn.Sigmoid())
        self.feature_width()  # a user's module shows its last layer only by running
        moved = set((self.net if method.whole_trial else self.net.last_layer).parameters()) or set(
            self.net.parameters()
        )
        self.moved = [name for name, value in self.net.named_parameters() if value in moved and value.requires_grad]

    def optimizers(self) -> dict[str, Optimizer]:
        weighing = PlainAdam(dict.fromkeys(self.weigher.parameters(), 0.0), self.method.weighing_rate)
        return {"weighing": weighing} | super().optimizers()

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, guess = self.method, self.guess(self.augment.weak(batch.unlabeled))
        views = (self.augment(method.student_view, rows) for rows in (batch.labeled, batch.unlabeled))
        labeled, student = self.together(*views)
        supervised, gaps = F.cross_entropy(labeled, batch.targets), (student.softmax(-1) - guess).square().mean(1)

        def loss(weights: Tensor) -> Tensor:
            consistency = (weights * gaps).sum() / (weights.sum() + 1e-8)
            return supervised + method.weight * gaussian_ramp(progress, method.ramp) * consistency

        yield Update(self.after_trial(loss(self.weigher(guess)[:, 0]), batch), "weighing")
        weights = self.weigher(guess)[:, 0].detach()
        yield Update(loss(weights), mean_weight=weights.mean())

    def after_trial(self, loss: Tensor, batch: Batch) -> Tensor:
        """The labels' loss after a step down `loss`, as a function of the weighing network alone."""
        before = {name: self.net.get_parameter(name) for name in self.moved}
        slopes = torch.autograd.grad(loss, [*before.values()], create_graph=True, materialize_grads=True)
        after = {
            name: before[name] - self.method.trial_rate * slope for name, slope in zip(before, slopes, strict=True)
        }
        with held_statistics(self.net):
            scores = functional_call(self.net, after, self.augment(self.method.student_view, batch.labeled))
        outer, own = F.cross_entropy(scores, batch.targets), list(self.weigher.parameters())
        # Taken here, because the engine's backward pass would free the graph that the next update needs. The gradient
        # is scaled, or it would drown in Adam's epsilon.
        wanted = torch.autograd.grad(outer / self.method.trial_rate, own, retain_graph=True)
        carriers = [((value - value.detach()) * slope).sum() for value, slope in zip(own, wanted, strict=True)]
        return outer.detach() + torch.stack(carriers).sum()

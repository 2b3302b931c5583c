from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.settings import documented, setting
from semisup.engine.optimizer import Optimizer
from semisup.engine.run import Run
from semisup.engine.sampler import Batch, Sampler
from semisup.engine.stage import MAIN, NetworkStage, Update
from semisup.learners.blend import Blend
from semisup.losses.perturbation import typical_distance
from semisup.losses.ramps import gaussian_ramp
from semisup.losses.targets import jensen_shannon
from semisup.methods.method import OneViewMethod
from semisup.networks.average import Average
from semisup.networks.modes import held_statistics
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class DeepCoTraining(OneViewMethod):
    """Two networks agree on unlabelled rows, and stay different by each resisting the other's adversarial examples.

        g_i(a) = a + step * the sign of the gradient of network i's CE, with the label or its own guess
        loss   = CE_1 + CE_2 + ramp * (weight * JS(p_1(u), p_2(u))
                 + difference_weight * (CE(p_1(a), p_2(g_1(a))) + CE(p_2(a), p_1(g_2(a)))))

    a is all rows. The networks share the unlabelled rows and draw their own labelled ones. Their mean score predicts.

    Departures: the step is a share of the features' spread, the attack uses the training pass, the targets of the
    last term have no gradient, and the weights are averaged.
    """

    name = "deep-co-training"
    family = "pseudo_labeling"
    citation = "Qiao et al. (2018), Deep Co-Training for Semi-Supervised Image Recognition"
    needs_continuous_rows = True

    weight: float = setting(10.0, "The weight of the two networks' disagreement.", low=0)
    unlabeled_ratio: int = 2
    difference_weight: float = setting(0.5, "The weight of the term on adversarial examples.", low=0)
    attack: float = setting(0.2, "The attack's step in each feature, as a share of the features' spread.", above=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, DeepCoTrainingStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="cnn-13"`, `batch_size=8` and `steps=300_000`."""
        return cls(
            weight=10.0,
            difference_weight=0.5,
            attack=0.08,
            ramp=80 / 600,
            unlabeled_ratio=12,
            labeled_view="weak",
            unlabeled_view="weak",
            optimizer="sgd",
            learning_rate=0.1,
            weight_decay=1e-4,
            schedule="cosine",
            warmup=0,
            flip=True,
        )


class DeepCoTrainingStage(NetworkStage):
    def __init__(self, run: Run, method: DeepCoTraining) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method, self.peer = method, run.network(method)
        self.peer_average = Average(self.peer, method.average_span)
        self.attack = method.attack * typical_distance(run.data.rows) / run.data.rows.width**0.5

    def optimizers(self) -> dict[str, Optimizer]:
        return {MAIN: Optimizer(nn.ModuleList([self.net, self.peer]), self.method)}

    def predictor(self) -> Predictor:
        return Blend.mean([self.run.predictor(own.snapshot()) for own in (self.average, self.peer_average)])

    def draw(self, sampler: Sampler) -> Batch:
        """The labelled rows are the first network's, then the second's."""
        labeled = [sampler.draw(f"labeled {own}", self.labeled, self.run.batch_size) for own in range(2)]
        unlabeled = sampler.draw("unlabeled", self.unlabeled, self.unlabeled_ratio * self.run.batch_size)
        return self.batch_of(torch.cat(labeled), unlabeled)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method, nets = self.method, (self.net, self.peer)
        labeled, unlabeled = method.views_of(batch, self.augment)
        count, supervised, difference, opinions = len(labeled) // 2, [], [], []
        for own, (mine, labels) in enumerate(zip(labeled.chunk(2), batch.targets.chunk(2), strict=True)):
            rows = torch.cat([mine, unlabeled]).requires_grad_()
            scores = nets[own](rows)
            adversarial = self.adversarial(rows, scores, torch.cat([labels, scores[count:].argmax(-1)]))
            with held_statistics(nets[1 - own]):
                difference.append(F.cross_entropy(nets[1 - own](adversarial), scores.detach().softmax(-1)))
            supervised.append(F.cross_entropy(scores[:count], labels))
            opinions.append(scores[count:])
        disagreement = jensen_shannon(*opinions)
        unsupervised = method.weight * disagreement + method.difference_weight * torch.stack(difference).sum()
        loss = torch.stack(supervised).sum() + gaussian_ramp(progress, method.ramp) * unsupervised
        yield Update(loss, disagreement=disagreement)

    def adversarial(self, rows: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
        (slope,) = torch.autograd.grad(F.cross_entropy(scores, labels, reduction="sum"), rows, retain_graph=True)
        return rows.detach() + self.attack * slope.sign()

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.augment.views import View
from semisup.base.settings import documented, setting
from semisup.engine.optimizer import Optimizer
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import MAIN, NetworkStage, Update
from semisup.losses.contrastive import similarities
from semisup.methods.method import NeuralMethod
from semisup.networks.heads import HeadsPredictor, dense_head
from semisup.networks.modes import held_statistics, noiseless
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class SimCLRv2(NeuralMethod):
    """Pre-train by telling rows apart, fine-tune on the labels, then distil into a student on the unlabelled rows.

        pre-training : each strong view has to pick the other view of its row out of the batch, by the cosines of a
                       three-layer projection head
        fine-tuning  : CE(y, p(x)), for the whole network and a classifier on that head's first layer
        distillation : T² * CE(softmax(teacher(u) / T), softmax(student(u) / T)), with the teacher frozen

    The student makes the predictions.

    Departures: the student is as large as its teacher, and by default starts from its weights and sees the mixed
    view. There is no LARS optimiser and no memory of negatives; with several processes each has its own negatives.
    """

    name = "simclrv2"
    family = "pseudo_labeling"
    citation = "Chen et al. (2020), Big Self-Supervised Models are Strong Semi-Supervised Learners"
    own_networks: ClassVar = {"sparse": "normed-mlp"}

    temperature: float = setting(0.5, "Of the similarities in pre-training.", above=0)
    embedding_size: int = setting(128, "The projection head's outputs.", low=1)
    finetune_share: float = setting(0.2, "The share of the steps for fine-tuning.", above=0, high=0.45)
    finetune_rate: float = setting(0.4, "The learning rate then, as a share of the usual one.", above=0)
    distill_share: float = setting(0.25, "The share of the steps for distillation.", above=0, high=0.5)
    distill_temperature: float = setting(1.0, "T.", above=0)
    fresh_student: bool = setting(False, "Start the student from random weights.")
    view: View = setting("mixed", "The view in fine-tuning, and the student's. The teacher's is weak.")
    unlabeled_ratio: int = setting(3, "A batch of unlabelled rows, as a multiple of batch_size.", low=1)

    def run(self, run: Run) -> Predictor:
        contrast = ContrastStage(run, self)
        run.fit("pre-training", contrast, 1 - self.finetune_share - self.distill_share)
        teacher = TeacherStage(run, self, contrast)
        finetuned = run.fit("fine-tuning", teacher, self.finetune_share)
        return run.best(finetuned, run.fit("distillation", DistillingStage(run, self, teacher), self.distill_share))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `batch_size=128` and `steps=150_000`."""
        return cls(temperature=0.5, fresh_student=True, view="weak", unlabeled_ratio=4, augment="simclr", flip=True)


class ContrastStage(NetworkStage):
    classifies = False

    def __init__(self, run: Run, method: SimCLRv2) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method, self.unlabeled, width = method, run.data.in_use(), self.feature_width()
        self.heads["first"] = nn.Linear(width, width)
        self.heads["rest"] = dense_head(width, width, method.embedding_size)
        self.net.head.requires_grad_(False)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        features = self.net.features(self.augment.strong(torch.cat([batch.unlabeled] * 2)))
        yield Update(nt_xent(self.heads["rest"](self.heads["first"](features).relu()), self.method.temperature))


def nt_xent(embeddings: Tensor, temperature: float) -> Tensor:
    """The first and the second half of `embeddings` are partners."""
    scores = similarities(embeddings, embeddings, temperature).fill_diagonal_(-torch.inf)
    return F.cross_entropy(scores, torch.arange(len(scores), device=scores.device).roll(len(scores) // 2))


class TeacherStage(NetworkStage):
    def __init__(self, run: Run, method: SimCLRv2, pretrained: ContrastStage) -> None:
        super().__init__(run, method, net=pretrained.trained_network())
        self.method = method
        self.heads["first"] = copy.deepcopy(pretrained.heads["first"])
        self.heads["classes"] = nn.Linear(self.feature_width(), run.data.task.outputs)
        self.net.head.requires_grad_(False)

    def optimizers(self) -> dict[str, Optimizer]:
        pretrained = nn.ModuleList([self.net, self.heads["first"]])
        return {
            MAIN: Optimizer(pretrained, self.method, self.method.finetune_rate),
            "classifier": Optimizer(self.heads["classes"], self.method),
        }

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        rows = self.augment(self.method.view, batch.labeled)
        hidden = self.heads["first"](self.net.features(rows)).relu()
        yield Update(F.cross_entropy(self.heads["classes"](hidden), batch.targets))
        yield Update(F.cross_entropy(self.heads["classes"](hidden.detach()), batch.targets), "classifier")

    @torch.no_grad()
    def judge(self, probes: Tensor) -> Tensor:
        with noiseless(self.net), held_statistics(self.net):
            return self.heads["classes"](self.heads["first"](self.net.features(probes)).relu()).softmax(-1)

    def predictor(self) -> HeadsPredictor:
        return HeadsPredictor.of(self.run.predictor(self.average.snapshot()), [self.heads])


class DistillingStage(NetworkStage):
    def __init__(self, run: Run, method: SimCLRv2, teacher: TeacherStage) -> None:
        super().__init__(
            run, method, method.unlabeled_ratio, None if method.fresh_student else teacher.trained_network()
        )
        self.method, self.teacher = method, teacher.predictor()

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        temperature, weak = self.method.distill_temperature, self.augment.weak(batch.unlabeled)
        targets = (self.teacher.of_batch(weak) / temperature).softmax(-1)
        scores = self.net(weak if self.method.view == "weak" else self.augment(self.method.view, batch.unlabeled))
        yield Update(temperature**2 * F.cross_entropy(scores / temperature, targets))

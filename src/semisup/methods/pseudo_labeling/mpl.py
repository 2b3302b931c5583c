from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.settings import documented, setting
from semisup.engine.optimizer import Optimizer
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import MAIN, NetworkStage, Update
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import confident, masked_cross_entropy, sharpen
from semisup.methods.method import NeuralMethod
from semisup.methods.supervised import SupervisedStage
from semisup.networks.modes import full_precision, held_statistics, noiseless
from semisup.networks.predictor import Predictor

_BASELINE_RATE = 0.01


@documented
@dataclass(kw_only=True)
class MPL(NeuralMethod):
    """Meta Pseudo Labels: a teacher learns to give the labels that make its student better on labelled rows.

        guess   ~ p_teacher(strong(u))
        student : CE(guess, p_student(strong(u)))
        h       = the student's CE on (x, y) before that update minus after it, less its running mean
        teacher : h * CE(guess, p_teacher(strong(u))) + CE(y, p_teacher(x)) + weight * ramp * UDA(u)

    UDA trains the strong view towards the sharpened guess for the weak view, where that is confident. The
    student never sees a label until its average is fine-tuned at the end, and it makes the predictions.

    Departures: h is the first-order form of the paper's dot product of gradients. The authors' code has its
    sign reversed and a target with no gradient; this follows the paper. The weak views take a pass of their own.
    """

    name = "mpl"
    family = "pseudo_labeling"
    citation = "Pham et al. (2021), Meta Pseudo Labels"

    weight: float = setting(2.0, "The weight of the teacher's UDA term.", low=0)
    ramp: float = setting(0.1, "The share of the run over which that weight rises.", low=0, high=1)
    threshold: float = setting(0.8, "The confidence that UDA needs of a guess.", low=0)
    temperature: float = setting(0.4, "Sharpens UDA's targets.", above=0)
    label_smoothing: float = setting(0.0, "Of the teacher's labels and the student's guesses.", low=0, high=1)
    student_wait: float = setting(0.05, "The share of the run before the student starts.", low=0, high=0.9)
    finetune_share: float = setting(0.03, "The share of the steps for fine-tuning the student.", low=0, high=0.9)
    finetune_rate: float = setting(0.02, "The learning rate then, as a share of the usual one.", above=0)
    unlabeled_ratio: int = setting(3, "Unlabelled rows per labelled row in a step.", low=1)

    def run(self, run: Run) -> Predictor:
        stage = MPLStage(run, self)
        student = run.fit("teacher and student", stage, 1 - self.finetune_share)
        if not self.finetune_share:
            return student
        return run.best(student, run.fit("fine-tuning", FinetuningStage(run, self, stage), self.finetune_share))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=128` and `steps=300_000`."""
        return cls(
            weight=8.0,
            ramp=5 / 300,
            threshold=0.6,
            temperature=0.7,
            label_smoothing=0.15,
            student_wait=3 / 300,
            unlabeled_ratio=7,
            optimizer="sgd",
            learning_rate=0.05,
            weight_decay=5e-4,
            schedule="cosine",
            average_span=200 / 300_000,
            dropout=0.2,
            flip=True,
        )


class MPLStage(NetworkStage):
    """`net` is the student."""

    baseline: Tensor

    def __init__(self, run: Run, method: MPL) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method = method
        self.teacher = run.network(method)
        self.register_buffer("baseline", torch.zeros(()))

    def optimizers(self) -> dict[str, Optimizer]:
        return {"student": Optimizer(self.net, self.method), "teacher": Optimizer(self.teacher, self.method)}

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method = self.method
        labeled, strong = self.augment.weak(batch.labeled), self.augment.strong(batch.unlabeled)
        on_weak = self.guess(self.augment.weak(batch.unlabeled), self.teacher)
        on_labeled, on_strong = self.together(labeled, strong, net=self.teacher)

        # Gumbel noise makes the argmax a draw from the softmax, and lets NaN reach the engine's check.
        guess = (on_strong.detach() - torch.empty_like(on_strong).exponential_().log()).argmax(-1)
        feedback = torch.zeros_like(self.baseline)
        if progress >= method.student_wait:
            before = self.student_loss(labeled, batch.targets)
            yield Update(F.cross_entropy(self.net(strong), guess, label_smoothing=method.label_smoothing), "student")
            gain = self.run.processes.mean(before - self.student_loss(labeled, batch.targets))
            feedback = gain - self.baseline
            self.baseline.lerp_(gain, _BASELINE_RATE)

        _, mask = confident(on_weak, method.threshold)
        uda = masked_cross_entropy(on_strong, sharpen(on_weak, method.temperature), mask)
        supervised = F.cross_entropy(on_labeled, batch.targets, label_smoothing=method.label_smoothing)
        loss = feedback * F.cross_entropy(on_strong, guess) + supervised
        loss = loss + method.weight * linear_ramp(progress, method.ramp) * uda
        yield Update(loss, "teacher", feedback=feedback, uda_rate=mask.mean())

    @torch.no_grad()
    def student_loss(self, rows: Tensor, targets: Tensor) -> Tensor:
        # One update changes this loss very little: dropout or bfloat16 would drown the difference.
        with noiseless(self.net), held_statistics(self.net), full_precision(self.net):
            return F.cross_entropy(self.net(rows), targets)


class FinetuningStage(SupervisedStage):
    def __init__(self, run: Run, method: MPL, trained: MPLStage) -> None:
        super().__init__(run, method, net=trained.trained_network())
        self.rate_share = method.finetune_rate

    def optimizers(self) -> dict[str, Optimizer]:
        return {MAIN: Optimizer(self.net, self.recipe, self.rate_share)}

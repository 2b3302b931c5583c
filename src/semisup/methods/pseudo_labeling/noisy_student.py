from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.methods.method import NeuralMethod
from semisup.methods.supervised import SupervisedStage
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class NoisyStudent(NeuralMethod):
    """A teacher labels clean rows, a new student learns them under noise, and then becomes the teacher.

        loss = CE(y, p_student(strong(x))) + unlabeled_ratio * CE(p_teacher(u), p_student(strong(u)))

    The first teacher learns from the labels alone. The noise is strong augmentation, dropout and stochastic
    depth. Rows that the teacher is unsure of are left out, and the rest are balanced: each class gives its
    surest rows, repeated if it has too few.

    Departures: students are as large as their teacher, not larger. Balancing is wrong for uneven classes, so by
    default it happens only towards a given `class_prior`.
    """

    name = "noisy-student"
    family = "pseudo_labeling"
    citation = "Xie et al. (2020), Self-training with Noisy Student improves ImageNet classification"

    generations: int = setting(3, "The number of students.", low=1)
    threshold: float = setting(0.3, "The confidence that a teacher needs to pass a row on.", low=0)
    temperature: float = setting(0.5, "Sharpens the teacher's soft labels; 1 leaves them as they are.", above=0)
    balance: bool = setting(False, "Balance towards even classes when no class_prior is given.")
    unlabeled_ratio: int = setting(3, "Unlabelled rows per labelled row in a step.", low=1)
    dropout: float | None = 0.2
    stochastic_depth: float = 0.2

    def run(self, run: Run) -> Predictor:
        share = 1 / (self.generations + 1)
        models = [run.fit("teacher", SupervisedStage(run, self), share)]
        for generation in range(1, self.generations + 1):
            scores = run.once(f"labels {generation}", partial(run.unlabeled_scores, models[-1]))
            models.append(run.fit(f"student {generation}", StudentStage(run, self, scores), share))
        return run.best(*models)

    def select(self, probabilities: Tensor, prior: Tensor | None) -> Tensor:
        """The rows that a student learns from, with repeats."""
        confidence, guess = probabilities.max(-1)
        surest = confidence.argsort(descending=True, stable=True)
        kept = surest[confidence[surest] > self.threshold]
        if prior is None and not self.balance:
            return kept
        shares = torch.full_like(probabilities[0], 1 / probabilities.shape[1]) if prior is None else prior
        by_class = [kept[guess[kept] == label] for label in range(len(shares))]
        quotas = (shares * len(kept)).ceil().long().tolist()
        return torch.cat(
            [
                rows[torch.arange(quota) % len(rows)] if len(rows) else rows
                for rows, quota in zip(by_class, quotas, strict=True)
            ]
        )

    @classmethod
    def paper(cls) -> Self:
        """The noise, filter and ratio used on ImageNet."""
        return cls(temperature=1.0, balance=True, unlabeled_ratio=14, dropout=0.5, stochastic_depth=0.2, flip=True)


class StudentStage(NetworkStage):
    def __init__(self, run: Run, method: NoisyStudent, teacher_scores: Tensor) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.soft_labels = teacher_scores.new_zeros(len(run.data.rows), teacher_scores.shape[1])
        self.soft_labels[run.data.unlabeled] = (teacher_scores / method.temperature).softmax(-1)
        selected = method.select(teacher_scores.softmax(-1), run.data.class_prior)
        self.mask_rate = torch.tensor(len(selected.unique()) / len(teacher_scores), device=run.placement.device)
        # With no row to pass on, batches keep their shape and the term its place, at weight 0.
        self.weight = method.unlabeled_ratio if len(selected) else 0
        if len(selected):
            self.unlabeled = run.data.unlabeled[selected]

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        scores = self.net(self.augment.strong(torch.cat([batch.labeled, batch.unlabeled])))
        labeled, unlabeled = scores.split([len(batch.labeled), len(batch.unlabeled)])
        imitation = F.cross_entropy(unlabeled, sent(self.soft_labels[batch.unlabeled_index], scores.device))
        loss = F.cross_entropy(labeled, batch.targets) + self.weight * imitation
        yield Update(loss, imitation=imitation, mask_rate=self.mask_rate)

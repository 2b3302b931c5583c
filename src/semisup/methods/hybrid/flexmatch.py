from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.losses.targets import average_duplicates, confident
from semisup.methods.hybrid.fixmatch import FixMatchLike, GuessingStage
from semisup.networks.predictor import Predictor


@documented
@dataclass(kw_only=True)
class FlexMatch(FixMatchLike):
    """FixMatch with a lower threshold for the classes that are learnt less well so far.

        n_k    = the rows whose latest guess to reach `threshold` was class k
        b_k    = n_k / max(largest n, the rows with no such guess)
        accept a guess of class k from a confidence of threshold * b_k / (2 - b_k)

    It presumes even classes: a rare class looks badly learnt, and its threshold stays low.

    Departure: as in FixMatch, the weak views take a pass of their own.
    """

    name = "flexmatch"
    citation = "Zhang et al. (2021), FlexMatch: Boosting Semi-Supervised Learning with Curriculum Pseudo Labeling"

    threshold: float = setting(0.95, "The confidence that a guess of the best-learnt class needs.", low=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, FlexMatchStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=64` and `steps=2**20`."""
        return cls.with_published_recipe()


class FlexMatchStage(GuessingStage[FlexMatch]):
    supports_cuda_graph = True

    recorded: Tensor
    """Each row's latest confident class, or one past the last class."""
    counts: Tensor

    def __init__(self, run: Run, method: FlexMatch) -> None:
        super().__init__(run, method)
        classes = run.data.task.outputs
        self.register_buffer("recorded", torch.full((len(run.data.rows),), classes))
        self.register_buffer("counts", torch.tensor([0] * classes + [len(self.unlabeled)]))

    def pseudo_labels(self, probabilities: Tensor, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        probabilities = self.align(probabilities)
        guess, mask = confident(probabilities, self.thresholds()[probabilities.argmax(-1)])
        gather = self.run.processes.gather
        self.record(sent(gather(batch.unlabeled_index), probabilities.device), gather(probabilities))
        return guess, mask

    def thresholds(self) -> Tensor:
        learnt = self.counts[:-1] / self.counts.max()
        return self.method.threshold * learnt / (2 - learnt)

    def record(self, rows: Tensor, probabilities: Tensor) -> None:
        probabilities, is_first = average_duplicates(rows, probabilities)
        guess, sure = confident(probabilities, self.method.threshold)
        before = self.recorded[rows]
        self.recorded[rows] = after = guess.where(sure.bool(), before)
        self.counts.index_add_(0, after, is_first.long()).index_add_(0, before, is_first.long(), alpha=-1)

from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.augment.geometry import random_crop
from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch, Sampler
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.targets import average_duplicates, bias_for_shares, surest_per_class
from semisup.methods.method import NeuralMethod
from semisup.networks.network import Network
from semisup.networks.predictor import Mirrored, Predictor

_SHRINKING, _LEAST_SIDE_TO_SHRINK = 0.75, 32
_ALIGNING_STEPS = 5


@documented
@dataclass(kw_only=True)
class CacheMatch(NeuralMethod):
    """Train on cached guesses, so that no pass is spent on a row that is too unsure: for runs of minutes on photos.

        each step, the averaged network guesses for a few clean rows, which join a queue of recent guesses
        kept = in each guessed class, the surest share of the queue, which rises over the run
        loss = smoothed CE(label or guess, p(moderate(row))), as one mean over labelled rows and a draw from `kept`

    A warm-up on the labels comes first. Images are smaller for the first part of each stage. Given a `class_prior`,
    the queue's guesses are aligned to it. With `flip`, it predicts from an image and its mirror image.

    This combination is our own. The rising share is from the cited paper, which retrains from scratch for each share.
    """

    name = "cachematch"
    family = "hybrid"
    citation = "After Cascante-Bonilla et al. (2021), Curriculum Labeling"
    usual_batch_size = 64

    weight_decay: float | None = 0.05
    unlabeled_ratio: int = setting(3, "The most guessed rows per labelled row in a step.", low=1)
    fresh_ratio: float = setting(1.5, "Rows that get a new guess, per labelled row in a step.", low=1)
    queue: int = setting(8192, "How many of the latest guesses are drawn from.", low=1)
    memory: float = setting(0.3, "The weight of a row's last guess in its new one.", low=0, high=0.99)
    first_share: float = setting(0.5, "The share of each class's guesses that is kept at first.", above=0, high=1)
    last_share: float = setting(0.95, "The share at the end.", above=0, high=1)
    smoothing: float = setting(0.1, "Label smoothing.", low=0, high=0.99)
    warm_share: float = setting(0.15, "The share of the steps on the labels alone.", above=0, high=0.9)
    small_share: float = setting(0.6, "The share of a stage with images shrunk by a quarter.", low=0, high=1)

    def run(self, run: Run) -> Predictor:
        run.fit("labels alone", warm := LabelsStage(run, self), self.warm_share)
        return run.fit(self.name, CacheStage(run, self, warm.trained_network()), 1 - self.warm_share)


class LabelsStage(NetworkStage):
    """Steps of the same size as those that follow, of labelled rows only."""

    supports_cuda_graph = True

    def __init__(self, run: Run, method: CacheMatch, net: Network | None = None) -> None:
        super().__init__(run, method, net=net)
        self.method, rows = method, run.data.rows
        # Only a built-in convolutional network is known to take any size.
        self.shrinks = self.net.channels_last and min(rows.shape[1:]) >= _LEAST_SIDE_TO_SHRINK
        self.mirrors = method.flip and rows.form == "pixels"
        self.shrinks &= method.small_share > 0
        if self.shrinks and method.small_share < 1:
            self.phases = (0.0, method.small_share, 1.0)

    def draw(self, sampler: Sampler) -> Batch:
        count = (1 + self.method.unlabeled_ratio) * self.run.batch_size
        return self.batch_of(sampler.draw("labeled", self.labeled, count), self.unlabeled[:0])

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        yield Update(self.loss(batch.labeled, batch.targets))

    def loss(self, rows: Tensor, targets: Tensor) -> Tensor:
        scores = self.net(self.sized(self.augment.moderate(rows)))
        return F.cross_entropy(scores, targets, label_smoothing=self.method.smoothing)

    def sized(self, rows: Tensor) -> Tensor:
        if not self.shrinks or self.phase_index > 0:
            return rows
        return F.interpolate(rows, [round(_SHRINKING * side) for side in rows.shape[2:]], mode="bilinear")

    def predictor(self) -> Predictor:
        plain = self.run.predictor(self.average.snapshot())
        return Mirrored(plain) if self.mirrors else plain


class CacheStage(LabelsStage):
    supports_cuda_graph = True

    guesses: Tensor
    queue: Tensor
    prior: Tensor | None

    def __init__(self, run: Run, method: CacheMatch, net: Network) -> None:
        super().__init__(run, method, net)
        # Of a step's rows, no larger a share is guessed than of the data's.
        missing, rows = int((run.data.targets < 0).sum()), (1 + method.unlabeled_ratio) * run.batch_size
        guessed = min(method.unlabeled_ratio * run.batch_size, rows * missing / len(run.data.rows))
        self.guessed = max(1, int(guessed) // run.processes.count)
        self.labeled_count = max(run.batch_size, rows - self.guessed * run.processes.count)
        self.register_buffer("guesses", torch.zeros(len(run.data.rows), run.data.task.outputs))
        self.register_buffer("queue", torch.zeros(min(method.queue, len(self.unlabeled)), dtype=torch.long))
        self.register_buffer("prior", run.data.class_prior, persistent=False)

    def start_round(self, index: int) -> None:
        """Fill the queue, since the surest of a few rows are not sure."""
        first = self.unlabeled[torch.randperm(len(self.unlabeled))[: len(self.queue)]]
        self.queue.copy_(first)
        for part in first.tensor_split(len(first) // 256 + 1):
            self.guesses[sent(part, self.guesses.device)] = self.guess_for(self.data.rows[part])

    def round_growth(self, growth: float) -> float:
        return min(growth, max(1, self.method.queue / len(self.queue)))

    def draw(self, sampler: Sampler) -> Batch:
        """The unlabelled rows are those that get a new guess."""
        fresh = sampler.draw("unlabeled", self.unlabeled, round(self.method.fresh_ratio * self.run.batch_size))
        return self.batch_of(sampler.draw("labeled", self.labeled, self.labeled_count), fresh)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        self.enqueue(batch.unlabeled_index, self.guess_for(batch.unlabeled))
        index, guess = self.draw_kept(self.guessed, progress)
        rows, targets = torch.cat([batch.labeled, self.data.rows[index]]), torch.cat([batch.targets, guess])
        yield Update(self.loss(rows, targets))

    def guess_for(self, rows: Tensor) -> Tensor:
        return self.average.predict(self.sized(random_crop(rows, 0, flip=True) if self.mirrors else rows))

    def enqueue(self, index: Tensor, probabilities: Tensor) -> None:
        rows = sent(self.run.processes.gather(index), probabilities.device)
        latest, _ = average_duplicates(rows, self.run.processes.gather(probabilities))
        last = self.guesses[rows]
        self.guesses[rows] = torch.lerp(latest, last, self.method.memory * last.sum(1, keepdim=True))
        self.queue.copy_(torch.cat([self.queue, rows])[-len(self.queue) :])

    def draw_kept(self, count: int, progress: float) -> tuple[Tensor, Tensor]:
        """Positions in the data, and their guessed classes."""
        method, probabilities = self.method, self.guesses[self.queue]
        if self.prior is not None:
            scores = probabilities.clamp(min=1e-20).log()
            probabilities = (scores + bias_for_shares(scores, self.prior, _ALIGNING_STEPS)).softmax(-1)
        share = method.first_share + progress * (method.last_share - method.first_share)
        slots = torch.multinomial(surest_per_class(probabilities, share).float(), count, replacement=True)
        return self.queue[slots], probabilities[slots].argmax(1)

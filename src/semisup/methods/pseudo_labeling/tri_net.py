import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.augment.views import View
from semisup.base.placement import sent
from semisup.base.settings import documented, setting
from semisup.engine.run import CLEAN_ROWS, Run
from semisup.engine.sampler import Batch, Sampler
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.targets import masked_cross_entropy
from semisup.methods.method import NeuralMethod
from semisup.networks.heads import HeadsPredictor, dense_head
from semisup.networks.modes import evaluating, held_statistics, noiseless
from semisup.networks.predictor import Predictor

_FIRST_POOL = 1000
_PASSES, _MOST_CONTRADICTIONS = 6, 2
_SMEAR_EVERY, _LOWERING = 4, 0.05
_HEAD_DROPOUT = 0.3
_HIDDEN_WIDTHS = ((), (128,), (96, 96))
_PAIRS = ([1, 2], [0, 2], [0, 1])


@documented
@dataclass(kw_only=True)
class TriNet(NeuralMethod):
    """Three different heads on one trunk; each learns the rows on which the other two agree.

    At the start, each head learns its own smeared labels: one-hot + ReLU(noise), scaled to sum to 1. In round t, of
    1000 * 2^t unlabelled rows, a head gets those on which the other two agree with a mean confidence of `threshold`.
    Editing removes a row if, in six passes with dropout, that pair contradicts its label more than twice. Only the
    first head trains the trunk. Once the pool is whole, every fourth round smears again and lowers the threshold by
    0.05. The round after a smearing lowers it by `easing`. The heads' mean probabilities predict.

    Departures: the heads are dense, of depth one, two and three, and only their dropout is on in editing. They train
    side by side, each on a labelled and a guessed batch, and not in turn. The trunk's weights are not averaged.
    """

    name = "tri-net"
    family = "pseudo_labeling"
    citation = "Chen et al. (2018), Tri-net for Semi-Supervised Deep Learning"

    rounds: int = setting(12, "The rounds after the first, smeared one.", low=1)
    most_rows: int | None = setting(16_000, "The largest pool, drawn afresh in each round. None takes all rows.", low=1)
    threshold: float = setting(0.9, "The mean confidence that two heads need.", low=0)
    easing: float = setting(0.25, "Taken off the threshold after a smearing.", low=0)
    smearing: float = setting(0.05, "The standard deviation of the labels' noise.", low=0)
    view: View = setting("mixed", "The view that the heads train on.")
    unlabeled_ratio: int = setting(2, "Guessed rows per labelled row, for each head.", low=1)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, TriNetStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """With `batch_size=16`."""
        return cls(
            rounds=30, most_rows=None, threshold=0.95, view="weak", optimizer="sgd", learning_rate=0.1, flip=True
        )


class TriNetStage(NetworkStage):
    smeared: Tensor
    guesses: Tensor
    """Each head's label for each row in this round, or -1."""
    smearing: Tensor

    def __init__(self, run: Run, method: TriNet) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        self.method, self.rounds, classes = method, method.rounds + 1, run.data.task.outputs
        for number, hidden in enumerate(_HIDDEN_WIDTHS):
            self.heads[str(number)] = dense_head(self.feature_width(), *hidden, classes, dropout=_HEAD_DROPOUT)
        self.net.head.requires_grad_(False)
        labels = run.data.one_hot(run.data.targets[self.labeled])
        noise = F.relu(method.smearing * torch.randn(3, *labels.shape))
        self.register_buffer("smeared", F.normalize(labels + noise, p=1, dim=-1))
        self.register_buffer("guesses", torch.full((3, len(run.data.rows)), -1))
        self.register_buffer("smearing", torch.tensor(True))
        self._pools: list[Tensor] = []

    def predictor(self) -> HeadsPredictor:
        return HeadsPredictor.of(self.run.predictor(copy.deepcopy(self.net)), self.heads.values())

    @torch.no_grad()
    def judge(self, probes: Tensor) -> Tensor:
        with noiseless(self), held_statistics(self.net):
            return self.heads["0"](self.net.features(probes)).softmax(-1)

    def schedule(self, index: int, rows: float) -> tuple[int, float | None]:
        """A round's pool size, and its threshold, or None if it smears."""
        rows = min(rows, self.method.most_rows or rows)
        whole = max(1, math.ceil(math.log2(rows / _FIRST_POOL)))
        smearings = [0, *(t for t in range(_SMEAR_EVERY, min(index + 1, self.rounds - 1), _SMEAR_EVERY) if t >= whole)]
        lowered = _LOWERING * (len(smearings) - 1) + self.method.easing * (index - 1 in smearings)
        return min(
            round(rows), _FIRST_POOL * 2 ** min(index, whole)
        ), None if index in smearings else self.method.threshold - lowered

    def round_growth(self, growth: float) -> float:
        rows = growth * len(self.unlabeled)
        rounds = [self.schedule(index, rows) for index in range(self.rounds)]
        read = sum(CLEAN_ROWS + size for size, threshold in rounds if threshold is not None)
        return read / self.rounds / (CLEAN_ROWS + len(self.unlabeled))

    @torch.no_grad()
    def start_round(self, index: int) -> None:
        size, threshold = self.schedule(index, len(self.unlabeled))
        self.smearing.fill_(threshold is None)
        self.guesses.fill_(-1)
        self._pools = []
        if threshold is not None:
            trunk = self.predictor().trunk
            for rows in self.unlabeled[torch.randperm(len(self.unlabeled))[:size]].split(
                trunk.batch_rows(self.data.rows)
            ):
                self.guesses[:, rows] = self.label(trunk.network.features(self.data.rows[rows]), threshold)

    def label(self, features: Tensor, threshold: float) -> Tensor:
        """For each head, the stable, confident guess of the other two, or -1."""

        def opinions() -> Tensor:
            return torch.stack([head(features).softmax(-1) for head in self.heads.values()])[torch.tensor(_PAIRS)]

        with evaluating(self.heads):
            confidence, guess = opinions().max(-1)
        agreed = (guess[:, 0] == guess[:, 1]) & (confidence.mean(1) >= threshold)
        noisy = torch.stack([opinions().mean(1).argmax(-1) for _ in range(_PASSES)])
        return guess[:, 0].where(agreed & ((noisy != guess[:, 0]).sum(0) <= _MOST_CONTRADICTIONS), -1)

    def draw(self, sampler: Sampler) -> Batch:
        """The unlabelled rows are each head's in turn. A head with no guess gets rows that its loss ignores."""
        self._pools = self._pools or [own.nonzero()[:, 0] for own in (self.guesses >= 0).cpu()]
        count = self.unlabeled_ratio * self.run.batch_size
        guessed = [
            sampler.draw(f"head {i}", own if len(own) else self.unlabeled, count) for i, own in enumerate(self._pools)
        ]
        return self.batch_of(sampler.draw("labeled", self.labeled, self.run.batch_size), torch.cat(guessed))

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        count, slots = len(batch.labeled), torch.searchsorted(self.labeled, batch.labeled_index)
        rows = self.augment(self.method.view, torch.cat([batch.labeled, batch.unlabeled]))
        first = count + len(batch.unlabeled) // 3
        features = self.net.features(rows[:first])
        with torch.no_grad(), held_statistics(self.net):
            for_others = self.net.features(rows[first:])
        guessed = [features[count:], *for_others.chunk(2)]

        labels = torch.where(self.smearing, self.smeared[:, sent(slots, rows.device)], self.data.one_hot(batch.targets))
        guesses = self.guesses.gather(1, sent(batch.unlabeled_index.view(3, -1), rows.device))
        losses = []
        for own, head in enumerate(self.heads.values()):
            labeled = features[:count].where(self.smearing | (own == 0), features[:count].detach())
            on_guessed = masked_cross_entropy(head(guessed[own]), guesses[own].clamp(min=0), guesses[own] >= 0)
            losses.append(F.cross_entropy(head(labeled), labels[own]) + self.unlabeled_ratio * on_guessed)
        yield Update(torch.stack(losses).sum(), mask_rate=(guesses >= 0).float().mean())

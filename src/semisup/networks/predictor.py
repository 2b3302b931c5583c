"""What training leaves behind: a map from prepared rows to scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from semisup.base.clock import Clock
from semisup.base.errors import InputError
from semisup.base.packing import saved
from semisup.base.placement import Placement
from semisup.data.rows import Rows
from semisup.networks.blueprint import Blueprint
from semisup.networks.network import Network

# Batches this small keep a network's activations in the processor's cache.
_VALUES_PER_BATCH = {"cpu": 2**18, "cuda": 2**22, "mps": 2**21}
_MOST_ROWS_PER_BATCH = 4096


def restored[M: nn.Module](build: Callable[[], M], weights: dict[str, Tensor]) -> M:
    """A new module with saved weights, ready to predict."""
    with torch.random.fork_rng(devices=[]):  # the initial weights are about to be replaced
        module = build()
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"The saved weights do not fit this network. {error}") from None
    return module.eval().requires_grad_(False)


class Predictor(ABC):
    """A saved dataclass. It is all that a model needs, so loading one never calls a method's code."""

    @abstractmethod
    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        """Scores for one batch of rows: for classes, log-probabilities up to a constant, and else standard scores."""

    def place(self, placement: Placement) -> None:  # noqa: B027
        """Get ready to compute there."""

    def batch_rows(self, rows: Rows) -> int:
        return _MOST_ROWS_PER_BATCH if rows.form == "sparse" else min(_MOST_ROWS_PER_BATCH, 2**23 // rows.width + 1)

    def scores(self, rows: Rows, index: Tensor | None = None, clock: Clock | None = None) -> Tensor:
        """Scores on the CPU for the rows at `index`, or for all."""
        return self.in_batches(lambda some: self(rows, some), rows, index, clock)

    @torch.no_grad()
    def in_batches(
        self, work: Callable[[Tensor], Tensor], rows: Rows, index: Tensor | None, clock: Clock | None
    ) -> Tensor:
        index = torch.arange(len(rows)) if index is None else index
        chunks = (clock or Clock()).chunks("predicting", len(index), self.batch_rows(rows))
        return torch.cat([work(index[chunk]).cpu() for chunk in chunks])

    def scores_and_novelty(self, rows: Rows, clock: Clock | None = None) -> tuple[Tensor, Tensor]:
        """Novelty runs from 0 to 1. A model that knows nothing of other classes has only its own doubt to offer."""
        scores = self.scores(rows, clock=clock)
        return scores, 1 - scores.softmax(-1).amax(1)


@dataclass
class Wrapping(Predictor):
    """A predictor that is built around another."""

    inner: Predictor

    def place(self, placement: Placement) -> None:
        self.inner.place(placement)

    def batch_rows(self, rows: Rows) -> int:
        return self.inner.batch_rows(rows)


@saved("network")
@dataclass
class NetworkPredictor(Predictor):
    blueprint: Blueprint
    weights: dict[str, Tensor]
    network: Network = field(init=False, repr=False)

    @classmethod
    def of(cls, network: Network, blueprint: Blueprint) -> "NetworkPredictor":
        """Take over `network`, which nothing else may go on training."""
        predictor = cls(blueprint, dict(network.state_dict()))
        predictor.network = network.eval().requires_grad_(False)
        return predictor

    def place(self, placement: Placement) -> None:
        self.network = restored(lambda: self.blueprint.build(placement), self.weights)

    def batch_rows(self, rows: Rows) -> int:
        cost = rows.width * (32 if rows.form == "tokens" else 1)
        return max(8, min(_MOST_ROWS_PER_BATCH, _VALUES_PER_BATCH[rows.device.type] // cost))

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.network(rows[index])


@saved("mirrored")
@dataclass
class Mirrored(Wrapping):
    """The mean of a network's scores for an image and its mirror image."""

    inner: NetworkPredictor

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        images = rows[index]
        return (self.inner.network(images) + self.inner.network(images.flip(3))) / 2


@dataclass
class OnFeatures(Predictor):
    """A predictor that reads a network's features."""

    trunk: NetworkPredictor

    def batch_rows(self, rows: Rows) -> int:
        return self.trunk.batch_rows(rows)

    def place(self, placement: Placement) -> None:
        self.trunk.place(placement)
        self.build(placement.device)

    @abstractmethod
    def build(self, device: torch.device) -> None:
        """Get its own parts ready."""

"""What generative methods leave behind: their generators, and a predictor that carries them."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from semisup.base.packing import saved
from semisup.base.placement import Placement
from semisup.data.rows import Rows
from semisup.networks.generator import Decoder, Generator
from semisup.networks.predictor import Predictor, restored
from semisup.networks.row_scale import RowScale

_VALUES_PER_DRAW = 2**20


def weights_of(module: nn.Module) -> dict[str, Tensor]:
    return {name: value.detach().cpu().clone() for name, value in module.state_dict().items()}


@saved("generator")
@dataclass
class SavedGenerator:
    scale: RowScale
    inputs: int
    hidden: int
    decoder: bool
    weights: dict[str, Tensor]

    @classmethod
    def of(cls, generator: Generator) -> "SavedGenerator":
        is_decoder = isinstance(generator, Decoder)
        return cls(generator.scale, generator.inputs, generator.hidden, is_decoder, weights_of(generator))

    def build(self) -> Generator:
        kind = Decoder if self.decoder else Generator
        return restored(lambda: kind(self.scale, self.inputs, self.hidden), self.weights)

    def reading_only(self, inputs: Tensor) -> "SavedGenerator":
        """The same generator with all other inputs held at 0."""
        weights = self.weights | {"body.0.weight": self.weights["body.0.weight"][:, inputs.cpu()]}
        return SavedGenerator(self.scale, len(inputs), self.hidden, self.decoder, weights)


@saved("source")
@dataclass
class Source:
    """A code from one of several Gaussians goes through `layers`, each of which draws the next one's input."""

    means: Tensor
    spreads: Tensor
    shares: Tensor
    """One for each Gaussian: for each class if the model is conditional."""
    layers: list[SavedGenerator]
    skip: bool = False
    """Whether later layers read the first code too."""

    @classmethod
    def of_noise(cls, generator: Generator, share: float = 1.0) -> "Source":
        means = torch.zeros(1, generator.inputs)
        return cls(means, torch.ones_like(means), torch.tensor([share]), [SavedGenerator.of(generator)])

    @classmethod
    def of_classes(cls, labels: Tensor, shares: Tensor, *layers: Generator, skip: bool = False) -> "Source":
        """The code is a class's row of `labels`, followed by standard noise."""
        noise = torch.ones(len(labels), layers[0].inputs - labels.shape[1])
        means, spreads = torch.cat([labels.cpu(), 0 * noise], 1), torch.cat([0 * labels.cpu(), noise], 1)
        return cls(means, spreads, shares.cpu(), [SavedGenerator.of(layer) for layer in layers], skip)

    def draw(self, gaussians: Tensor) -> Tensor:
        first, *later = (layer.build() for layer in self.layers)
        parts = []
        for chosen in gaussians.split(_VALUES_PER_DRAW // self.layers[-1].scale.mean.numel() + 1):
            codes = torch.normal(self.means[chosen], self.spreads[chosen])
            values = first.draw(codes)
            for layer in later:
                values = layer.draw(torch.cat([codes, values], 1) if self.skip else values)
            parts.append(values)
        return torch.cat(parts)


@saved("generative")
@dataclass
class GenerativePredictor(Predictor):
    """A classifier that can also make rows."""

    classifier: Predictor
    sources: list[Source]
    """Several make a mixture."""
    conditional: bool = False

    def place(self, placement: Placement) -> None:
        self.classifier.place(placement)

    def batch_rows(self, rows: Rows) -> int:
        return self.classifier.batch_rows(rows)

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.classifier(rows, index)

    @property
    def scale(self) -> RowScale:
        return self.sources[0].layers[-1].scale

    def generate(self, count: int, classes: Tensor | None = None) -> Tensor:
        """Prepared rows on the CPU, from its global generator. Only a conditional model takes `classes`."""
        shares = torch.cat([source.shares for source in self.sources])
        chosen = shares.multinomial(count, replacement=True) if classes is None else classes
        rows, first = torch.empty(count, *self.scale.shape), 0
        for source in self.sources:
            own = (chosen >= first) & (chosen < first + len(source.shares))
            if own.any():
                rows[own] = source.draw(chosen[own] - first)
            first += len(source.shares)
        return rows

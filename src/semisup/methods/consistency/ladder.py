from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.errors import InputError
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage, Update
from semisup.losses.perturbation import gaussian_like
from semisup.losses.ramps import linear_ramp
from semisup.methods.method import OneViewMethod
from semisup.networks.ladder import Decoder, normalized
from semisup.networks.modes import held_statistics
from semisup.networks.predictor import Predictor

_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d)


@documented
@dataclass(kw_only=True)
class Ladder(OneViewMethod):
    """A decoder has to recover every layer of a clean pass from a noisy one, helped by the layer above.

        z, z~ = a layer's normalised values in the clean pass, and in the pass with noise at every layer
        z^    = combinator(z~, normalise(V z^ of the layer above))
        loss  = CE(y, noisy pass) + weight * ramp * sum over layers of its weight * MSE((z^ - mean) / std, z)

    mean and std are the clean pass's, which also gets gradient. The layers are the input, each batch norm and the
    scores. `small-cnn`, `cnn-13`, `ladder-mlp` and `normed-mlp`, the default for vectors, have them all. Any other
    network has only the top one, which is the paper's Gamma model. So has any network if the lower weights are 0.

    Departures: the scores keep their own mean and spread, and the noise on them is scaled to match. It predicts with
    the average of the weights.
    """

    name = "ladder"
    family = "consistency"
    citation = "Rasmus et al. (2015), Semi-Supervised Learning with Ladder Networks"
    needs_continuous_rows = True
    own_networks: ClassVar = dict.fromkeys(("columns", "embeddings", "pixels", "sparse"), "normed-mlp")

    ramp: float = 0.05
    unlabeled_ratio: int = 2
    noise: float = setting(0.15, "The noise's standard deviation, in each layer's own.", above=0)
    input_weight: float = setting(5.0, "The weight of the input's cost.", low=0)
    first_weight: float = setting(1.0, "The weight of the first hidden layer's cost.", low=0)
    hidden_weight: float = setting(0.1, "The weight of each other hidden layer's cost.", low=0)
    top_weight: float = setting(4.0, "The weight of the scores' cost.", low=0)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, LadderStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For MNIST, with `network="ladder-mlp"`, `batch_size=100` and `steps=90_000`.

        Inputs are standardised here, so their weight of 1,000 is multiplied by the pixels' variance.
        """
        return cls(
            ramp=0,
            unlabeled_ratio=1,
            noise=0.3,
            input_weight=95.0,
            first_weight=10.0,
            hidden_weight=0.1,
            top_weight=0.1,
            optimizer="adamw",
            learning_rate=0.002,
            weight_decay=0,
            warmup=0,
            augment="none",
        )


@dataclass
class Rung:
    """A layer's values after normalising and any noise, and its values before both."""

    values: Tensor
    raw: Tensor | None = None

    def cost(self, denoised: Tensor) -> Tensor:
        if self.raw is not None:
            axes = [0, *range(2, self.raw.ndim)]
            mean = (raw := self.raw.float()).mean(axes, keepdim=True)
            denoised = (denoised - mean) * ((raw - mean).square().mean(axes, keepdim=True) + 1e-5).rsqrt()
        return (denoised - self.values).square().mean()


class LadderStage(NetworkStage):
    def __init__(self, run: Run, method: Ladder) -> None:
        super().__init__(run, method, method.unlabeled_ratio)
        if run.batch_size < 2 * run.processes.count:
            raise InputError("The method 'ladder' normalises each batch, so batch_size must be 2 or more a process.")
        self.method = method
        # Sparse rows have a length of 1, where others have a spread of 1 in each feature.
        self.input_spread = run.data.rows.width**-0.5 if run.blueprint.sparse else 1.0
        chain = isinstance(self.net.body, nn.Sequential) and not self.net.pretrained and run.blueprint.module is None
        self.layers = list(self.net.body.children()) if chain else []
        if not any(isinstance(layer, _NORMS) for layer in self.layers):
            self.layers = []
        with torch.no_grad(), held_statistics(self.net):
            rungs = self.encode(run.data.rows[torch.tensor([0, 0])], 0)[1]
        lower = [method.hidden_weight] * (len(rungs) - 3) + [method.first_weight, method.input_weight]
        self.weights = [method.top_weight, *lower][: len(rungs)]
        while len(self.weights) > 1 and not self.weights[-1]:
            self.weights.pop()
        self.heads["decoder"] = Decoder([tuple(rung.values.shape[1:]) for rung in rungs[: len(self.weights)]])

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method = self.method
        unlabeled = self.augment(method.unlabeled_view, batch.unlabeled)
        with held_statistics(self.net):
            scores, _ = self.encode(self.augment(method.labeled_view, batch.labeled), method.noise)
            denoising = self.denoising_cost(unlabeled)
        weight = method.weight * linear_ramp(progress, method.ramp)
        yield Update(F.cross_entropy(scores, batch.targets) + weight * denoising, denoising=denoising)

    def denoising_cost(self, rows: Tensor) -> Tensor:
        scores, noisy = self.encode(rows, self.method.noise)
        _, clean = self.encode(rows, 0)
        corrupted = [rung.values for rung in noisy[: len(self.weights)]]
        denoised = self.heads["decoder"](scores.softmax(-1), corrupted, self.net.compute_dtype)
        costs = zip(self.weights, clean, denoised, strict=False)
        return torch.stack([weight * rung.cost(values) for weight, rung, values in costs]).sum()

    def encode(self, rows: Tensor, noise: float) -> tuple[Tensor, list[Rung]]:
        """The scores, and the rungs from the top down."""
        rungs: list[Rung] = []

        def noisy(values: Tensor, spread: float = 1.0) -> Tensor:
            return values.add(gaussian_like(values), alpha=noise * spread) if noise else values

        def climb(values: Tensor) -> Tensor:
            values = noisy(values, self.input_spread)
            if not self.layers:
                return self.net.body(values)
            rungs.append(Rung(values if self.net.channels_last else values.flatten(1)))
            for layer in self.layers:
                if isinstance(layer, _NORMS):
                    rungs.append(Rung(noisy(normalized(values)), values))
                    gain, bias = (p.to(values.dtype).view(-1, *[1] * (values.ndim - 2)) for p in layer.parameters())
                    values = torch.addcmul(bias, rungs[-1].values, gain)
                else:
                    values = layer(values)
            return values

        scores = self.net.head(self.net.compute(climb, rows))
        top = normalized(scores)
        rungs.append(Rung(noisy(top), scores))
        return scores + (rungs[-1].values - top) * (scores.var(0, correction=0) + 1e-5).sqrt(), rungs[::-1]

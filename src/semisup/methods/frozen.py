"""The stages that follow a GAN or VAE which learnt an encoder without labels."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.engine.optimizer import Optimizer
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import MAIN, Update
from semisup.methods.generative import GenerativeMethod, GenerativeStage
from semisup.networks.generative import Source
from semisup.networks.heads import HeadsPredictor, dense_head, folded
from semisup.networks.predictor import NetworkPredictor, Predictor

_SAMPLE = 512


class FrozenStage(GenerativeStage):
    """A stage after one that learnt an encoder, which it leaves as it is."""

    def __init__(self, run: Run, method: GenerativeMethod, earlier: GenerativeStage, batches: int) -> None:
        self.frozen, self.earlier_sources = earlier.trunk(), earlier.sources()
        super().__init__(run, method, batches, self.frozen.network)

    def optimizers(self) -> dict[str, Optimizer]:
        return {MAIN: Optimizer(self.heads, self.recipe)}

    def trunk(self) -> NetworkPredictor:
        return self.frozen

    def sources(self) -> list[Source]:
        return self.earlier_sources

    def some_features(self) -> Tensor:
        """Of rows from all over the data."""
        rows = self.data.rows.spread(_SAMPLE).split(self.frozen.batch_rows(self.data.rows))
        return torch.cat([self.net.features(part) for part in rows])


class ProbeStage(FrozenStage):
    """Fits a small classifier to the labelled rows' codes: a linear map of the frozen features, or those themselves."""

    weight: Tensor
    bias: Tensor

    def __init__(
        self, run: Run, method: GenerativeMethod, earlier: GenerativeStage, code: Tensor | None = None
    ) -> None:
        super().__init__(run, method, earlier, batches=0)
        features = self.some_features()
        weight = torch.eye(features.shape[1], device=features.device) if code is None else code
        variance, mean = torch.var_mean(F.linear(features, weight), 0, correction=0)
        # One scale for all, so that the dimensions which the encoder left unused stay small.
        spread = variance.mean().sqrt().clamp(min=1e-6)
        self.register_buffer("weight", weight / spread, persistent=False)
        self.register_buffer("bias", -mean / spread, persistent=False)
        self.heads["probe"] = self.probe = dense_head(len(weight), self.hidden, self.classes)

    def classify(self, rows: Tensor) -> Tensor:
        return self.probe(F.linear(self.net.features(rows), self.weight, self.bias))

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        yield Update(F.cross_entropy(self.classify(self.augment(self.views[0], batch.labeled)), batch.targets))

    def classifier(self) -> Predictor:
        return HeadsPredictor.of(self.frozen, [folded(self.weight, self.bias, self.probe)])

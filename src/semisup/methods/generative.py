"""What GANs and VAEs share: their sizes, and a stage that knows the rows' scale."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from semisup.augment.views import View
from semisup.base.settings import setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import NetworkStage
from semisup.losses.ramps import linear_ramp
from semisup.methods.method import NeuralMethod, RampedMethod
from semisup.networks.average import Followed
from semisup.networks.coded import CodedPredictor
from semisup.networks.generative import GenerativePredictor, Source
from semisup.networks.modes import held_statistics
from semisup.networks.network import Network
from semisup.networks.predictor import NetworkPredictor, Predictor
from semisup.networks.readers import CodedHead
from semisup.networks.row_scale import RowScale

_WIDE_ROW = 256


@dataclass(kw_only=True)
class GenerativeMethod(NeuralMethod):
    """A method that learns to make rows."""

    needs_continuous_rows = True

    latent: int = setting(32, "The size of the code from which a row is made.", low=1)
    hidden: int | None = setting(None, "The width of all networks but the classifier. None suits the rows.", low=1)
    unlabeled_ratio: int = setting(2, "Unlabelled rows per labelled row in an update.", low=1)
    labeled_view: View = setting("mixed", "The view of the labelled rows; 'mixed' is half strong.")
    unlabeled_view: View = setting("weak", "The view of the unlabelled rows.")

    @classmethod
    def _published(cls, **settings: Any) -> Any:
        """These papers neither augment rows nor schedule their rates, unless `settings` say so."""
        plain = {"augment": "none", "labeled_view": "weak", "unlabeled_view": "weak", "unlabeled_ratio": 1}
        usual: dict[str, Any] = {"optimizer": "adam", "schedule": "constant", "warmup": 0, **plain}
        return cls(**usual | settings)


@dataclass(kw_only=True)
class JointMethod(GenerativeMethod, RampedMethod):
    """A method whose classifier learns from the labelled and the unlabelled rows together."""

    def weight_at(self, progress: float) -> float:
        return self.weight * linear_ramp(progress, self.ramp)


class GenerativeStage(NetworkStage):
    """`net` is the network that the user chose. The other networks fit themselves to `scale`."""

    shares: Tensor
    conditional = False
    """Whether its sources have a Gaussian for each class."""

    def __init__(self, run: Run, method: GenerativeMethod, batches: int = 1, net: Network | None = None) -> None:
        super().__init__(run, method, batches * method.unlabeled_ratio, net)
        self.views = method.labeled_view, method.unlabeled_view
        self.scale, self.classes = RowScale.of(run.data.rows), run.data.task.outputs
        self.hidden = method.hidden or (256 if run.data.rows.width >= _WIDE_ROW else 128)
        self.register_buffer("shares", run.data.expected_shares().float(), persistent=False)

    def views_of(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.augment(self.views[0], batch.labeled), self.augment(self.views[1], batch.unlabeled)

    def unmixed(self, batch: Batch) -> Tensor:
        """The labelled rows as the data has them, which is what a generator should learn."""
        return self.data.rows[batch.labeled_index] if self.augment.cutmix else batch.labeled

    def clean_rows(self, batch: Batch) -> Tensor:
        """The labelled rows and then the unlabelled ones, without views."""
        return torch.cat([self.unmixed(batch), batch.unlabeled])

    def use_features_only(self) -> int:
        """Leave the network's own head untrained, and return the width of what it reads."""
        self.net.head.requires_grad_(False)
        return self.feature_width()

    def classify(self, rows: Tensor) -> Tensor:
        return self.net(rows)

    @torch.no_grad()
    def judge(self, probes: Tensor) -> Tensor:
        with held_statistics(self.net):
            return self.classify(probes).softmax(-1)

    def trunk(self) -> NetworkPredictor:
        return self.run.predictor(self.average.snapshot())

    def classifier(self) -> Predictor:
        return self.trunk()

    def sources(self) -> list[Source]:
        """Empty if the generator cannot start from noise alone."""
        return []

    def predictor(self) -> Predictor:
        classifier, sources = self.classifier(), self.sources()
        return GenerativePredictor(classifier, sources, self.conditional) if sources else classifier


class CodedStage(GenerativeStage):
    """The classifier reads a Gaussian code of the row as well as the network's features."""

    def add_coded_head(self, latent: int) -> None:
        self.coded = CodedHead(self.scale, self.use_features_only(), latent, self.hidden, self.classes)
        self.coded_average = Followed(self.coded, self.recipe.average_span)

    def classify(self, rows: Tensor) -> Tensor:
        return self.coded(self.net.features(rows), self.coded.encode(rows).mean)

    def classifier(self) -> Predictor:
        return CodedPredictor.of(self.trunk(), self.coded_average.module)

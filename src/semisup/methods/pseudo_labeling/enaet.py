from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.augment.transformations import SIZES, Transformations
from semisup.base.settings import documented, setting
from semisup.engine.run import Run
from semisup.engine.sampler import Batch
from semisup.engine.stage import Update
from semisup.losses.ramps import linear_ramp
from semisup.losses.targets import divergence
from semisup.methods.hybrid.mixmatch import PUBLISHED_RECIPE, MixMatch, MixMatchStage
from semisup.networks.heads import dense_head
from semisup.networks.modes import evaluating
from semisup.networks.photo_cnn import GlobalMax
from semisup.networks.predictor import Predictor

_WEIGHTS = dict(zip(SIZES, (1.0, 0.75, 0.5, 0.2, 0.05), strict=True))
_MAP_SIDE, _DECODER_WIDTH = 3, 64


@documented
@dataclass(kw_only=True)
class EnAET(MixMatch):
    """MixMatch whose encoder also has to reveal how an image was transformed.

        loss = MixMatch's + ramp * (transformation_weight * sum over k of w_k * MSE(D_k(E(u), E(t_k u)), t_k's numbers)
               + agreement_weight * mean over k of KL(MixMatch's guess, p(t_k u)))

    The five t_k are projective, affine, similarity, Euclidean and colour transformations, with w = 1, 0.75, 0.5, 0.2
    and 0.05. Each has a decoder D_k that reads the encoder's last feature maps, or its features if it has no maps.

    Departures: the decoders are dense, on maps pooled to 3×3, and share the encoder's optimiser. By default turns
    stop at 30°, since larger ones change a digit's class. The published runs' extra Cutout view is left out.
    """

    name = "enaet"
    family = "pseudo_labeling"
    citation = (
        "Wang et al. (2019), EnAET: Self-Trained Ensemble AutoEncoding Transformations for Semi-Supervised Learning"
    )
    inputs = ("images",)
    needs_pixels = True

    unlabeled_ratio: int = 1
    transformation_weight: float = setting(1.0, "Multiplies the five decoders' weights.", low=0)
    agreement_weight: float = setting(1.0, "The weight of the transformed images' KL term.", low=0)
    degrees: float = setting(30.0, "The largest turn. From 90, projections make quarter turns.", low=0, high=180)

    def run(self, run: Run) -> Predictor:
        return run.fit(self.name, EnAETStage(run, self))

    @classmethod
    def paper(cls) -> Self:
        """For CIFAR-10, with `network="wrn-28-2"`, `batch_size=128` and `steps=2**20`."""
        own: dict[str, Any] = {
            "transformation_weight": 1.0,
            "agreement_weight": 1.0,
            "degrees": 180.0,
            "ramp": 0.1,
            "alpha": 0.75,
        }
        return cls(weight=75.0, labeled_view="weak", unlabeled_view="weak", **PUBLISHED_RECIPE | own)


class EnAETStage(MixMatchStage):
    method: EnAET

    def __init__(self, run: Run, method: EnAET) -> None:
        super().__init__(run, method)
        self.transformations = Transformations(method.degrees)
        with torch.no_grad(), evaluating(self.net):
            width = self.encode(run.data.rows[torch.tensor([0])])[1].shape[1]
        for kind, size in SIZES.items():
            self.heads[kind] = dense_head(2 * width, _DECODER_WIDTH, size)

    def step(self, batch: Batch, progress: float) -> Iterator[Update]:
        method = self.method
        loss, consistency, guesses = self.mixmatch(batch, progress)
        decoding, agreement = self.transformation_terms(batch.unlabeled, guesses)
        unsupervised = method.transformation_weight * decoding + method.agreement_weight * agreement
        yield Update(
            loss + linear_ramp(progress, method.ramp) * unsupervised, consistency=consistency, decoding=decoding
        )

    def transformation_terms(self, images: Tensor, guesses: Tensor) -> tuple[Tensor, Tensor]:
        drawn = {kind: self.transformations.draw(kind, images) for kind in SIZES}
        views = [self.transformations.apply(kind, images, parameters) for kind, parameters in drawn.items()]
        scores, maps = self.encode(torch.cat([images, *views]))
        original, *transformed = maps.split(len(images))
        errors = [
            _WEIGHTS[kind] * F.mse_loss(self.heads[kind](torch.cat([original, after], 1)), parameters)
            for (kind, parameters), after in zip(drawn.items(), transformed, strict=True)
        ]
        return torch.stack(errors).sum(), divergence(guesses.repeat(len(views), 1), scores[len(images) :]).mean()

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The scores, and the flattened feature maps."""
        if not self.net.channels_last:
            return self.net.scores_and_features(images)
        layers = list(self.net.body.children())
        pooling = next(i for i, layer in enumerate(layers) if isinstance(layer, nn.AdaptiveAvgPool2d | GlobalMax))
        maps = self.net.compute(nn.Sequential(*layers[:pooling]), images)
        scores = self.net.head(nn.Sequential(*layers[pooling:])(maps))
        return scores, F.adaptive_avg_pool2d(maps, _MAP_SIDE).flatten(1)

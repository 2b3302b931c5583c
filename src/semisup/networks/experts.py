"""A mixture of VAEs, each with an expert that counts as much as the VAE fits a row."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

import torch
from torch import Tensor, nn

from semisup.base.packing import saved
from semisup.data.rows import Rows
from semisup.networks.generative import SavedGenerator
from semisup.networks.generator import Decoder
from semisup.networks.heads import dense_head
from semisup.networks.predictor import OnFeatures, restored


def fits_of(decoders: Sequence[Decoder], codes: Sequence[Tensor], rows: Tensor) -> Tensor:
    """(VAEs, rows): log p(row | code), from each VAE's own codes."""
    return torch.stack([-decoder.surprise(own, rows) for decoder, own in zip(decoders, codes, strict=True)])


def votes_of(experts: Sequence[nn.Module], codes: Sequence[Tensor]) -> Tensor:
    """(VAEs, rows, classes) log-probabilities."""
    return torch.stack([expert(own) for expert, own in zip(experts, codes, strict=True)]).log_softmax(-1)


def weighted_vote(fits: Tensor, votes: Tensor) -> Tensor:
    return (fits.log_softmax(0)[..., None] + votes).logsumexp(0)


@saved("experts")
@dataclass
class ExpertsPredictor(OnFeatures):
    """All the VAEs encode one network's features."""

    means: list[list[Tensor]]
    """For each VAE, the weight and bias that give its mean code."""
    decoders: list[SavedGenerator]
    widths: list[int]
    experts: list[dict[str, Tensor]]
    """The weights of dense heads of those `widths` on the mean codes."""
    built: tuple[list[Decoder], list[nn.Module]] = field(init=False, repr=False)

    def build(self, device: torch.device) -> None:
        self.means = [[part.to(device) for part in mean] for mean in self.means]
        self.built = (
            [cast(Decoder, decoder.build()).to(device) for decoder in self.decoders],
            [restored(lambda: dense_head(*self.widths), expert).to(device) for expert in self.experts],
        )

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        (decoders, experts), batch = self.built, rows[index]
        features = self.trunk.network.features(batch)
        codes = [nn.functional.linear(features, *mean) for mean in self.means]
        return weighted_vote(fits_of(decoders, codes, batch), votes_of(experts, codes))

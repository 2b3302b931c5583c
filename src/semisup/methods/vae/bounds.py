"""The terms of variational bounds, in nats a row, and the settings that the VAEs share."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.distributions import Normal, kl_divergence

from semisup.augment.views import View
from semisup.base.settings import setting
from semisup.methods.generative import GenerativeMethod, JointMethod
from semisup.networks.generative import Source
from semisup.networks.generator import Generator

CLASS_GAIN = 10.0
"""The length of a one-hot class as networks read it. At 1, a decoder takes the class from z and ignores y."""


@dataclass(kw_only=True)
class VAE(GenerativeMethod):
    family = "vae"

    latent: int = 16

    @classmethod
    def _published(cls, **settings: Any) -> Any:
        return super()._published(**{"optimizer": "adamw", "weight_decay": 0, "learning_rate": 3e-4} | settings)


@dataclass(kw_only=True)
class StagedVAE(VAE):
    """A method that starts by training a plain VAE, without labels."""

    kl_weight: float = setting(0.25, "The weight of the plain VAE's KL term. Below 1, its codes hold more.", low=0)
    unlabeled_view: View = "mixed"

    @classmethod
    def _published(cls, **settings: Any) -> Any:
        return super()._published(kl_weight=1.0, **settings)


@dataclass(kw_only=True)
class JointVAE(VAE, JointMethod):
    """A VAE in which the class is one of the latent variables."""

    weight: float = setting(1.0, "The weight of the unlabelled rows' bound.", low=0)
    ramp: float = 0.3
    alpha: float = setting(30.0, "The weight of the labels' mean cross-entropy, beside bounds in nats a row.", low=0)
    latent: int = 8
    unlabeled_view: View = "mixed"


def divergence_from_standard(code: Normal) -> Tensor:
    """KL(code, N(0, I))."""
    standard = Normal(code.loc.new_zeros(()), code.loc.new_ones(()), validate_args=False)
    return kl_divergence(code, standard).sum(-1)


def over_classes(bounds: Tensor, scores: Tensor) -> Tensor:
    """Σ q(k) L(k) - H(q), from each class's bounds (K, N) and the scores of q (N, K)."""
    log_q = scores.log_softmax(-1)
    return (log_q.exp() * (bounds.T + log_q)).sum(-1)


def joined(*codes: Tensor) -> Tensor:
    """Side by side, with their leading axes broadcast."""
    leading = torch.broadcast_shapes(*(code.shape[:-1] for code in codes))
    return torch.cat([code.expand(*leading, -1) for code in codes], -1)


def source_of_classes(shares: Tensor, *layers: Generator, skip: bool = False) -> Source:
    """For decoders that read a class, and then a standard code."""
    return Source.of_classes(CLASS_GAIN * torch.eye(len(shares)), shares, *layers, skip=skip)

"""The weak and the strong view of each form of row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.augment.color import saturation, thickness
from semisup.augment.columns import Donors
from semisup.augment.ctaugment import CTAugment
from semisup.augment.geometry import affine, affine_matrices, random_crop, uniform
from semisup.augment.mixing import Mix
from semisup.augment.occlusion import cutout, stray_stroke
from semisup.augment.randaugment import randaugment
from semisup.losses.perturbation import gaussian_like

Transform = Callable[[Tensor], Tensor]
View = Literal["weak", "strong", "mixed"]


class Views:
    """A weak view leaves the class beyond doubt; a strong one makes it hard to see. These change nothing."""

    cutmix = False
    learner: CTAugment | None = None
    """The part that learns during training."""

    def weak(self, batch: Tensor) -> Tensor:
        return batch

    def strong(self, batch: Tensor) -> Tensor:
        return batch

    def policy(self, batch: Tensor) -> Tensor:
        """An image's strong view before a part of it is covered."""
        return batch

    def moderate(self, batch: Tensor) -> Tensor:
        """Between the two: as much as a network can get used to in a short run."""
        return self("mixed", batch)

    def __call__(self, view: View, batch: Tensor) -> Tensor:
        """A mixed view is the strong view for every second row, and the weak one for the others.

        A network that is trained on strong views alone does badly on clean rows.
        """
        if view != "mixed" or len(batch) < 2:
            return self.weak(batch) if view == "weak" else self.strong(batch)
        result = torch.empty_like(batch)
        result[::2], result[1::2] = self.strong(batch[::2]), self.weak(batch[1::2])
        return result

    def mix(self, batch: Tensor, alpha: float, *, keep_larger: bool = False) -> Mix:
        return Mix.draw(batch, alpha, keep_larger=keep_larger, cut=self.cutmix)


class ComposedViews(Views):
    """The strong view is `steps`, in order."""

    def __init__(self, weak: Transform, steps: list[Transform]) -> None:
        self._weak, self.steps = weak, steps
        self.learner = next((step for step in steps if isinstance(step, CTAugment)), None)

    def weak(self, batch: Tensor) -> Tensor:
        return self._weak(batch)

    def strong(self, batch: Tensor) -> Tensor:
        for step in self.steps:
            batch = step(batch)
        return batch


@dataclass
class PhotoViews(Views):
    """FixMatch's: a shift of up to an eighth; then RandAugment and Cutout."""

    flip: bool = False

    def weak(self, batch: Tensor) -> Tensor:
        return random_crop(batch, 1 / 8, self.flip)

    def strong(self, batch: Tensor) -> Tensor:
        return cutout(self.policy(batch))

    def policy(self, batch: Tensor) -> Tensor:
        return randaugment(self.weak(batch))

    def moderate(self, batch: Tensor) -> Tensor:
        batch = random_crop(batch, 0.1, self.flip)
        batch[::4] = randaugment(batch[::4], 1)
        batch = saturation(batch, uniform(batch, 0.6, 1.4, 1, 1, 1)).sub_(0.5)
        batch = batch.mul_(uniform(batch, 0.75, 1.25, 1, 1, 1)).add_(uniform(batch, 0.38, 0.62, 1, 1, 1))
        return cutout(batch, 0.4)


@dataclass
class DrawingViews(Views):
    """For shapes on a plain ground, which vary in form, not in light: warps, line weight and a stray stroke."""

    ground: float = 0.0
    flip: bool = False

    def weak(self, batch: Tensor) -> Tensor:
        return random_crop(batch, 0.06, self.flip, reflect=False)

    def strong(self, batch: Tensor) -> Tensor:
        return stray_stroke(self.policy(batch), ink=float(self.ground < 0.5), chance=0.5)

    def policy(self, batch: Tensor) -> Tensor:
        side = min(batch.shape[2:])
        if self.flip:
            batch = random_crop(batch, 0, flip=True)
        matrices = affine_matrices(
            uniform(batch, -20, 20),
            shear=uniform(batch, -0.2, 0.2, 2),
            shift=uniform(batch, -0.1, 0.1, 2) * side,
            zoom=uniform(batch, -0.25, 0.25, 2).exp(),
        )
        wobble = F.interpolate(uniform(batch, -0.07, 0.07, 2, 4, 4) * side, batch.shape[2:], mode="bilinear")
        batch = affine(batch, matrices, fill=self.ground, mode="bilinear", displacement=wobble)
        return thickness(batch, uniform(batch, -1, 1, 1, 1, 1) * min(1.0, side / 28))


@dataclass
class TableViews(Views):
    """Noise on numbers; the strong view also takes some cells from other rows."""

    donors: Donors

    def __post_init__(self) -> None:
        self.continuous = ((self.donors.rows != 0) & (self.donors.rows != 1)).any(0).float()
        # With few columns, one foreign cell is enough to change the class.
        self.swapped = 0.1 * min(1.0, max(0.0, (self.donors.columns - 3) / 10))

    def weak(self, batch: Tensor) -> Tensor:
        return torch.addcmul(batch, torch.randn_like(batch), self.continuous, value=0.05)

    def strong(self, batch: Tensor) -> Tensor:
        batch = self.donors.swap(batch, self.swapped)
        return torch.addcmul(batch, torch.randn_like(batch), self.continuous, value=0.2)


@dataclass
class EmbeddingViews(Views):
    """Noise in proportion to the features' spread; the strong view also hides some features."""

    center: Tensor
    spread: Tensor

    def weak(self, batch: Tensor) -> Tensor:
        return torch.addcmul(batch, torch.randn_like(batch), self.spread, value=0.1)

    def strong(self, batch: Tensor) -> Tensor:
        noisy = torch.addcmul(batch, torch.randn_like(batch), self.spread, value=1.0)
        return torch.where(torch.rand_like(batch) < 0.3, self.center, noisy)


@dataclass
class NoisyViews(Views):
    """`first`, and then Gaussian noise, of a weak or a strong share of `spread`."""

    first: Transform
    spread: Tensor | float
    weak_share: float
    strong_share: float

    def weak(self, batch: Tensor) -> Tensor:
        return self._noisy(self.first(batch), self.weak_share)

    def strong(self, batch: Tensor) -> Tensor:
        return self._noisy(self.first(batch), self.strong_share)

    policy = strong

    def _noisy(self, batch: Tensor, share: float) -> Tensor:
        return batch + gaussian_like(batch) * (share * self.spread) if share else batch


class WordCountViews(Views):
    """The strong view forgets half of the words, or of a sparse row's values."""

    def strong(self, batch: Tensor) -> Tensor:
        if not batch.is_cpu:  # finding the values that are present would wait for the device
            return F.dropout(batch, 0.5)
        present = batch.nonzero(as_tuple=True)
        return torch.zeros_like(batch).index_put_(present, F.dropout(batch[present], 0.5))


@dataclass
class TokenViews(Views):
    """The strong view hides a fifth of the tokens. The encoder's dropout is the weak view's noise."""

    mask_token: int

    def strong(self, batch: Tensor) -> Tensor:
        hidden = (torch.rand(batch.shape, device=batch.device) < 0.2) & (batch >= 0)
        hidden[:, 0] = False  # some encoders pool from the first token
        return batch.masked_fill(hidden, self.mask_token)

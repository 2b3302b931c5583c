"""CTAugment (Berthelot et al., 2020): it learns how strong each operation can be and still keep the class."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.augment import color
from semisup.augment.geometry import affine, affine_matrices
from semisup.augment.occlusion import cutout
from semisup.augment.operations import Operation, Operations, by_factor

_BINS, _POSTERIZE_BINS = 17, 8
_DEPTH, _DECAY, _LEAST_WEIGHT = 2, 0.99, 0.8


def _blended(operation: Callable[[Tensor], Tensor]) -> Operation:
    return lambda images, level: torch.lerp(images, operation(images), level)


def _rescale(images: Tensor, level: Tensor) -> Tensor:
    zoom = 1 / (1 - 0.5 * level.view(-1, 1).expand(-1, 2))
    return affine(images, affine_matrices(zoom.new_zeros(len(zoom)), zoom=zoom), mode="bilinear")


OPERATIONS = Operations(
    {
        "identity": lambda images, level: images,
        "autocontrast": _blended(color.autocontrast),
        "equalize": _blended(color.equalize),
        "invert": _blended(lambda images: 1 - images),
        "blur": _blended(color.blur),
        "smooth": lambda images, level: color.sharpness(images, 1 - level),
        "brightness": by_factor(color.brightness, 2.0),
        "color": by_factor(color.saturation, 2.0),
        "contrast": by_factor(color.contrast, 2.0),
        "sharpness": by_factor(color.sharpness, 2.0),
        "cutout": lambda images, level: cutout(images, 0.5 * level.view(-1, 1)),
        "posterize": lambda images, level: color.posterize(images, 1 + 8 * level),
        "solarize": color.solarize,
        "rescale": _rescale,
    },
    degrees=45,
)


class CTAugment(nn.Module):
    """Each bin of each operation's level has a weight, and only bins near the best are drawn.

    Departures: `rescale` is always bilinear, and a translation is a share of the side, as in the paper's text.
    Probes are judged with their own batch's statistics.
    """

    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.bins = torch.tensor([_POSTERIZE_BINS if name == "posterize" else _BINS for name in OPERATIONS.names])
        self.exists = torch.arange(_BINS) < self.bins[:, None]
        self.weights = torch.ones(self.exists.shape)  # on the host, where the operations are drawn

    def forward(self, images: Tensor) -> Tensor:
        chances = self.chances()
        for choices in torch.randint(len(self.bins), (_DEPTH, len(images))):
            bins = torch.multinomial(chances[choices], 1)[:, 0]
            images = self._apply_bins(images, choices, bins)
        return images

    def chances(self) -> Tensor:
        shares = F.normalize((self.weights + 0.01) * self.exists, p=torch.inf)
        return shares * (shares >= _LEAST_WEIGHT)

    def probe(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Images under any levels, so that a rejected bin can return, and the (N, 2) bins that each got."""
        choices = torch.randint(len(self.bins), (len(images), _DEPTH))
        bins = (torch.rand(choices.shape) * self.bins[choices]).long()
        for step in range(_DEPTH):
            images = self._apply_bins(images, choices[:, step], bins[:, step])
        return images, choices * _BINS + bins

    def learn(self, bins: Tensor, scores: Tensor) -> None:
        """`scores` are the probabilities of the true class for the probed images."""
        bins, scores = bins.flatten(), scores.cpu().repeat_interleave(bins.shape[1])
        visits = bins.bincount(minlength=self.weights.numel())
        means = bins.bincount(scores, self.weights.numel()).float() / visits.clamp(min=1)
        self.weights.view(-1).lerp_(means, 1 - _DECAY**visits)

    def get_extra_state(self) -> Tensor:
        return self.weights

    def set_extra_state(self, state: Tensor) -> None:
        self.weights.copy_(state)

    def _apply_bins(self, images: Tensor, choices: Tensor, bins: Tensor) -> Tensor:
        return OPERATIONS.apply(images, choices, (bins + torch.rand(len(bins))) / self.bins[choices])

"""EnAET's five transformations of an image, each a function of parameters that a decoder can regress."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from semisup.augment import color
from semisup.augment.geometry import affine, affine_matrices, uniform
from semisup.base.placement import sent

SIZES = {"projective": 8, "affine": 6, "similarity": 5, "euclidean": 4, "color": 4}
_SHIFT, _ZOOM, _SHEAR_DEGREES, _CORNER_SHIFT, _COLOR = 0.2, 0.2, 30, 0.125, 0.8
_SAMPLE = 1024


@dataclass
class Transformations:
    """Parameters lie about between -1 and 1. Turns reach up to `degrees`, and are given as cosine and sine."""

    degrees: float

    def __post_init__(self) -> None:
        self.spread, self.center = torch.std_mean(self._homographies(torch.empty(_SAMPLE)), 0)

    def _scale(self, device: torch.device) -> tuple[Tensor, Tensor]:
        return sent(self.spread, device), sent(self.center, device)

    def draw(self, kind: str, images: Tensor) -> Tensor:
        if kind == "projective":
            spread, center = self._scale(images.device)
            return (self._homographies(images) - center) / spread
        if kind == "color":
            return uniform(images, -1, 1, 4)
        angle = uniform(images, -self.degrees, self.degrees, 1).deg2rad()
        return torch.cat([angle.cos(), angle.sin(), uniform(images, -1, 1, SIZES[kind] - 2)], 1)

    def apply(self, kind: str, images: Tensor, parameters: Tensor) -> Tensor:
        if kind == "color":
            operations = color.saturation, color.contrast, color.brightness, color.sharpness
            for operation, amount in zip(operations, parameters.T, strict=True):
                images = operation(images, 1 + _COLOR * amount.view(-1, 1, 1, 1))
            return images
        half = sent(torch.tensor([images.shape[3] / 2, images.shape[2] / 2, 1]), images.device)
        if kind == "projective":
            spread, center = self._scale(images.device)
            entries = F.pad(parameters * spread + center, (0, 1), value=1.0)
            matrices = half[:, None] * entries.view(-1, 3, 3) / half
        else:
            cos, sin, right, down, zoom, shear = F.pad(parameters, (0, 6 - SIZES[kind])).T
            matrices = affine_matrices(
                torch.atan2(sin, cos).rad2deg(),
                shear=F.pad((math.radians(_SHEAR_DEGREES) * shear[:, None]).tan(), (0, 1)),
                shift=2 * _SHIFT * half[:2] * torch.stack([right, down], 1),
                zoom=(1 + _ZOOM * zoom[:, None]).expand(-1, 2),
            )
        return affine(images, matrices, fill=0.0, mode="bilinear")

    def _homographies(self, like: Tensor) -> Tensor:
        """The first eight entries of maps that zoom, turn by the quarters that `degrees` allows, and move corners."""
        corners = sent(torch.tensor([[-1.0, -1], [1, -1], [1, 1], [-1, 1]]), like.device)
        turns = torch.randint(4 if self.degrees >= 90 else 1, (len(like), 1), device=like.device)
        moved = corners[(torch.arange(4, device=like.device) + turns) % 4] * uniform(like, 1 - _ZOOM, 1 + _ZOOM, 1, 1)
        moved = moved + uniform(like, -2 * _CORNER_SHIFT, 2 * _CORNER_SHIFT, 4, 2)
        # Each corner gives two equations: moved * (g x + h y + 1) = (a x + b y + c, d x + e y + f).
        linear = torch.kron(F.pad(corners, (0, 1), value=1.0)[:, None], torch.eye(2, device=like.device)[None])
        linear = linear.view(8, 3, 2).transpose(1, 2).reshape(8, 6).expand(len(like), -1, -1)
        perspective = -(moved[..., None] * corners[:, None, :]).flatten(1, 2)
        return torch.linalg.solve_ex(torch.cat([linear, perspective], 2), moved.flatten(1)).result

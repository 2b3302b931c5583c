"""One Gaussian for each class."""

from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows
from semisup.networks.predictor import Predictor


@saved("gaussians")
@dataclass
class GaussianPredictor(Predictor):
    means: Tensor
    whiteners: Tensor
    """What makes offsets from a mean standard: a matrix or a row of factors for each class, or one matrix for all."""
    offsets: Tensor
    """Each class's log share, plus its whitener's log determinant."""

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return self.log_densities(rows[index].flatten(1).cpu())

    def log_densities(self, points: Tensor) -> Tensor:
        """log(share * density), but for the Gaussian's constant."""
        if len(self.whiteners) == 1:
            center = self.means.mean(0)
            points, means = ((values - center) @ self.whiteners[0] for values in (points, self.means))
            return self.offsets + points @ means.T - (points.square().sum(1, keepdim=True) + means.square().sum(1)) / 2
        distances = []
        for mean, whitener in zip(self.means, self.whiteners, strict=True):
            standard = (points - mean) @ whitener if whitener.ndim == 2 else (points - mean).mul_(whitener)
            distances.append(standard.square_().sum(1))
        return self.offsets - torch.stack(distances, 1) / 2

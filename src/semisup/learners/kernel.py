"""Linear models on Gaussian similarities to some landmark rows (Williams and Seeger, 2001)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from semisup.base.packing import saved
from semisup.data.rows import Rows
from semisup.learners.kmeans import squared_distances
from semisup.learners.linear import linear_scores
from semisup.networks.predictor import Predictor


def gaussian_kernel(points: Tensor, landmarks: Tensor, gamma: float) -> Tensor:
    return squared_distances(points, landmarks).mul_(-gamma).exp_()


def nystroem_map(landmarks: Tensor, gamma: float) -> Tensor:
    """Turns similarities to the landmarks into features whose dot products approach the kernel."""
    values, vectors = torch.linalg.eigh(gaussian_kernel(landmarks.double(), landmarks.double(), gamma))
    kept = values > 1e-4 * values[-1]
    return (vectors[:, kept] * values[kept].rsqrt()).float()


@saved("kernel")
@dataclass
class KernelPredictor(Predictor):
    retained_data = "training rows as kernel landmarks"

    landmarks: Tensor
    gamma: float
    weights: Tensor
    """(landmarks + 1, classes); the last row is the bias."""

    def __call__(self, rows: Rows, index: Tensor) -> Tensor:
        return linear_scores(gaussian_kernel(rows[index].flatten(1).cpu(), self.landmarks, self.gamma), self.weights)

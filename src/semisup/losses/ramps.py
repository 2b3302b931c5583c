"""Weights that rise from 0 to 1 over the first `length` of a stage."""

import math
from typing import Any

from torch import Tensor

type Progress = float | Any
"""The completed fraction of a stage. In a CUDA graph it is a 0-d tensor, which allows arithmetic but no branch."""


def linear_ramp(progress: Progress, length: float) -> Progress:
    if isinstance(progress, Tensor):
        return (progress / length).clamp(max=1) if length else 1.0
    return 1.0 if progress >= length else progress / length


def gaussian_ramp(progress: Progress, length: float) -> Progress:
    """The ramp of Laine and Aila (2017)."""
    return exp(-5 * (1 - linear_ramp(progress, length)) ** 2)


def exp(value: Progress) -> Progress:
    return value.exp() if isinstance(value, Tensor) else math.exp(value)


def cos(value: Progress) -> Progress:
    return value.cos() if isinstance(value, Tensor) else math.cos(value)

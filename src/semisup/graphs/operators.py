"""The adjacency matrix, normalised in the ways that methods need. A node with no edge gets a row of zeros."""

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array
from torch import Tensor

from semisup.graphs.sparse import Sparse


def mean_weight(adjacency: csr_array) -> float:
    return float(adjacency.data.mean(dtype=np.float64)) if adjacency.nnz else 1.0


def in_units(adjacency: csr_array, weight: float) -> csr_array:
    """Networks count in units of the training graph's mean weight, so that a self-loop is like one more edge."""
    return adjacency if weight == 1 else _with_values(adjacency, adjacency.data / np.float32(weight))


def with_loops(adjacency: csr_array) -> csr_array:
    return adjacency + scipy.sparse.eye_array(adjacency.shape[0], dtype=np.float32, format="csr")


def transitions(adjacency: csr_array) -> csr_array:
    """D⁻¹ A."""
    return _with_values(adjacency, adjacency.data / _by_entry(adjacency, adjacency.sum(axis=1)))


def symmetric(adjacency: csr_array) -> csr_array:
    """D^-1/2 A D^-1/2."""
    root = np.sqrt(adjacency.sum(axis=1))
    return _with_values(adjacency, adjacency.data / _by_entry(adjacency, root) / root[adjacency.indices])


def convolution(adjacency: csr_array) -> csr_array:
    """Kipf and Welling's Â: the symmetric form of A + I."""
    return symmetric(with_loops(adjacency))


def diffuse(operators: list[Sparse], start: Tensor, restart: float) -> Tensor:
    """F ← (1 - restart) M F + restart F₀, for each operator M in turn."""
    values = start
    for operator in operators:
        values = (operator @ values).lerp(start[: len(operator)], restart)
    return values


def mean_of_powers(operators: list[Sparse], values: Tensor) -> Tensor:
    """The mean of Mᵏ F, for k from 0 to the number of operators."""
    total = values
    for operator in operators:
        total = values[: len(operator)] + operator @ total
    return total / (len(operators) + 1)


def _by_entry(matrix: csr_array, by_row: np.ndarray) -> np.ndarray:
    return by_row.repeat(np.diff(matrix.indptr))


def _with_values(matrix: csr_array, values: np.ndarray) -> csr_array:
    return csr_array((values, matrix.indices, matrix.indptr), matrix.shape)

"""A user's edges to one undirected graph."""

from typing import Any

import numpy as np
import scipy.sparse
import torch

from semisup.base.errors import InputError
from semisup.data.inputs import digest

_WEIGHTS = "An adjacency matrix, or edges with weights, go in a SciPy sparse matrix"


def read_edges(edges: Any, nodes: int | None) -> scipy.sparse.csr_array:
    """The symmetric adjacency matrix. Without `nodes`, there are as many as the edges need."""
    if scipy.sparse.issparse(edges):
        nodes = edges.shape[0] if nodes is None else nodes
        if edges.shape != (nodes, nodes):
            raise InputError(f"edges is a sparse matrix of shape {edges.shape}, but there are {nodes:,} rows.")
        links = scipy.sparse.coo_array(edges)
        if (bad := first_bad_weight(links.data)) is not None:
            pair = int(links.row[bad]), int(links.col[bad])
            raise InputError(f"The edge {pair} has the weight {links.data[bad]}. Weights must be numbers from 0.")
        return undirected(links.row, links.col, links.data, nodes)
    pairs = read_pairs(edges, nodes, "edges")
    return undirected(
        pairs[:, 0], pairs[:, 1], np.ones(len(pairs)), int(pairs.max(initial=0)) + 1 if nodes is None else nodes
    )


def read_pairs(given: Any, nodes: int | None, name: str) -> np.ndarray:
    pairs = _array(given)
    pairs = np.zeros((0, 2), int) if pairs.size == 0 else pairs
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        hint = "Pass its transpose, as in edge_index.T" if pairs.shape[:1] == (2,) and pairs.ndim == 2 else _WEIGHTS
        raise InputError(
            f"{name} must be pairs of row positions, of shape (E, 2), "
            f"not a {type(given).__name__} of shape {pairs.shape}. {hint}."
        )
    return read_positions(pairs, nodes, name)


def read_positions(positions: Any, nodes: int | None, name: str) -> np.ndarray:
    """Row positions of any shape, as integers."""
    values, last = _array(positions), np.iinfo(np.int32).max if nodes is None else nodes - 1
    if values.dtype.kind not in "iuf":
        found = f"values such as {values.ravel()[:1].tolist()[0]!r}" if values.size else "nothing"
        raise InputError(f"{name} must hold row positions, whole numbers from 0 to {last:,}, but holds {found}.")
    wrong = (values < 0) | (values > last) | (values != values.round())
    if wrong.any():
        raise InputError(
            f"Entry {wrong.nonzero()[0][0]:,} of {name} names the row {values[wrong][0]}, "
            f"but the rows' positions are the whole numbers from 0 to {last:,}."
        )
    return values.astype(np.int64)


def first_bad_weight(weights: np.ndarray) -> int | None:
    bad = ~((weights >= 0) & (weights <= np.finfo(np.float32).max))
    return int(bad.argmax()) if bad.any() else None


def undirected(sources: np.ndarray, targets: np.ndarray, weights: np.ndarray, nodes: int) -> scipy.sparse.csr_array:
    """Self-loops go, and a pair that is listed again, either way round, keeps its largest weight."""
    weights = weights.astype(np.float32)
    kept = (sources != targets) & (weights > 0)
    keys = np.minimum(sources, targets).astype(np.int64) * nodes + np.maximum(sources, targets)
    distinct, slots = np.unique(keys[kept], return_inverse=True)
    merged = np.zeros(len(distinct), np.float32)
    np.maximum.at(merged, slots, weights[kept])
    ends = tuple(part.astype(np.int32) for part in np.divmod(distinct, nodes))
    upper = scipy.sparse.csr_array((merged, ends), (nodes, nodes))
    return (upper + upper.T).tocsr()


def graph_digest(adjacency: scipy.sparse.csr_array) -> str:
    return digest(adjacency.indptr.astype(np.int64), adjacency.indices.astype(np.int64), adjacency.data).hex()


def _array(values: Any) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        return values.detach().cpu().to_dense().numpy()
    try:
        array = np.asarray(values if hasattr(values, "__array__") else list(values))
        return np.array(array.tolist()) if array.dtype.kind == "O" else array
    except (TypeError, ValueError):  # no sequence, or a ragged one
        return np.array(None)

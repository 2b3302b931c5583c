"""Prepared inputs, from which batches are taken."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from semisup.base.clock import Clock
from semisup.base.placement import Placement, sent

Form = Literal["pixels", "columns", "embeddings", "sparse", "tokens"]
_DEVICE_MEMORY_SHARE = 0.4


@dataclass
class Nodes:
    """Where rows lie in a graph. Taking some of the rows keeps the whole graph, which their predictions need."""

    all_rows: "Rows"
    adjacency: scipy.sparse.csr_array
    positions: Tensor


@dataclass
class Rows:
    values: Tensor | scipy.sparse.csr_array
    form: Form
    """What a row is. This decides which networks and which augmentation suit it."""
    groups: Tensor | None = None
    """For columns: the source column of each feature, so that one-hot features move together."""
    mask_token: int = 0
    """For tokens: the one that hides a word. Padding is -1."""
    device: torch.device = torch.device("cpu")
    nodes: Nodes | None = None

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row."""
        return tuple(self.values.shape[1:])

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def __getitem__(self, index: Tensor) -> Tensor:
        """A dense batch on the device: float32 with pixels in [0, 1], or token numbers."""
        if not isinstance(self.values, Tensor):
            return sent(torch.from_numpy(self.values[index.cpu().numpy()].toarray()), self.device)
        batch = sent(self.values.index_select(0, sent(index, self.values.device)), self.device)
        if self.form == "tokens":
            return batch.long()
        return batch.float().div_(255) if batch.dtype == torch.uint8 else batch.float()

    def matrix(self, index: Tensor) -> np.ndarray | scipy.sparse.csr_array:
        """Flat rows on the host, for models that are no network. Sparse rows stay sparse."""
        if isinstance(self.values, Tensor):
            return self[index].flatten(1).cpu().numpy()
        return self.values[index.numpy()]

    def binary_features(self) -> Tensor:
        """Which features take at most two values."""
        sample = self.spread(2000).flatten(1).cpu()
        return ((sample == sample.amin(0)) | (sample == sample.amax(0))).all(0)

    def category_share(self) -> float:
        """The share of a table's varying columns that are categories or flags."""
        if self.groups is None:
            return 0.0
        varying = self.groups[self.spread(2000).cpu().std(0) > 0].unique()
        return 1 - len(self.groups[~self.binary_features()].unique()) / max(1, len(varying))

    def take(self, index: Tensor) -> "Rows":
        nodes = self.nodes and replace(self.nodes, positions=self.nodes.positions[index.cpu()])
        if isinstance(self.values, Tensor):
            return replace(self, values=self.values[index.to(self.values.device)], nodes=nodes)
        return replace(self, values=self.values[index.cpu().numpy()], nodes=nodes)

    def linked(self, adjacency: scipy.sparse.csr_array | None) -> "Rows":
        return self if adjacency is None else replace(self, nodes=Nodes(self, adjacency, torch.arange(len(self))))

    def spread(self, most: int) -> Tensor:
        """Up to `most` rows from all over the data, as one batch."""
        return self[evenly(torch.arange(len(self)), most)]

    def to(self, device: torch.device) -> "Rows":
        """Serve batches on `device`, and keep all rows there if they leave room to train."""
        values = self.values
        if isinstance(values, Tensor) and device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(device)
            values = values.to(device) if values.nbytes < _DEVICE_MEMORY_SHARE * free else values
        placed = replace(self, values=values, device=device)
        if self.nodes is not None:  # the whole graph is served from the host, not to be on the device twice
            placed.nodes = replace(self.nodes, all_rows=replace(self.nodes.all_rows, device=device))
        return placed


def evenly(index: Tensor, most: int) -> Tensor:
    """At most `most` entries from all over `index`. Not by a fixed stride, which rows in a cycle of classes defeat."""
    if len(index) <= most:
        return index
    return index[torch.randperm(len(index), generator=torch.Generator().manual_seed(0))[:most].sort().values]


def total_variance(matrix: np.ndarray | scipy.sparse.csr_array) -> float:
    """The mean squared distance of a row from the mean row, and never quite 0."""
    return max(float((matrix * matrix).sum() / matrix.shape[0] - np.square(matrix.mean(axis=0)).sum()), 1e-12)


def hash_matrix_rows(matrix: np.ndarray | scipy.sparse.csr_array) -> np.ndarray:
    """Return an integer for each row that is equal for equal rows, within this process."""
    if isinstance(matrix, np.ndarray):
        return np.array([hash(row.tobytes()) for row in matrix], dtype=np.int64)
    matrix = matrix.sorted_indices()
    matrix.eliminate_zeros()
    entries = np.column_stack([matrix.indices, matrix.data]).astype(np.float64)
    return np.array([hash(row.tobytes()) for row in np.split(entries, matrix.indptr[1:-1])], dtype=np.int64)


def product(matrix: np.ndarray | scipy.sparse.csr_array, dense: Tensor) -> Tensor:
    return (
        torch.from_numpy(matrix @ dense.numpy()) if scipy.sparse.issparse(matrix) else torch.as_tensor(matrix) @ dense
    )


class Preparation(Protocol):
    """The fitted step from a user's inputs to rows. It is saved with the model."""

    def prepare(self, inputs: Any, placement: Placement, clock: Clock) -> Rows: ...

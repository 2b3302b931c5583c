"""The part of a graph that a network's output at some nodes depends on."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.sparse import csr_array

from semisup.graphs.sparse import Sparse


def neighborhood(
    operator: csr_array, targets: np.ndarray, fanouts: Sequence[int | None], device: torch.device | str = "cpu"
) -> tuple[np.ndarray, list[Sparse]]:
    """The nodes within reach of the distinct `targets`, and a block of `operator` for each layer, the first first.

    A block's rows are the first of its columns, and are the next block's columns. Layers that work on these give
    the targets what the whole graph would, and a few labels reach only a small part of it.
    `fanouts` has an entry for each hop from the targets: how many neighbours to sample, or None for all.
    """
    nodes, blocks = targets, list[Sparse]()
    places = np.full(operator.shape[0], -1, np.int32)
    places[nodes] = np.arange(len(nodes))
    for fanout in fanouts:
        if fanout is None and blocks and len(blocks[-1]) == len(nodes):  # no more can be reached
            blocks.append(blocks[-1])
            continue
        links = operator[nodes] if fanout is None else sample_rows(operator, nodes, fanout)
        new = np.unique(links.indices[places[links.indices] < 0])
        places[new] = len(nodes) + np.arange(len(new))
        nodes = np.concatenate([nodes, new])
        block = csr_array((links.data, places[links.indices], links.indptr), (links.shape[0], len(nodes)))
        blocks.append(Sparse.of(block, device))
    return nodes, blocks[::-1]


def sample_rows(matrix: csr_array, rows: np.ndarray, most: int) -> csr_array:
    """Up to `most` entries of each row, without replacement: evenly spaced from a random one.

    Every entry has the same chance, and a hub costs no more than another node.
    """
    sizes = matrix.indptr[rows + 1] - matrix.indptr[rows].astype(np.int64)
    counts = np.minimum(sizes, most)
    starts, owners = np.concatenate([[0], counts.cumsum()]), np.arange(len(rows)).repeat(counts)
    turns, shifts = np.arange(starts[-1]) - starts[owners], torch.randint(2**31, (len(rows),)).numpy()
    entries = matrix.indptr[rows][owners] + (shifts[owners] + turns * sizes[owners] // counts[owners]) % sizes[owners]
    return csr_array((matrix.data[entries], matrix.indices[entries], starts), (len(rows), matrix.shape[1]))

"""Rows that come with edges."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from semisup.base.errors import InputError
from semisup.data.edges import read_edges
from semisup.data.inputs import Inputs, Table
from semisup.data.schema import Schema, count_rows, read_inputs
from semisup.data.tables import as_counts


def read_nodes(X: Any, edges: Any, labels: int | None) -> tuple[Schema, Inputs, csr_array]:
    """Without `X`, there is a node for each of the `labels`."""
    count, has_features = count_rows(X)
    if not has_features:
        adjacency = read_edges(edges, labels if count is None else count)
        return Schema("graphs", width=adjacency.shape[0], linked=True), _neighbor_lists(adjacency), adjacency
    schema, inputs = read_inputs(X, linked=True)
    adjacency = read_edges(edges, len(inputs))
    return schema, as_counts(inputs) if isinstance(inputs, Table) else inputs, adjacency


def read_new_nodes(schema: Schema, X: Any, edges: Any) -> tuple[Inputs, csr_array]:
    if not schema.linked:
        raise InputError("This model was fitted without edges, so it cannot use any. Leave them out, or fit with them.")
    if schema.kind != "graphs":
        inputs = schema.read(X)
        return inputs, read_edges(edges, len(inputs))
    adjacency = read_edges(edges, count := count_rows(X)[0])
    if count is None:  # the last nodes may have no edge
        adjacency.resize((max(adjacency.shape[0], schema.width or 0),) * 2)
    return _neighbor_lists(adjacency), adjacency


def _neighbor_lists(adjacency: csr_array) -> Table:
    """What stands in for features where nodes have none."""
    return Table((adjacency > 0) + scipy.sparse.eye_array(adjacency.shape[0], dtype=np.float32, format="csr"))

import io

import numpy as np
import pandas as pd
import pytest

from semisup.data.vector_columns import expand_vector_columns, find_vector_widths

VECTORS = np.random.default_rng(0).normal(size=(6, 30)).astype(np.float32)


def write_and_read_csv(column):
    frame = pd.DataFrame({"age": range(len(column)), "embedding": column, "city": "Oslo"})
    return pd.read_csv(io.StringIO(frame.to_csv(index=False)), dtype=str, keep_default_na=False)


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, np.array, list, tuple, repr, lambda v: " ".join(map(str, v)), lambda v: ",".join(map(str, v))],
)
def test_vectors_written_by_to_csv_are_parsed(convert):
    frame = write_and_read_csv([*map(convert, VECTORS), None])
    assert find_vector_widths(frame) == [[1, 30]]
    expanded = expand_vector_columns(frame, [[1, 30]])
    np.testing.assert_allclose(expanded.iloc[:-1, 1:-1], VECTORS, atol=1e-6)
    assert expanded.iloc[-1, 1:-1].isna().all()
    assert expanded.columns[[0, 1, -1]].tolist() == ["age", "embedding_0", "city"]


def test_truncated_vectors_are_rejected():
    frame = write_and_read_csv(list(np.ones((3, 1536))))
    with pytest.raises(ValueError, match=r"Row 1 of the column 'embedding' .* truncated .*\.tolist\(\)"):
        expand_vector_columns(frame, find_vector_widths(frame))


def test_vector_of_another_width_is_rejected():
    frame = write_and_read_csv([*VECTORS.tolist(), [0.5, 1.5]])
    with pytest.raises(ValueError, match="vectors of 30 numbers, but row 7"):
        expand_vector_columns(frame, find_vector_widths(frame))


@pytest.mark.parametrize(
    "column",
    [["(5)", "(1,200)", "(3)"], ["1.000,25", "2.500,75"], ["[1] see note", "[2] 3 more"], ["[1, 2]", "[3, 4, 5]"]],
)
def test_other_cells_are_not_vectors(column):
    assert find_vector_widths(pd.DataFrame({"x": column})) == []

"""The rows that `auto`'s graph learners work on, and what they return."""

from dataclasses import dataclass

from torch import Tensor

from semisup.data.rows import Rows
from semisup.data.tables import WIDE
from semisup.graphs.graph import Graph

FEWEST_UNLABELED = 20
_MAX_SCORE_COUNT = 2**24


def has_few_labels(labeled: int, unlabeled: int) -> bool:
    """Nearest neighbours add little once two thirds of the rows have labels."""
    return unlabeled >= max(FEWEST_UNLABELED, labeled / 2)


def has_small_score_matrix(row_count: int, class_count: int) -> bool:
    """Graph learners keep a dozen dense (rows, classes) matrices, and each scikit-learn tree a (nodes, classes) one."""
    return class_count <= 256 or row_count * class_count <= _MAX_SCORE_COUNT


@dataclass
class Pool:
    rows: Rows
    index: Tensor
    """The labelled rows, then the unlabelled ones."""
    classes: int
    prior: Tensor | None
    given_counts: Tensor | None = None
    """Once wrong labels are left out: each class's count of all labels."""


@dataclass
class Guess:
    scores: Tensor
    """For each row of the pool."""
    graph: Graph
    leaning: float
    """Log-odds that these scores beat the labels alone, judged without any held-out label."""
    expected_accuracy: float | None = None
    metric: Tensor | None = None


def ramp(value: float, start: float, end: float) -> float:
    """0 up to `start`, 1 from `end`, and a straight line between."""
    return min(1.0, max(0.0, (value - start) / (end - start)))


def standardized(scores: Tensor) -> Tensor:
    scores = scores - scores.mean(1, keepdim=True)
    return 3 * scores / (scores.std() + 1e-12)


def are_embeddings(rows: Rows) -> bool:
    if rows.form == "columns":  # users bring embeddings of their own as wide tables
        return rows.width > WIDE and float(rows.binary_features().float().mean()) < 0.5
    return rows.form != "pixels"

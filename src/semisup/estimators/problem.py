"""A user's arguments to `fit`, read and checked."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from semisup.base.errors import InputError, warn
from semisup.data.alignment import align_to_rows
from semisup.data.allowed import read_allowed
from semisup.data.clusters import Clusters
from semisup.data.constraints import Constraints
from semisup.data.duplicates import find_groups, find_overlap
from semisup.data.edges import graph_digest, read_positions
from semisup.data.inputs import Inputs, digest
from semisup.data.labels import Classes, one_label_a_row, read_labels
from semisup.data.mistakes import mask_leaking_columns
from semisup.data.nodes import read_nodes
from semisup.data.numbers import Numbers, read_numbers
from semisup.data.other_tasks import check_classification_task
from semisup.data.schema import Schema, read_inputs
from semisup.data.tasks import Classification, Clustering, Regression, Task, is_labeled
from semisup.estimators.options import Options


@dataclass
class HeldOut:
    """Labelled rows for validation or a test."""

    rows: Inputs | np.ndarray
    """Rows of their own or, in a graph, the positions of nodes."""
    truth: np.ndarray

    def digest(self) -> str:
        return digest(self.rows if isinstance(self.rows, np.ndarray) else self.rows.digest().hex(), self.truth).hex()


@dataclass
class Problem:
    task: Task
    schema: Schema
    inputs: Inputs
    labels: Classes | Numbers
    codes: np.ndarray
    """Each row's class number or standard score, or the task's mark for none."""
    adjacency: csr_array | None = None
    validation: HeldOut | None = None
    test: HeldOut | None = None
    class_prior: Tensor | None = None
    allowed: np.ndarray | None = None
    groups: np.ndarray | None = None
    suggested_indices: np.ndarray | None = None
    """Rows that were labelled on the advice of `suggest`, and so are not a random sample."""
    validation_overlap_count: int = 0
    test_overlap_count: int = 0
    """The rows removed from `validation` and `test` because they are also labelled training rows."""
    given_numbers: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """For regression: the labels to their last digit."""

    @classmethod
    def of_classes(
        cls,
        options: Options,
        X: Any,
        y: Any,
        validation: Any = None,
        test: Any = None,
        edges: Any = None,
        allowed: Any = None,
        excluded: Any = None,
        groups: Any = None,
        suggested_indices: Any = None,
    ) -> "Problem":
        y, groups = align_to_rows(X, y), align_to_rows(X, groups, "groups")
        allowed, excluded = align_to_rows(X, allowed, "allowed"), align_to_rows(X, excluded, "excluded")
        schema, inputs, adjacency = _read_rows(X, y, edges)
        classes, codes = read_labels(y, len(inputs), options.unlabeled_value)
        if options.check_task:
            check_classification_task(inputs, classes, codes)
        problem = cls(Classification(len(classes)), schema, inputs, classes, codes, adjacency)
        problem._hold_out(validation, test)
        if lost := sorted(set(range(len(classes))) - set(np.unique(codes).tolist())):
            raise InputError(
                f"Every node of the class {classes.values[lost[0]]!r} is held out. Leave some to train on."
            )
        problem.class_prior = classes.shares(options.class_prior)
        problem.allowed = read_allowed(allowed, excluded, classes, codes)
        return problem._guarded(groups, suggested_indices)

    @classmethod
    def of_numbers(
        cls,
        options: Options,
        X: Any,
        y: Any,
        validation: Any = None,
        test: Any = None,
        edges: Any = None,
        groups: Any = None,
        suggested_indices: Any = None,
    ) -> "Problem":
        _refuse_class_prior(options)
        y, groups = align_to_rows(X, y), align_to_rows(X, groups, "groups")
        schema, inputs, adjacency = _read_rows(X, y, edges)
        values = read_numbers(one_label_a_row(y, len(inputs)), options.unlabeled_value)
        # Held-out nodes lose their labels first, so that not even the scale knows of them.
        problem = cls(Regression(), schema, inputs, Numbers(0.0, 1.0, options.unlabeled_value), values, adjacency)
        problem._hold_out(validation, test)
        numbers = Numbers.of(values, options.unlabeled_value)
        for part in filter(None, (problem.validation, problem.test)):
            part.truth = numbers.standardized(part.truth)
        task = Regression(origin=-numbers.center / numbers.scale if np.nanmin(values) > 0 else None)
        return replace(
            problem, task=task, labels=numbers, codes=numbers.standardized(values), given_numbers=values
        )._guarded(groups, suggested_indices)

    @classmethod
    def of_clusters(
        cls,
        options: Options,
        count: int | None,
        X: Any,
        y: Any,
        test: Any = None,
        must_link: Any = None,
        cannot_link: Any = None,
    ) -> "Problem":
        _refuse_class_prior(options)
        y = align_to_rows(X, y)
        schema, inputs = read_inputs(X)
        if len(inputs) < 2:
            raise InputError("There is only one row (n_samples=1), and nothing to group.")
        clusters, codes = Clusters.read(y, len(inputs), options.unlabeled_value, count)
        problem = cls(
            Clustering(len(clusters), Constraints.read(must_link, cannot_link, codes)), schema, inputs, clusters, codes
        )
        problem._hold_out(None, test)
        return replace(problem, inputs=mask_leaking_columns(inputs, schema.columns, codes))

    def _guarded(self, groups: Any, suggested_indices: Any) -> "Problem":
        """Against what would flatter the estimate. Nodes with equal features are still different nodes."""
        if suggested_indices is not None:
            self.suggested_indices = read_positions(suggested_indices, len(self.inputs), "suggested_indices")
        if self.adjacency is None:  # before any column is masked, since an id is evidence of a copy
            self.validation, self.validation_overlap_count = self._remove_overlap("validation", self.validation)
            self.test, self.test_overlap_count = self._remove_overlap("test", self.test)
        self.inputs = mask_leaking_columns(self.inputs, self.schema.columns, self.codes)
        if groups is not None or self.adjacency is None:
            self.groups = find_groups(self.inputs, self.codes, groups)
        return self

    def _remove_overlap(self, name: str, holdout: HeldOut | None) -> tuple[HeldOut | None, int]:
        """Return the rows that are not labelled training rows, or None if there are none, and the count removed."""
        if holdout is None or isinstance(holdout.rows, np.ndarray):
            return holdout, 0
        overlap = find_overlap(self.inputs.take(self.labeled), holdout.rows)
        if not overlap.any():
            return holdout, 0
        if name == "validation" or overlap.all():
            warn(f"{overlap.sum():,} of the {len(overlap):,} {name} rows are labelled training rows, and are left out.")
        indices = np.flatnonzero(~overlap)
        return HeldOut(holdout.rows.take(indices), holdout.truth[indices]) if len(indices) else None, int(overlap.sum())

    def _hold_out(self, validation: Any, test: Any) -> None:
        self.validation, self.test = self._held_out("validation", validation), self._held_out("test", test)

    def _held_out(self, name: str, pair: Any) -> HeldOut | None:
        if pair is None:
            return None
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError(f"{name} must be a pair ({'X' if self.adjacency is None else 'row positions'}, y).")
        if self.adjacency is None:
            rows = self.schema.read(pair[0])
            labeled, truth = self.labels.encode(align_to_rows(*pair), len(rows))
            return HeldOut(rows.take(labeled), truth)
        if np.ndim(pair[0]) != 1:
            raise InputError(f"With edges, {name} is (row positions, y): its nodes are among the rows of X.")
        nodes = read_positions(pair[0], len(self.inputs), name)
        labeled, truth = self.labels.encode(pair[1], len(nodes))
        self.codes[nodes[labeled]] = self.task.missing  # a held-out label never joins training
        return HeldOut(nodes[labeled], truth)

    def labels_at(self, rows: np.ndarray) -> np.ndarray:
        return self.given_numbers[rows] if isinstance(self.labels, Numbers) else self.labels.given(self.codes[rows])

    @property
    def labeled(self) -> np.ndarray:
        return np.flatnonzero(is_labeled(self.codes))

    @property
    def unlabeled(self) -> np.ndarray:
        return np.flatnonzero(~is_labeled(self.codes))

    @property
    def suggested_mask(self) -> np.ndarray:
        return np.isin(np.arange(len(self.codes)), [] if self.suggested_indices is None else self.suggested_indices)

    @property
    def is_fully_labeled(self) -> bool:
        """Held-out nodes have their labels too."""
        held = [part.rows for part in (self.validation, self.test) if part and isinstance(part.rows, np.ndarray)]
        return bool(np.isin(self.unlabeled, np.concatenate([[], *held])).all())

    def digests(self) -> dict[str, str | None]:
        """What a checkpoint depends on. The test rows choose nothing, so they may change."""
        pairs = self.task.constraints if isinstance(self.task, Clustering) else None
        return {
            "data": self.inputs.digest().hex(),
            "labels": digest(self.codes, self.labels.values if isinstance(self.labels, Classes) else self.labels).hex(),
            "groups": None if self.groups is None else digest(self.groups).hex(),
            "suggested rows": digest(self.suggested_mask).hex() if self.suggested_mask.any() else None,
            "pairs": None if pairs is None else digest(pairs.must, pairs.cannot).hex(),
            "allowed classes": None if self.allowed is None else digest(self.allowed).hex(),
            "validation rows": self.validation.digest() if self.validation else None,
            "edges": None if self.adjacency is None else graph_digest(self.adjacency),
        }


def _read_rows(X: Any, y: Any, edges: Any) -> tuple[Schema, Inputs, csr_array | None]:
    return (*read_inputs(X), None) if edges is None else read_nodes(X, edges, len(y) if hasattr(y, "__len__") else None)


def _refuse_class_prior(options: Options) -> None:
    if options.class_prior is not None:
        raise InputError("class_prior is for classification only. Leave it out.")

"""Replaces each part of a fitted predictor that stores training rows with a student that stores none."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from semisup.auto.judging import sharpness_for
from semisup.data.dataset import Dataset
from semisup.data.rows import Rows, evenly
from semisup.graphs.space import Space
from semisup.learners.aggregation import MIN_GROUP_SIZE, RowGroups, wrap_matrix
from semisup.learners.blend import Blend
from semisup.learners.forest import ForestPredictor, NumberForest
from semisup.learners.kernel_ridge import KernelRidge, LogProbabilities, fit_kernel_ridge
from semisup.learners.nearest_mean import WithSurroundings
from semisup.learners.neighbors import NeighborPredictor
from semisup.learners.numbers import Exponential, FromShares, Sum
from semisup.learners.process import MATERN_LENGTH_SCALE, ProcessPredictor
from semisup.learners.retention import describe_retained_data
from semisup.learners.scikit import distill_forest
from semisup.networks.predictor import Predictor

_MIN_INDUCING_POINTS, _MAX_INDUCING_POINTS = 100, 1600
_INDUCING_POINTS_PER_CLASS = 3
_NEIGHBOR_PENALTY, _EMBEDDING_PENALTY, _PROCESS_PENALTY = 0.01, 0.5, 1e-6
_PROCESS_ROWS, _PROCESS_INDUCING_POINTS, _PROCESS_RADIUS_FACTOR = 3000, 600, 5
_FOREST_MIN_NOISE, _FOREST_MAX_NOISE, _NEW_ROW_NOISE, _PROCESS_NOISE = 0.05, 0.15, 0.3, 0.5
"""In standard deviations of each feature among the labelled rows."""
_FOREST_UNLABELED_ROWS, _FOREST_MIN_POINTS, _FOREST_COPIES = 3000, 1000, 5
_FOREST_MAX_VALUES = 2**27
_CALIBRATION_ROWS, _CALIBRATION_VALUES = 2000, 2**20


def distill_predictor(teacher: Predictor, data: Dataset, max_rows: int) -> Predictor:
    """Students are fitted on the labelled rows and up to `max_rows` others. A model fitted on edges is unchanged."""
    if data.rows.nodes is not None:
        return teacher
    is_unlabeled = torch.ones(len(data.rows), dtype=torch.bool).index_fill_(0, data.labeled, False)
    unlabeled = evenly(is_unlabeled.nonzero()[:, 0], max_rows)
    return Distiller(data.rows, data.labeled, unlabeled, max_rows).distill(teacher)


@dataclass
class Distiller:
    rows: Rows
    labeled: Tensor
    unlabeled: Tensor
    max_rows: int

    @cached_property
    def index(self) -> Tensor:
        return torch.cat([self.labeled, self.unlabeled])

    def distill(self, teacher: Predictor) -> Predictor:
        match teacher:
            case _ if describe_retained_data(teacher) is None:
                return teacher
            case NeighborPredictor():
                return LogProbabilities(self._fit_on_graph_rows(teacher, teacher.scores(self.rows, self.index).exp()))
            case Blend():
                return self._distill_blend(teacher)
            case Sum():
                return replace(teacher, members=[self.distill(member) for member in teacher.members])
            case Exponential():
                return replace(teacher, inner=self.distill(teacher.inner))
            case WithSurroundings():
                return self._distill_surroundings(teacher)
            case ForestPredictor():
                return self._distill_forest(teacher)
            case ProcessPredictor():
                return self._distill_process(teacher)
            case FromShares(inner=NeighborPredictor() as neighbors):
                return self._fit_on_graph_rows(neighbors, teacher.scores(self.rows, self.index))
        raise TypeError(f"No student is defined for {type(teacher).__name__}.")

    def _distill_blend(self, teacher: Blend) -> Blend:
        """Students are smoother than their teachers, so each weight is refitted to give the same mean confidence."""
        rows = self._select_calibration_rows(min(_CALIBRATION_ROWS, _CALIBRATION_VALUES // len(teacher.bias)))
        members, weights, teacher_logits, student_logits = [], [], teacher.bias, teacher.bias
        for member, weight in zip(teacher.members, teacher.weights, strict=True):
            members.append(self.distill(member))
            expected, actual = weight * member.scores(rows), members[-1].scores(rows)
            weights.append(weight if members[-1] is member else _match_confidence(actual, expected))
            teacher_logits, student_logits = teacher_logits + expected, student_logits + weights[-1] * actual
        factor = _match_confidence(student_logits, teacher_logits)
        return Blend(members, [factor * weight for weight in weights], factor * teacher.bias, teacher.doubt)

    def _select_calibration_rows(self, count: int) -> Rows:
        """Teachers are overconfident on labelled rows, so noisy copies stand in if there are few others."""
        if len(self.unlabeled) >= len(self.labeled) / 4:
            return self.rows.take(evenly(self.unlabeled, count))
        return self._add_noise(evenly(self.labeled, count), _NEW_ROW_NOISE)

    def _fit_on_graph_rows(self, neighbors: NeighborPredictor, targets: Tensor) -> KernelRidge:
        max_count = max(_MAX_INDUCING_POINTS, _INDUCING_POINTS_PER_CLASS * targets.shape[1])
        count = int(np.clip(len(self.index), _MIN_INDUCING_POINTS, max_count))
        groups, space, metric = self._aggregate_geometry(neighbors.space, neighbors.metric, self.index, targets, count)
        # Classes of embeddings have smooth borders, unless a learnt metric has stretched them.
        penalty = _EMBEDDING_PENALTY if space.unit_length and neighbors.metric is None else _NEIGHBOR_PENALTY
        return fit_kernel_ridge(space, metric, space(self.rows, self.index), targets, groups, count, penalty)

    def _distill_process(self, teacher: ProcessPredictor) -> Sum:
        """The linear trend is kept, and the rest is refitted with the same kernel on other inducing points."""
        trend, nonlinear = teacher.split_trend()
        index = torch.cat([evenly(part, _PROCESS_ROWS // 2) for part in (self.labeled, self.unlabeled)])
        # Rows from another source, far from all labels, would use up the inducing points.
        distances = teacher.space(self.rows, index).norm(dim=1)
        index = index[distances <= _PROCESS_RADIUS_FACTOR * distances[: len(self.labeled[: _PROCESS_ROWS // 2])].max()]
        targets, count = nonlinear.scores(self.rows, index), _PROCESS_INDUCING_POINTS
        stretch = torch.diag(teacher.stretch.float().expand(len(teacher.space.center)))
        groups, space, metric = self._aggregate_geometry(teacher.space, stretch, index, targets, count)
        # Noisy copies pin the student to the teacher between the rows, and a little beyond them.
        copies = self._add_noise(index.repeat(min(100, _PROCESS_ROWS // len(index))), _PROCESS_NOISE)
        points = torch.cat([space(self.rows, index), space(copies, torch.arange(len(copies)))])
        targets = torch.cat([targets, nonlinear.scores(copies)])
        student = fit_kernel_ridge(space, metric, points, targets, groups, count, _PROCESS_PENALTY, MATERN_LENGTH_SCALE)
        return Sum([trend, student], [1.0, 1.0])

    def _aggregate_geometry(
        self, space: Space, metric: Tensor | None, index: Tensor, targets: Tensor, max_groups: int
    ) -> tuple[RowGroups, Space, Tensor]:
        """Group rows with similar `targets`, and carry the teacher's `metric` over to a space of the group means."""
        metric = torch.eye(len(space.center)) if metric is None else metric
        if targets.shape[1] == 1:
            strata = torch.bucketize(targets[:, 0], targets.quantile(torch.tensor([0.25, 0.5, 0.75])))
        else:
            strata = targets.argmax(1)
        groups = RowGroups.fit(space(self.rows, index) @ metric, max_groups, strata)
        student_space = groups.refit_space(space, self.rows, index)
        if space.axes is not None and student_space.axes is not None:
            metric = student_space.axes.T @ space.axes @ metric
        # The symmetric matrix that gives the same distances drops the teacher's output basis.
        axes, singular_values, _ = torch.linalg.svd(metric, full_matrices=False)
        return groups, student_space, axes * singular_values @ axes.T

    def _distill_forest(self, teacher: ForestPredictor) -> ForestPredictor:
        """The student sees only noisy copies, so no threshold or leaf value is computed from a row itself."""
        label_count, is_regression = len(self.labeled), isinstance(teacher, NumberForest)
        max_copies = max(_FOREST_COPIES, min(4 * _FOREST_COPIES, _FOREST_MIN_POINTS // label_count))
        max_points = min(3 * self.max_rows, _FOREST_MAX_VALUES // self.rows.width)
        copies = int(np.clip(max_points // label_count, 2, max_copies))
        index = torch.cat([self.labeled.repeat(copies), evenly(self.unlabeled, _FOREST_UNLABELED_ROWS)])
        # The more labelled rows there are, the closer they lie, and the finer the teacher's borders are.
        noise_scale = np.clip(_FOREST_MAX_NOISE * (600 / label_count) ** (1 / 3), _FOREST_MIN_NOISE, _FOREST_MAX_NOISE)
        rows = self._add_noise(index, float(noise_scale))
        targets = teacher.in_batches(lambda batch: teacher.mean_leaf(rows, batch), rows, None, None)
        if not is_regression:  # sharpening offsets the blur of averaging over a leaf
            targets = torch.nn.functional.normalize(targets.square_(), p=1)
        min_leaf_size = max(MIN_GROUP_SIZE, len(index) // (5000 if is_regression else 50_000))
        return distill_forest(rows.values.numpy(), targets.numpy(), min_leaf_size)

    def _distill_surroundings(self, teacher: WithSurroundings) -> WithSurroundings:
        surroundings = replace(teacher.surroundings, neighbors=teacher.surroundings.neighbors.aggregate_points())
        labeled, unlabeled = torch.arange(len(self.index)).split([len(self.labeled), len(self.unlabeled)])
        inner = Distiller(surroundings(self.rows, self.index), labeled, unlabeled, self.max_rows)
        return WithSurroundings(inner.distill(teacher.inner), surroundings)

    def _add_noise(self, index: Tensor, scale: float) -> Rows:
        """Return the rows at `index`, flattened, with Gaussian noise. Sparse rows get dropout instead."""
        matrix, generator = self.rows.matrix(index), np.random.default_rng(0)
        if not isinstance(matrix, np.ndarray):
            matrix.data *= generator.random(matrix.nnz) > scale
            return wrap_matrix(matrix)
        noise = generator.standard_normal(matrix.shape, np.float32)
        # Unlabelled rows from another source can have a much larger scale than the region that the labels describe.
        noise *= scale * self.rows.matrix(evenly(self.labeled, 2000)).std(0)
        return wrap_matrix(np.add(matrix, noise, out=noise))


def _match_confidence(logits: Tensor, expected_logits: Tensor) -> float:
    """Return the factor on `logits` that gives them the mean top probability of `expected_logits`."""
    return sharpness_for(logits, min(1 - 1e-4, float(expected_logits.softmax(-1).amax(1).mean())))

"""What `auto` saves holds no training row, and the models that hold rows say so."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.datasets import load_digits, make_friedman1, make_moons

import semisup
from semisup.base.clock import Clock
from semisup.graphs.space import Space
from semisup.learners.aggregation import MIN_GROUP_SIZE, RowGroups
from semisup.learners.forest import ForestPredictor
from semisup.learners.retention import describe_retained_data, iter_parts

FORMAT_1 = Path(__file__).parent / "saved_models" / "format-1"
LABEL_COUNT = 40


def make_data(modality, row_count):
    """Two arcs. Row 0 is a labelled outlier, the last row an unlabelled one, and row 1 has ten copies."""
    rng = np.random.default_rng(0)
    arcs, classes = make_moons(row_count, noise=0.06, random_state=0)
    width = {"table": 4, "embeddings": 160, "pixels": 144}[modality]
    X = arcs @ rng.normal(size=(2, width)) + 0.05 * rng.normal(size=(row_count, width))
    X[[0, -1]] = 6 * rng.normal(size=(2, width))
    for array in (X, arcs, classes):
        array[-12:-2] = array[1]
    if modality == "pixels":
        X = (128 + 12 * X).clip(0, 255).astype(np.uint8).reshape(-1, 12, 12)
    return X, classes, np.sin(3 * arcs[:, 0]) + arcs[:, 1]


def fit_model(task, modality, row_count, method="auto"):
    X, classes, values = make_data(modality, row_count)
    options = {"random_state": 0} | ({"network": "raw"} if modality == "pixels" else {})
    is_labeled = np.arange(row_count) < LABEL_COUNT
    if task == "cluster":
        return semisup.Clusterer(method, n_clusters=3, **options).fit(X), X
    if task == "regress":
        return semisup.Regressor(method, **options).fit(X, np.where(is_labeled, values, np.nan)), X
    return semisup.Classifier(method, **options).fit(X, np.where(is_labeled, classes, -1)), X


def compute_row_views(estimator, X):
    """Return the training rows raw, scaled, and in each projection and metric that the model has."""
    model = estimator.model_
    rows = model.preparation.prepare(model.schema.read(X), model.placement, Clock())
    index = torch.arange(len(rows))
    views = [torch.tensor(X.reshape(len(X), -1)), rows[index].flatten(1)]
    for part in iter_parts(model.predictor):
        space = getattr(part, "space", None)
        if isinstance(space, Space) and len(space.center if space.axes is None else space.axes) == rows.width:
            views.append(points := space(rows, index))
            if getattr(part, "metric", None) is not None:
                views.append(points @ part.metric)
            if hasattr(part, "stretch"):
                views.append(points * part.stretch)
    return [view.double() for view in views if view.shape[1] > 1]


def find_stored_rows(directory, views):
    """Return the keys of the saved arrays in which a row or column is a training row, or points at an outlier."""
    keys = set()
    for key, array in safetensors.torch.load_file(directory / "model.safetensors").items():
        array = torch.atleast_2d(array.double())
        for vectors in (array, array.T):
            for view in (view for view in views if view.shape[1] == vectors.shape[1]):
                if torch.cdist(vectors, view).min() < 1e-5 * view.std(0).norm():
                    keys.add(key)
                outliers = torch.nn.functional.normalize(view[[0, -1]] - view.mean(0))
                has_input_width = view.shape[1] == views[0].shape[1] > 100  # few dimensions align by chance
                if has_input_width and (torch.nn.functional.normalize(vectors) @ outliers.T).abs().max() > 0.9:
                    keys.add(key)
    return keys


@pytest.mark.parametrize("task", ["classify", "regress", "cluster"])
@pytest.mark.parametrize(
    ("modality", "row_count"),
    [("table", 600), ("table", LABEL_COUNT), ("embeddings", 200), ("embeddings", LABEL_COUNT), ("pixels", 200)],
)
def test_auto_saves_no_training_row(task, modality, row_count, tmp_path):
    model, X = fit_model(task, modality, row_count)
    model.save(tmp_path)
    assert find_stored_rows(tmp_path, compute_row_views(model, X)) == set()
    loaded = semisup.load(tmp_path)
    assert describe_retained_data(loaded.model_.predictor) is None
    np.testing.assert_array_equal(loaded.predicted(X).values, model.predicted(X).values)


@pytest.mark.filterwarnings("ignore:This model contains training data")
@pytest.mark.parametrize(("task", "method"), [("classify", "label-propagation"), ("regress", "coreg")])
def test_methods_that_store_rows_are_found_and_declare_it(task, method, tmp_path):
    model, X = fit_model(task, "table", 200, method)
    model.save(tmp_path)
    assert find_stored_rows(tmp_path, compute_row_views(model, X))
    assert "training rows" in describe_retained_data(model.model_.predictor)


@pytest.mark.filterwarnings("ignore:This model contains training data")
@pytest.mark.parametrize("name", ["novelty-auto", "regress-auto", "cluster-auto", "tsvm-kernel", "graph-gcn"])
def test_format_1_models_declare_their_rows_also_after_another_save(name, tmp_path):
    semisup.load(FORMAT_1 / name).save(tmp_path)
    assert json.loads((tmp_path / "model.json").read_bytes())["format_version"] == 2
    assert "contains training data" in describe_retained_data(semisup.load(tmp_path).model_.predictor)


def test_no_leaf_holds_a_single_label():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    y = 3 * (X[:, 0] > 0) * (X[:, 1] > 0) + rng.normal(0, 0.1, 150)
    model = semisup.Regressor(random_state=0).fit(X, y).model_
    (forest,) = (part for part in iter_parts(model.predictor) if isinstance(part, ForestPredictor))
    distances = np.abs(forest.shares.numpy()[:, None] - model.numbers.standardized(y))
    assert (distances.min(1) < 1e-6).mean() < 0.01  # by chance


def test_groups_count_duplicates_once_and_exclude_outliers():
    points = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
    points[1:30], points[-1] = points[0] + 1e-7 * points[1:30], 50
    groups = RowGroups.fit(points, 100, strata=(torch.arange(200) % 2).index_fill(0, torch.tensor([40, 41]), 2))
    assert groups.group_indices.bincount().min() >= MIN_GROUP_SIZE
    assert (groups.member_indices < 30).sum() == 1
    assert 199 not in groups.member_indices
    assert len(groups.member_indices) > 160


def test_fewer_distinct_rows_than_a_group_are_still_learnt():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (30, 1))
    y = X[:, 0] ^ X[:, 1]
    for labels in (y, np.where(np.arange(120) < 40, y, -1)):
        assert semisup.Classifier(random_state=0).fit(X, labels).predict(X[:4]).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("row_count", [6, 15])
def test_clusters_smaller_than_a_group_are_predicted_in_wide_rows(row_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3, 200))[np.arange(30) % 3] + 0.2 * rng.normal(size=(30, 200))
    model = semisup.Clusterer(n_clusters=3, random_state=0).fit(X[:row_count])
    assert model.predict(X).tolist() == model.labels_[:3].tolist() * 10


@pytest.mark.parametrize("unlabeled_scale", [1, 1e4])
def test_a_distilled_process_stays_accurate_whatever_the_unlabelled_rows(unlabeled_scale):
    X, y = make_friedman1(800, noise=0.5, random_state=0)
    X[100:400] *= unlabeled_scale
    model = semisup.Regressor(random_state=0).fit(X[:400], np.where(np.arange(400) < 100, y[:400], np.nan))
    assert model.score(X[400:], y[400:]) > 0.96


def test_the_student_resolves_fine_structure_in_distant_clusters():
    X, true_labels = make_moons(2000, noise=0.05, random_state=0)
    X += 300 * np.random.default_rng(0).integers(2, size=(2000, 1))
    model = semisup.Classifier(random_state=0).fit(X[:1200], np.where(np.arange(1200) < 40, true_labels[:1200], -1))
    assert model.score(X[1200:], true_labels[1200:]) > 0.98


def test_the_student_is_as_accurate_as_its_teacher(monkeypatch):
    X, true_labels = load_digits(n_class=6, return_X_y=True)
    y = np.where(np.arange(700) < 30, true_labels[:700], -1)
    student = semisup.Classifier(random_state=0).fit(X[:700], y)
    monkeypatch.setattr("semisup.auto.distillation.Distiller.distill", lambda self, teacher: teacher)
    teacher = semisup.Classifier(random_state=0).fit(X[:700], y)
    assert describe_retained_data(teacher.model_.predictor) is not None
    assert student.score(X[700:], true_labels[700:]) > teacher.score(X[700:], true_labels[700:]) - 0.01
    assert (student.transduction_ == teacher.transduction_).mean() > 0.98

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from toys import toy

import semisup
from semisup import Classifier
from semisup.base.errors import SemisupWarning
from semisup.methods import FixMatch

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")


@parametrize_with_checks([Classifier(steps=60), Classifier(FixMatch(), steps=60)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_works_in_pipelines_and_grid_searches_and_scores_labelled_rows_only():
    truth = np.arange(200) % 2
    X = 20 * truth[:, None] + np.random.default_rng(0).normal(size=(200, 2))
    y = np.where(np.arange(200) % 10 < 2, truth, -1)
    pipeline = make_pipeline(StandardScaler(), Classifier(steps=50, random_state=0))
    assert cross_val_score(pipeline, X, y, cv=2).tolist() == [1.0, 1.0]
    for method in ("fixmatch", FixMatch()):
        search = GridSearchCV(Classifier(method, steps=50, random_state=0), {"method__threshold": [0.7, 0.8]}, cv=2)
        assert search.fit(X, y).best_score_ == 1.0
        assert search.best_estimator_.settings_["method_settings"]["threshold"] == 0.7


def test_importing_is_light_and_fitting_leaves_global_state_alone():
    script = "import sys, semisup, semisup.cli.main; assert not {'torch', 'numpy', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()[1]
    with torch.no_grad():
        Classifier("fixmatch", steps=5).fit(*toy("images")[:2])
    assert torch.equal(torch.get_rng_state(), torch_state)
    np.testing.assert_array_equal(np.random.get_state()[1], numpy_state)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"method": "fixmach"}, "no method 'fixmach'. Did you mean 'fixmatch'"),
        ({"method": 3}, "name or a method object"),
        ({"method": FixMatch(threshold="high")}, "threshold must be a number, not 'high'"),
        ({"method": FixMatch(weight=-1)}, "weight must be at least 0"),
        ({"method": FixMatch(optimizer="lion")}, "optimizer must be one of"),
        ({"method": FixMatch(augment="randaugment")}, "needs images"),
        ({"network": "small_cnn"}, "no network 'small_cnn'. Did you mean 'small-cnn'"),
        ({"network": "wrn-28-2"}, "reads images, but the data is tables"),
        ({"network": "wrn-27-2"}, "depth is 10, 16, 22, 28"),
        ({"finetune": True}, "needs a pretrained model"),
        ({"steps": 0}, "steps must be at least 1"),
        ({"steps": 1.5}, "steps must be a whole number"),
        ({"time_budget": -3}, "time_budget must be over 0"),
        ({"precision": "half"}, "precision must be one of"),
        ({"device": "tpu"}, "device must be"),
        ({"device": "cuda:99"}, "not available"),
        ({"random_state": "x"}, "random_state must be"),
        ({"class_prior": {0: 1, 5: 1}}, "class_prior names"),
        ({"class_prior": {0: 1, 1: 1, 2: 0}}, "over 0"),
    ],
)
def test_bad_settings_are_named_before_training(parameters, message, monkeypatch):
    monkeypatch.delattr("semisup.engine.loop.Loop.advance")
    with pytest.raises(ValueError, match=message):
        Classifier(**parameters).fit(*toy("tables")[:2])


def test_a_misspelt_setting_is_refused():
    with pytest.raises(ValueError, match=r"no fixmatch setting 'treshold'\. Did you mean 'threshold'"):
        Classifier("fixmatch").set_params(method__treshold=0.5)


def test_given_labels_stay_in_the_transduction():
    X, y, _ = toy("tables")
    y[[0, 1]] = y[[1, 0]]
    np.testing.assert_array_equal(Classifier(steps=2).fit(X, y).transduction_[:12], y[:12])


def test_a_far_row_gets_finite_probabilities():
    probabilities = Classifier(steps=20).fit(*toy("tables")[:2]).predict_proba(np.full((1, 6), 1e300))
    assert probabilities.sum() == pytest.approx(1)


def test_warns_when_all_unlabelled_rows_end_in_one_class():
    X, y, truth = toy("tables", rows=300)
    kept = (y >= 0) | (truth == 1)
    with pytest.warns(SemisupWarning, match="of the unlabelled rows ended in the class 1"):
        Classifier("mean-teacher", steps=100, random_state=0).fit(X[kept], y[kept])


def test_the_test_set_is_scored_and_chooses_nothing():
    (X, y, _), (X_test, _, truth) = toy("tables"), toy("tables", seed=1)
    honest, scrambled = (
        Classifier(steps=50, random_state=0).fit(X, y, test=(X_test, t)) for t in (truth, (truth + 1) % 3)
    )
    np.testing.assert_array_equal(honest.label_distributions_, scrambled.label_distributions_)
    assert honest.test_scores_ == honest.evaluate(X_test, truth)
    assert scrambled.test_scores_["accuracy"] < 0.1


def test_balanced_accuracy_weighs_classes_equally_and_new_classes_are_mistakes():
    X, _, truth = toy("tables")
    model = Classifier("supervised", steps=100, random_state=0).fit(X, truth)
    scores = model.evaluate(X[[0, 3, 6, 1, 2]], [0, 0, 0, 7, None])
    assert scores.items() >= {"n": 4, "accuracy": 0.75, "balanced_accuracy": 0.5}.items()


class TestSaving:
    @pytest.fixture
    def folder(self, tmp_path):
        Classifier("fixmatch", steps=5).fit(*toy("tables")[:2]).save(tmp_path)
        return tmp_path

    def test_two_files_and_no_pickle(self, folder, monkeypatch):
        assert sorted(path.name for path in folder.iterdir()) == ["model.json", "model.safetensors"]
        monkeypatch.delattr(pickle, "Unpickler")
        assert semisup.load(folder).training_["steps"] == 5

    def test_loads_without_its_method(self, folder, monkeypatch):
        monkeypatch.delitem(semisup.estimators.catalogue.METHODS, "fixmatch")
        assert semisup.load(folder).predict(np.zeros((2, 6))).shape == (2,)

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"format_version": 99}, "newer semisup"),
            ({"predictor": {"type": "os.system"}}, "damaged"),
            ({"format": 1}, "not a semisup"),
        ],
    )
    def test_other_descriptions_are_refused(self, folder, change, message):
        path = folder / "model.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | change))
        with pytest.raises(ValueError, match=message):
            semisup.load(folder)

    def test_truncated_weights_are_refused(self, folder):
        path = folder / "model.safetensors"
        path.write_bytes(path.read_bytes()[:-8])
        with pytest.raises(ValueError, match="damaged"):
            semisup.load(folder)

    def test_a_failed_save_keeps_the_earlier_model(self, folder, monkeypatch):
        before = {path: path.read_bytes() for path in folder.iterdir()}
        model = Classifier(steps=5).fit(*toy("tables")[:2])
        monkeypatch.setattr("pathlib.Path.write_text", lambda *args, **kwargs: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            model.save(folder)
        assert {path: path.read_bytes() for path in folder.iterdir()} == before

    def test_another_librarys_model_is_not_overwritten(self, folder):
        model = semisup.load(folder)
        (folder / "model.json").unlink()
        with pytest.raises(ValueError, match="not semisup's"):
            model.save(folder)

    @pytest.mark.parametrize(
        "labels", [["a", "é", "NA"], [0.5, 1.5, 2.0], [1, "b", 3], pd.date_range("2024", periods=3).to_numpy()]
    )
    def test_labels_keep_their_type(self, labels, tmp_path):
        X, _, truth = toy("tables")
        y = labels[truth] if isinstance(labels, np.ndarray) else [labels[i] for i in truth]
        model = Classifier("supervised", steps=50, random_state=0).fit(X, y)
        model.save(tmp_path)
        loaded = semisup.load(tmp_path)
        assert (
            loaded.predict(X[:3]).tolist()
            == model.predict(X[:3]).tolist()
            == np.array(labels, dtype=loaded.classes_.dtype).tolist()
        )
        assert loaded.classes_.dtype == model.classes_.dtype

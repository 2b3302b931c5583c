import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from toys import close, toy

import semisup
from semisup import Classifier, methods
from semisup.base.errors import SemisupWarning
from semisup.comparison.trials import draw_labels, plan_trials
from semisup.testing import check_method

OWN_FILE = """
from dataclasses import dataclass

import torch.nn.functional as F

from semisup.engine.stage import NetworkStage, Update
from semisup.methods.method import NeuralMethod


@dataclass(kw_only=True)
class Mine(NeuralMethod):
    weight: float = 0.1

    def run(self, run):
        return run.fit("mine", MyStage(run, self, unlabeled_ratio=2))


class MyStage(NetworkStage):
    def step(self, batch, progress):
        labeled, unlabeled = self.together(batch.labeled, batch.unlabeled)
        doubt = F.cross_entropy(unlabeled, unlabeled.softmax(-1))
        yield Update(F.cross_entropy(labeled, batch.targets) + self.recipe.weight * doubt)


class Broken(Mine):
    def run(self, run):
        return 1 / 0
"""


def own(name, before="", after=""):
    contents = {"__name__": __name__}
    exec(OWN_FILE.replace(before, after), contents)
    return contents[name]


def noisy(rows=90, seed=0):
    X, _, truth = toy("tables", rows, seed=seed)
    return X + 2 * np.random.default_rng(seed).normal(size=X.shape), truth


@pytest.fixture
def fits(monkeypatch):
    """The parameters and labels of each fit, but for the warm-up."""
    seen, fit = [], Classifier.fit

    def recording_fit(self, X, y, *more, **held_out):
        if self.steps != 1:
            seen.append((self, y))
        return fit(self, X, y, *more, **held_out)

    monkeypatch.setattr(Classifier, "fit", recording_fit)
    return seen


def test_draws_are_even_as_far_as_the_classes_allow():
    codes = np.repeat([0, 1, 2], [50, 2, 50])
    assert np.bincount(codes[draw_labels(codes, 11, 0)]).tolist() == [5, 2, 4]
    assert not np.array_equal(draw_labels(codes, 11, 0), draw_labels(codes, 11, 1))


def test_partly_labelled_data_is_cross_validated_and_a_lone_label_stays_in():
    codes = np.array([0] * 6 + [1] * 6 + [2] + [-1] * 20)
    trials = plan_trials(codes, None, [0], 3, has_test=False, whole=False)
    assert sorted(np.concatenate([trial.scored for trial in trials])) == list(range(12))
    assert all(sorted([*trial.labeled, *trial.scored]) == list(range(13)) for trial in trials)
    assert [len(trial.labeled) for trial in plan_trials(codes, [3, 6], [0], 2, False, False)] == [3, 3, 6, 6]
    (whole,) = plan_trials(codes, None, [0], 3, has_test=True, whole=False)
    assert (len(whole.labeled), whole.scored) == (13, None)


def test_every_method_gets_the_same_labels_and_is_scored_on_the_hidden_ones(fits):
    X, truth = noisy()
    result = semisup.compare(X, truth, ["fixmatch", methods.EntMin()], n_labels=[6, 12], seeds=2, steps=5)
    assert result.table["method"].tolist() == ["supervised", "fixmatch", "entmin"] * 2
    assert [model.steps for model, _ in fits] == [5] * 12
    for (model, y), run in zip(fits, result.runs.itertuples(), strict=True):
        drawn = result.draws.query("n_labels == @run.n_labels and seed == @run.seed")
        assert np.flatnonzero(pd.notna(y)).tolist() == drawn["row"].tolist()
        assert run.accuracy == (model.transduction_ == truth)[pd.isna(y)].mean()
    accuracy = result.runs["accuracy"].to_numpy().reshape(2, 2, 3)
    paired = accuracy - accuracy[:, :, :1]
    expected = [accuracy.mean(1), accuracy.std(1, ddof=1), paired.mean(1), paired.std(1, ddof=1)]
    close(
        result.table[["mean", "std", "difference", "difference_std"]].to_numpy().T.copy(), np.reshape(expected, (4, 6))
    )


def test_test_labels_choose_nothing(fits):
    (X, truth), (X_test, y_test) = noisy(), noisy(seed=1)
    results = [
        semisup.compare(X, truth, "uda", seeds=1, steps=20, test=(X_test, y)) for y in (y_test, (y_test + 1) % 3)
    ]
    np.testing.assert_array_equal(fits[1][0].label_distributions_, fits[3][0].label_distributions_)
    assert results[0].table["mean"][1] == fits[1][0].score(X_test, y_test) > results[1].table["mean"][1]


def test_labels_of_minus_one_stay_a_class():
    X, _, truth = toy("tables")
    result = semisup.compare(X, np.where(truth, 1, -1), "self-training", seeds=1, steps=50)
    assert set(result.draws["label"]) == {-1, 1}
    assert result.table["mean"].min() > 0.7


def test_it_goes_on_after_an_interruption_and_reuses_only_equal_runs(tmp_path, fits, monkeypatch):
    def compared(y=None, method="uda", **options):
        fits.clear()
        return semisup.compare(X, truth if y is None else y, [method], **{"seeds": 2, "steps": 4} | options)

    (X, truth), fit = noisy(), Classifier.fit
    unbroken = compared()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt = (_ for _ in ()).throw
        patch.setattr(
            Classifier, "fit", lambda *a, **k: interrupt(KeyboardInterrupt) if len(fits) == 3 else fit(*a, **k)
        )
        compared(output=tmp_path)
    assert compared(output=tmp_path).table["mean"].equals(unbroken.table["mean"])
    assert len(fits) == 1
    for change, count in (
        ({"method": methods.UDA(weight=1)}, 2),
        ({"steps": 3}, 4),
        ({"y": truth[::-1]}, 4),
        ({"resume": False}, 4),
    ):
        compared(output=tmp_path, **change)
        assert len(fits) == count, change


def test_methods_that_differ_only_in_code_or_attributes_stay_apart(tmp_path, fits):
    def scaled(factor):
        return methods.UDA(augment=lambda rows: factor * rows)

    plain, marked = methods.UDA(), methods.UDA()
    marked.own_attribute = 1
    result = semisup.compare(*noisy(), [scaled(1), scaled(2), plain, marked, "uda"], seeds=1, steps=2, output=tmp_path)
    assert len(fits) == len(result.table) == 5


def test_a_failing_method_ends_nothing():
    with pytest.warns(SemisupWarning, match="failed"):
        result = semisup.compare(*noisy(), [own("Broken"), "enaet", "uda"], seeds=1, steps=3)
    assert result.table["runs"].tolist() == [1, 0, 0, 1]
    assert result.records()[1]["error"].startswith("ZeroDivisionError")
    assert "failed" in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_labels": 2}, "3 to 89"),
        ({"n_labels": 90}, "3 to 89"),
        ({"seeds": 0}, "seeds must"),
        ({"time": 5}, "no option 'time'"),
        ({"steps": {"uda": 5}}, "no number for 'supervised'"),
        ({"network": "small-cnn"}, "reads images"),
    ],
)
def test_bad_options_are_refused_before_any_run(options, message, fits):
    with pytest.raises(ValueError, match=message):
        semisup.compare(*noisy(), ["uda"], **options)
    assert not fits


def test_the_command_takes_own_methods_and_writes_its_files(semisup, fits):
    X, truth = noisy()
    pd.DataFrame(X).add_prefix("x").assign(label=np.array(["=1+1", "<b>", "c"])[truth]).to_csv("data.csv", index=False)
    Path("mine.py").write_text(OWN_FILE)
    command = [
        "compare",
        "data.csv",
        "--methods",
        "pi-model,mine.py:Mine",
        "--n-labels",
        "6,12",
        "--seeds",
        1,
        "--steps",
        3,
    ]
    command += ["--set", "pi-model.weight=5", "--set", "Mine.weight=0.5", "--set", "augment=none", "-o", "out"]
    printed = json.loads(semisup(*command, "--json"))
    assert [(row["method"], row["n_labels"]) for row in printed[:3]] == [
        ("supervised", 6),
        ("pi-model", 6),
        ("Mine", 6),
    ]
    assert all(0 <= row["mean"] <= 1 and row["std"] is None and row["seconds"] >= 0 for row in printed)
    assert [(model.method.augment, getattr(model.method, "weight", 0)) for model, _ in fits[:3]] == [
        ("none", 0),
        ("none", 5),
        ("none", 0.5),
    ]
    assert json.loads(Path("out/results.json").read_text()) == printed
    assert len(pd.read_csv("out/results.csv")) == len(pd.read_csv("out/runs.csv")) == 6
    assert set(pd.read_csv("out/draws.csv")["label"]) == {"'=1+1", "<b>", "c"}
    assert len(ElementTree.parse("out/plot.svg").findall("{*}polyline")) == 3

    fits.clear()
    Path("mine.py").write_text(OWN_FILE + "\n")
    assert "Gain over supervised" in semisup(*command)
    assert [model.method.name for model, _ in fits] == ["Mine"] * 2, "only the edited method runs again"
    semisup("fit", "data.csv", "--method", "mine.py:Mine", "--steps", 2, "-o", "model")
    assert json.loads(semisup("evaluate", "model", "data.csv", "--json"))["n"] == 90


def test_the_command_names_its_mistakes(semisup):
    np.savez("data.npz", **dict(zip("Xy", noisy(), strict=True)))
    Path("mine.py").write_text(OWN_FILE)
    Path("bad.py").write_text("\nimport nothing_of_the_kind")
    Path("taken").mkdir()
    Path("taken/results.csv").write_text("my own results")
    for options, message in (
        (["mine.py:Mien"], "Did you mean 'Mine'"),
        (["mine.py:F"], "is no method"),
        (["mine.py"], "mine.py:MyMethod"),
        (["bad.py:Mine"], "at line 2: ModuleNotFoundError"),
        (["absent.py:Mine"], "No such file"),
        (["uda", "--set", "vat.radius=1"], "no method in --methods called 'vat'"),
        (["uda", "--set", "radius=1"], "no setting 'radius'"),
        (["uda", "-o", "taken"], "not from an earlier comparison"),
    ):
        assert message in semisup("compare", "data.npz", "--methods", *options, status=2)


def test_check_method_passes_a_sound_method():
    check_method(own("Mine"), inputs=["tables"])


@pytest.mark.parametrize(
    ("before", "after", "failure"),
    [
        ("weight * doubt", "weight * 0", "unlabeled_rows_change_the_model"),
        (
            "        doubt =",
            "        self.seen = getattr(self, 'seen', 0) + 1\n        doubt = self.seen / 200 *",
            "killed_and_resumed",
        ),
        ("weight * doubt", "weight * doubt * __import__('random').random()", "same_seed"),
    ],
)
def test_check_method_names_the_fault(before, after, failure):
    with pytest.raises(AssertionError, match=failure):
        check_method(own("Mine", before, after), inputs=["tables"])

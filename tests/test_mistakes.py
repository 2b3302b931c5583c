"""What users get wrong, and sizes that are refused."""

import contextlib
import errno
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from toys import toy

from semisup import Classifier, Regressor
from semisup.data.folds import deal_folds

NOISE = np.random.default_rng(0).normal(size=(120, 3))


def estimate(model):
    return model.training_["findings"]["estimate"]


@pytest.mark.parametrize("name", ["Customer ID", "orderId", "sample"])
def test_an_id_in_a_file_that_is_sorted_by_class_is_not_learnt_from(name):
    frame = pd.DataFrame(NOISE).add_prefix("x").assign(**{name: np.arange(120) + 1000})
    with pytest.warns(UserWarning, match="looks like an id"):
        model = Classifier(random_state=0).fit(frame, np.arange(120) // 60)
    assert estimate(model)["accuracy"] < 0.7
    np.testing.assert_array_equal(model.predict_proba(frame), model.predict_proba(frame.assign(**{name: 0})))


def test_columns_that_only_sound_like_ids_are_learnt_from(recwarn):
    frame = pd.DataFrame(
        {"paid": np.sort(np.random.default_rng(0).choice(10_000, 120, replace=False)), "shop_id": np.arange(120) % 7}
    )
    assert estimate(Classifier(random_state=0).fit(frame, np.arange(120) // 60))["accuracy"] > 0.9
    assert not recwarn


def test_a_copy_of_the_labels_is_left_out_if_other_rows_lack_it_and_else_pointed_out():
    truth, known = np.arange(120) % 2, np.arange(120) < 60
    frame, names = pd.DataFrame(NOISE).add_prefix("x"), np.array(["no", "yes"])[truth]
    with pytest.warns(UserWarning, match="'said' is a copy of the labels"):
        model = Classifier(random_state=0).fit(
            frame.assign(said=np.where(known, names, "")), np.where(known, truth, -1)
        )
    assert estimate(model)["accuracy"] < 0.7
    with pytest.warns(UserWarning, match="'cents' gives every label away"):
        Regressor("coreg").fit(frame.assign(cents=100 * NOISE[:, 0] ** 2), NOISE[:, 0] ** 2)


def test_duplicates_and_groups_do_not_flatter_the_estimate(semisup):
    X, y = NOISE[:40].repeat(4, 0), (np.arange(40) % 2).repeat(4)
    assert estimate(Classifier(random_state=0).fit(X, y))["accuracy"] < 0.7
    assert estimate(Regressor(random_state=0).fit(X, y))["r2"] < 0.3
    near = pd.DataFrame(X + 1e-3 * np.arange(160)[:, None] % 0.004).add_prefix("x")
    near.assign(label=y, patient=[f"p{row // 4}" for row in range(160)]).to_csv("data.csv", index=False)
    fit = "fit", "data.csv", "-o", "out", "--seed", 0, "--json"
    assert json.loads(semisup(*fit, "--drop", "patient"))["estimate"]["accuracy"] > 0.9
    assert json.loads(semisup(*fit, "--group", "patient"))["estimate"]["accuracy"] < 0.7


def test_folds_keep_groups_whole_and_leave_every_class_a_label():
    targets, groups = torch.tensor([0, 0, 0, 0, 1, 1, 2, 2]), torch.tensor([5, 5, 6, 7, 7, 8, 9, 9])
    folds = deal_folds(targets, 2, 0, 100, groups)
    assert folds
    for held in folds:
        assert torch.isin(groups, groups[held]).nonzero()[:, 0].tolist() == held.tolist()
        assert (targets[held].bincount(minlength=3) < targets.bincount()).all()


def test_slips_in_labels_are_pointed_out():
    with pytest.warns(UserWarning, match="Only one row has the label 'dgo'"):
        Classifier("poisson").fit(NOISE[:11], ["cat"] * 5 + ["dog"] * 5 + ["dgo"])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.zeros((10_001, 1)), [f"n{row}" for row in range(10_001)], "10,001 classes"),
        (np.zeros((2, 100_001)), [0, 1], "100,001 columns"),
        (["a", "b" * 1_000_001], [0, 1], "Row 1 has a text of 1,000,001"),
        (pd.DataFrame({"x": [1, 2], "t": ["b" * 1_000_001, None]}), [0, 1], "Row 0 has a text"),
    ],
    ids=["classes", "columns", "text", "cell"],
)
def test_sizes_over_the_limits_are_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        Classifier().fit(X, y)


def test_a_full_disk_is_named_and_loses_no_earlier_result(semisup, monkeypatch):
    np.savez("data.npz", X=toy("tables")[0], y=toy("tables")[1])
    semisup("fit", "data.npz", "-o", "out", "--method", "poisson")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}

    def full(path, content):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    monkeypatch.setattr(Path, "write_bytes", full)
    for method in ("poisson", "supervised"):
        assert "No space left" in semisup("fit", "data.npz", "-o", "out", "--method", method, "--steps", 2, status=2)
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_evaluate_gives_each_classs_precision_and_recall(semisup):
    Classifier("poisson").fit([[0], [10], [0.1], [9.9]], ["a", "b", None, None]).save("model")
    np.savez("test.npz", X=[[0], [0], [0], [10], [10]], y=["a", "a", "b", "b", "z"])
    scores = json.loads(semisup("evaluate", "model", "test.npz", "--json"))
    assert scores["confusion"] == [[2, 0], [1, 1], [0, 1]]
    assert scores["classes"][0] == {"class": "a", "n": 2, "precision": 2 / 3, "recall": 1}
    assert "(unknown)" in semisup("evaluate", "model", "test.npz")


def test_fully_labelled_noise_is_neither_estimated_nor_predicted_with_confidence():
    model = Classifier(random_state=0).fit(NOISE[:100], np.arange(100) % 2)
    assert estimate(model)["interval"][0] < 0.55
    assert model.predict_proba(NOISE[100:]).max(1).mean() < 0.65


def test_whole_measurements_taken_for_classes_are_pointed_out():
    with pytest.warns(UserWarning, match="use Regressor"):
        Classifier("poisson").fit(NOISE[:30], np.arange(30) * 1000)


def test_word_counts_with_names_on_a_graph_pass_the_checks():
    counts = pd.DataFrame(np.eye(120, dtype=int)).add_prefix("word")
    model = Classifier("poisson").fit(counts, [0, 1, *[None] * 118], edges=[(0, 2), (1, 3)])
    assert model.transduction_[2:4].tolist() == [0, 1]


@pytest.mark.parametrize(("last", "rows"), [("Total,6,60", 3), ("Total,4,40", 4)])
def test_a_row_of_totals_is_no_example(semisup, last, rows):
    Path("data.csv").write_text(f"brand,x,label\nBP,1,10\nBP,2,20\nEsso,3,30\n{last}\n")
    assert json.loads(semisup("fit", "data.csv", "-o", "out", "--task", "regress", "--json"))["n_labeled"] == rows


def test_an_image_with_too_many_pixels_is_refused(tmp_path):
    Image.new("1", (8, 8)).save(tmp_path / "small.png")
    (tmp_path / "huge.pbm").write_bytes(b"P4 14000 14000\n")  # the header is enough to refuse it
    with pytest.raises(ValueError, match=r"huge\.pbm.*196000000 pixels"):
        Classifier("supervised").fit([tmp_path / "small.png", tmp_path / "huge.pbm"], [0, 1])


@pytest.mark.parametrize(("gap", "warned"), [("NA", True), ("", False)])
def test_a_class_that_may_mark_unlabelled_rows_is_pointed_out(semisup, gap, warned):
    Path("data.csv").write_text(f"x,label\n1,a\n2,NA\n8,{gap}\n9,b\n")
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        semisup("fit", "data.csv", "-o", "out", "--method", "poisson")
    assert ("--unlabeled-value 'NA'" in printed.getvalue()) == warned


def test_at_prediction_a_new_category_is_accepted_and_a_missing_column_named(semisup):
    Path("data.csv").write_text("x,city,label\n0,Rome,a\n1,Oslo,a\n9,Rome,b\n10,Oslo,b\n")
    semisup("fit", "data.csv", "-o", "out", "--method", "supervised", "--steps", 100, "--seed", 0)
    Path("new.csv").write_text("City,x\nLima,0\nLima,10\n")
    assert pd.read_csv(io.StringIO(semisup("predict", "out", "new.csv")))["prediction"].tolist() == ["a", "b"]
    Path("new.csv").write_text("x,town\n0,Rome\n")
    assert "no column 'city'" in semisup("predict", "out", "new.csv", status=2)


def test_a_labels_file_is_read_in_the_given_encoding_and_an_unknown_kind_is_named(semisup):
    Path("data.csv").write_text("x,label\n1,a\n2,\n8,\n9,b\n")
    Path("more.csv").write_text("row,label\n2,żółć\n", encoding="cp1250")
    fit = "fit", "data.csv", "-o", "out", "--method", "poisson", "--labels"
    semisup(*fit, "more.csv", "--encoding", "cp1250")
    assert pd.read_csv("out/predictions.csv")["prediction"][2] == "żółć"
    assert "unknown kind" in semisup(*fit, Path("more.csv").rename("more.docx"), status=2)

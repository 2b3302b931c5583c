import json

import numpy as np
import pandas as pd
from cli.helpers import read, write_table
from PIL import Image
from toys import toy

from semisup import Classifier

FIT = ["fit", "a.csv", "-o", "out", "--label", "kind", "--id", "key", "--drop", "leak", "--json"]


def fill(truth_of, count, target="out/label_next.csv"):
    table = read("out/label_next.csv")
    assert (table["label"][:count] == "").all()
    table.loc[: count - 1, "label"] = [truth_of(name) for name in table.iloc[:count, 0]]
    table.to_csv(target, index=False)


def test_filling_in_the_file_and_running_the_same_command_loses_no_label(semisup):
    truth = write_table("a.csv")
    semisup(*FIT)
    assert list(read("out/label_next.csv"))[:6] == ["key", "label", "prediction", "confidence", "novelty", "x0"]
    for labeled in (17, 22):
        fill(lambda key: truth[int(key)], 5)
        assert "would be lost" in semisup(*FIT, status=2)
        assert json.loads(semisup(*FIT, "--labels", "out/label_next.csv"))["n_labeled"] == labeled
    assert (read("out/label_next.csv")["label"] != "").sum() == 10


def test_labels_filled_in_during_a_fit_are_kept(semisup, monkeypatch):
    write_table("a.csv")
    semisup(*FIT)
    fit = Classifier.fit
    monkeypatch.setattr(Classifier, "fit", lambda *args, **kwargs: (fill(lambda key: "a", 2), fit(*args, **kwargs))[1])
    semisup(*FIT)
    assert read("out/label_next.csv")["label"].tolist()[-3:] == ["", "a", "a"]


def test_labels_for_an_image_folder_may_name_a_new_class(semisup, tmp_path):
    X, y, _ = toy("images", rows=40)
    for row, image in enumerate(X):
        folder = tmp_path / "photos" / (str(y[row]) if y[row] >= 0 else "unlabeled")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{row}.png")
    semisup("fit", "photos", "-o", "out")
    fill(lambda path: "new", 3, "mine.csv")
    summary = json.loads(semisup("fit", tmp_path / "photos", "-o", "out", "--labels", "mine.csv", "--json"))
    assert summary["n_labeled"] == 15
    assert (read("out/predictions.csv")["prediction"] == "new").sum() >= 3
    assert (read("out/label_next.csv")["label"] == "").all()


def test_arrays_take_labels_by_row_and_bad_rows_are_named(semisup):
    X, y, truth = toy("tables")
    np.savez("a.npz", X=X, y=y)
    command = ["fit", "a.npz", "-o", "out", "--labels", "more.csv", "--json"]
    pd.DataFrame({"row": [50, 51], "label": [truth[50], None]}).to_csv("more.csv", index=False)
    assert json.loads(semisup(*command))["n_labeled"] == 13
    for rows, message in (([90, 1], "No row of the data has the row '90'"), ([50, 50], "two labels")):
        pd.DataFrame({"row": rows, "label": [0, 1]}).to_csv("more.csv", index=False)
        assert message in semisup(*command, status=2)


def test_a_file_with_no_label_column_takes_all_its_labels_from_another(semisup):
    write_table("a.csv")
    table = read("a.csv")
    table.drop(columns="kind").to_csv("a.csv", index=False)
    table[["key", "kind"]].rename(columns={"kind": "label"}).to_csv("labels.csv", index=False)
    assert json.loads(semisup(*FIT, "--labels", "labels.csv"))["n_labeled"] == 12


def test_names_and_classes_that_were_escaped_for_spreadsheets_come_back_whole(semisup):
    write_table("a.csv", classes=("=a", "+b", "@c"))
    read("a.csv").assign(key=lambda frame: "=" + frame["key"]).to_csv("a.csv", index=False)
    semisup(*FIT)
    table = read("out/label_next.csv")
    assert table["key"].str.startswith("'=").all()
    table.assign(label=table["prediction"]).to_csv("more.csv", index=False)
    assert json.loads(semisup(*FIT, "--labels", "more.csv"))["n_labeled"] == 32
    assert read("out/predictions.csv")["prediction"].nunique() == 3


def test_only_suggested_rows_are_passed_as_suggested_over_all_rounds(semisup, monkeypatch):
    truth = write_table("a.csv")
    calls, fit = [], Classifier.fit
    monkeypatch.setattr(Classifier, "fit", lambda *args, **kwargs: (calls.append(kwargs), fit(*args, **kwargs))[1])
    semisup(*FIT, "--method", "poisson")
    pd.DataFrame({"key": ["088"], "label": [truth[88]]}).to_csv("mine.csv", index=False)
    expected = []
    for added in ([{"key": "089", "label": truth[89]}], []):
        table = read("out/label_next.csv").query("label != '' or key not in ('088', '089')").reset_index(drop=True)
        expected += table["key"][:3].astype(int).tolist()
        table.loc[:2, "label"] = truth[expected[-3:]]
        pd.concat([table, pd.DataFrame(added)]).to_csv("out/label_next.csv", index=False)
        semisup(*FIT, "--method", "poisson", "--labels", "out/label_next.csv", "--labels", "mine.csv")
        assert calls[-1]["suggested_indices"] == sorted(expected)


def test_compare_trains_on_suggested_rows_and_scores_only_the_others(semisup):
    truth = write_table("a.csv")
    semisup(*FIT, "--method", "poisson")
    fill(lambda key: truth[int(key)], 5)
    options = ["--methods", "poisson", "--steps", "2", "--folds", "2", "--labels", "out/label_next.csv"]
    semisup("compare", *FIT[1:], "-o", "comparison", *options)
    assert pd.read_csv("comparison/runs.csv")["n"].tolist() == [6] * 4
    assert pd.read_csv("comparison/draws.csv").groupby("fold").size().tolist() == [11, 11]

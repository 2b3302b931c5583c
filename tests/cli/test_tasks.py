"""Regression, clustering and knowledge about classes, from files."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import read, write_table
from PIL import Image
from toys import toy

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")


def write_prices(name, labels=30, form="{:.2f}".format, seed=0, **style):
    X = np.random.default_rng(seed).uniform(0, 1, (90, 2))
    truth = 1000 + 2000 * X[:, 0]
    cells = [form(price) if row < labels else "" for row, price in enumerate(truth)]
    pd.DataFrame(X, columns=["a", "b"]).assign(label=cells).to_csv(name, index=False, **style)
    return truth


def test_regression_from_fit_to_labelling_more(semisup):
    truth = write_prices("data.csv")
    write_prices("all.csv", 90, seed=1)
    summary = json.loads(semisup("fit", "data.csv", "-o", "m", "--task", "regress", "--test", "all.csv", "--json"))
    assert summary["test"]["r2"] > 0.99
    assert json.loads(semisup("evaluate", "m", "all.csv", "--json")) == pytest.approx(summary["test"])
    for table in (pd.read_csv("m/predictions.csv"), pd.read_csv(io.StringIO(semisup("predict", "m", "data.csv")))):
        assert list(table) == ["row", "prediction", "lower", "upper"]
        assert ((table["lower"] <= table["prediction"]) & (table["prediction"] <= table["upper"])).all()
        np.testing.assert_allclose(table["prediction"], truth, rtol=0.05)
    assert "Predictions against labels" in Path("m/report.html").read_text(encoding="utf-8")
    assert "no probabilities" in semisup("predict", "m", "data.csv", "--proba", status=2)

    more = read("m/label_next.csv")
    more.assign(label=[f"{truth[int(row)]:,.3f}" for row in more["row"]]).to_csv("m/label_next.csv", index=False)
    again = semisup(
        "fit", "data.csv", "-o", "m", "--task", "regress", "--labels", "m/label_next.csv", "--method", "coreg"
    )
    assert "50 labelled" in again
    assert "R² is" in again


@pytest.mark.parametrize(
    ("form", "style"),
    [
        ("{:.2f}".format, {}),
        ("{:.4e}".format, {}),
        ("${:,.2f}".format, {}),
        (lambda price: f"{price:.2f}".replace(".", ","), {"sep": ";", "decimal": ","}),
    ],
)
@pytest.mark.parametrize("labels", [12, 40])
def test_measurements_are_read_as_numbers_and_never_as_classes(semisup, form, style, labels):
    truth = write_prices("data.csv", labels, form, **style)
    assert "--task regress" in semisup("fit", "data.csv", "-o", "m", status=2)
    semisup("fit", "data.csv", "-o", "m", "--task", "regress", "--method", "coreg")
    np.testing.assert_allclose(pd.read_csv("m/predictions.csv")["prediction"][:labels], truth[:labels], rtol=1e-4)


def test_round_thousands_and_minus_one_are_numbers(semisup):
    Path("data.csv").write_text('x,label\n1,"1,000"\n2,-1\n3,"2,000.5"\n4,NA\n')
    semisup("fit", "data.csv", "-o", "m", "--task", "regress")
    assert pd.read_csv("m/predictions.csv")["prediction"][:3].tolist() == [1000, -1, 2000.5]
    np.savez("data.npz", X=np.eye(4), y=[-1, 0, 1, np.nan])
    assert json.loads(semisup("fit", "data.npz", "-o", "m", "--task", "regress", "--json"))["n_labeled"] == 3


def test_codes_that_repeat_can_be_classes(semisup):
    pd.DataFrame({"x": np.arange(75) % 25, "label": np.arange(75) % 25 + 400.5}).to_csv("data.csv", index=False)
    assert "--task classify" in semisup("fit", "data.csv", "-o", "m", status=2)
    semisup("fit", "data.csv", "-o", "m", "--task", "classify", "--method", "poisson")
    assert read("m/predictions.csv")["prediction"][0] == "400.5"


def test_clusters_from_seeds_and_pairs_of_ids(semisup):
    write_table("data.csv", classes=("a", "NA", ""))
    Path("must.csv").write_text("050,051\n")
    Path("cannot.csv").write_text("first,second\n020,023\n")
    fit = "fit", "data.csv", "-o", "m", "--task", "cluster", "--id", "key", "--drop", "leak", "--label", "kind"
    assert "keep 2 of the 2 pairs" in semisup(
        *fit, "--clusters", 3, "--must-link", "must.csv", "--cannot-link", "cannot.csv"
    )
    found = read("m/predictions.csv")["prediction"]
    assert found[:3].tolist() == ["a", "NA", "cluster 1"]
    assert found[50] == found[51]
    assert found[20] != found[23]
    write_table("new.csv", seed=1, labeled=True, classes=("x", "y", "z"))
    assert json.loads(semisup("evaluate", "m", "new.csv", "--json"))["adjusted_rand"] > 0.9
    assert "probability_cluster 1" in semisup("predict", "m", "new.csv", "--proba")
    assert "('050', '051') is a cannot" in semisup(
        *fit, "--must-link", "must.csv", "--cannot-link", "must.csv", status=2
    )


def test_clusters_need_no_label_and_images_are_named_by_path(semisup):
    Path("photos").mkdir()
    for number, image in enumerate(toy("images", rows=12)[0]):
        Image.fromarray(image).save(f"photos/{number:02}.png")
    Path("must.csv").write_text("a,b\nphotos/00.png,01.png\n")
    assert "--clusters" in semisup("fit", "photos", "-o", "m", "--task", "cluster", status=2)
    assert "needs --task cluster" in semisup("fit", "photos", "-o", "m", "--must-link", "must.csv", status=2)
    semisup("fit", "photos", "-o", "m", "--task", "cluster", "--clusters", 3, "--must-link", "must.csv")
    found = read("m/predictions.csv")["prediction"]
    assert found[0] == found[1] != found[2]


def test_a_column_lists_the_classes_that_a_row_may_have(semisup):
    write_table("data.csv")
    read("data.csv").assign(maybe=[""] * 89 + ["a | NA"]).to_csv("data.csv", index=False)
    semisup(
        "fit",
        "data.csv",
        "-o",
        "m",
        "--label",
        "kind",
        "--allowed",
        "maybe",
        "--method",
        "semantic-loss",
        "--steps",
        30,
    )
    assert read("m/predictions.csv")["prediction"][89] != "c"
    assert "maybe" not in json.loads(Path("m/model.json").read_bytes())["schema"]["columns"]


def test_compare_scores_numbers_and_clusters(semisup):
    write_prices("prices.csv", 90)
    options = "--seeds", 2, "--json", "--steps", 60
    rows = json.loads(semisup("compare", "prices.csv", "--task", "regress", "--methods", "coreg,rankup", *options))
    assert [(row["method"], row["n_labels"]) for row in rows] == [("supervised", 45), ("coreg", 45), ("rankup", 45)]
    assert all(row["mean"] > 0.8 and row["mae"] > 1 for row in rows)

    X, _, truth = toy("tables")
    np.savez("data.npz", X=X, y=truth)
    Path("must.csv").write_text("source,target,note\n0,3,x\n")
    clustering = "--task", "cluster", "--methods", "auto,pck-means", "--n-labels", "0,6", "--must-link", "must.csv"
    rows = json.loads(semisup("compare", "data.npz", *clustering, *options))
    assert [row["method"] for row in rows] == ["k-means", "auto", "pck-means"] * 2
    assert all(row["mean"] > 0.9 for row in rows)
    assert "Adjusted Rand index" in Path("semisup-comparison/plot.svg").read_text(encoding="utf-8")

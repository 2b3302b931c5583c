import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import read
from toys import links, toy

from semisup import load

X, Y, TRUTH = toy("graphs")
IDS = np.array([f"{7 * row % 90:03}" for row in range(90)])
NAMES = np.array(["a", "b", "c", ""])
FIT = ["fit", "nodes.csv", "--id", "paper", "--edges", "edges.csv", "-o", "model", "--seed", 0, "--steps", 40]


@pytest.fixture(autouse=True)
def files(semisup):
    nodes = pd.DataFrame(X).add_prefix("x").assign(paper=IDS)
    nodes.assign(label=NAMES[Y]).to_csv("nodes.csv", index=False)
    nodes.assign(label=NAMES[TRUTH])[::-1].to_csv("truth.csv", index=False)
    pd.DataFrame({"paper": IDS, "label": NAMES[TRUTH]})[60:].to_csv("held.csv", index=False)
    pd.DataFrame(IDS[links("graphs")["edges"]], columns=["source", "target"]).to_csv("edges.csv", index=False)


@pytest.mark.parametrize("method", ["auto", "gcn"])
def test_fit_predict_and_evaluate_find_nodes_by_id(semisup, method):
    result = json.loads(semisup(*FIT, "--method", method, "--validation", "held.csv", "--test", "held.csv", "--json"))
    assert result["test"].items() >= {"n": 30, "accuracy": 1, "balanced_accuracy": 1}.items()
    semisup("predict", "model", "truth.csv", "--edges", "edges.csv", "-o", "out.csv")
    assert read("out.csv")[::-1]["prediction"].tolist() == read("model/predictions.csv")["prediction"].tolist()
    assert json.loads(semisup("evaluate", "model", "truth.csv", "--edges", "edges.csv", "--json"))["accuracy"] > 0.95
    assert "overwrite" in semisup("predict", "model", "truth.csv", "--edges", "edges.csv", "-o", "edges.csv", status=2)


@pytest.mark.parametrize("method", ["auto", "deepwalk", "gcn"])
def test_nodes_need_only_an_id_and_a_label(semisup, method):
    read("nodes.csv")[["paper", "label"]].to_csv("nodes.csv", index=False)
    semisup(*FIT, "--method", method)
    assert (read("model/predictions.csv")["prediction"] == NAMES[TRUTH]).mean() > 0.9
    assert json.loads(semisup("evaluate", "model", "nodes.csv", "--edges", "edges.csv", "--json"))["n"] == 12
    assert "needs edges" in semisup("predict", "model", "nodes.csv", status=2)


@pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")
def test_weights_decide_between_two_neighbours(semisup):
    Path("nodes.csv").write_text("paper,label\n1,a\n2,\n3,b\n")
    Path("edges.csv").write_text("Target;Source;Weight;note\n1.0;2;0,5;x\n\n3;2;1,5;y\n2;3;1,5;z\n")
    semisup(*FIT, "--method", "label-propagation")
    np.testing.assert_allclose(
        load("model").predict_proba(None, edges=scipy.sparse.diags_array([0.5, 1.5], offsets=1))[1],
        [0.25, 0.75],
        atol=1e-5,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target\n001,002\n003,7\n", "Row 2 under the header of edges.csv names the node '7'"),
        ("source,target\n001,002\n003,\n", "Row 2 under the header of edges.csv names the node ''"),
        ("source,target,weight\n001,002,1\n001,003,-2\n", "Row 2 under the header of edges.csv has the weight '-2'"),
        ("source,target,weight\n001,002,heavy\n", "has the weight 'heavy'"),
        ("001,002\n001,7\n", "Row 2 of edges.csv names the node '7'"),
        ("001,002,1,2020\n001,003,1,2021\n", "must have two columns and optionally a weight"),
    ],
)
def test_a_bad_edge_file_is_named_with_its_row(semisup, text, message):
    Path("edges.csv").write_text(text)
    assert message in semisup(*FIT, status=2)
    assert not Path("model").exists()


def test_nodes_need_ids_of_their_own(semisup):
    assert "--id" in semisup("fit", "nodes.csv", "--edges", "edges.csv", "-o", "model", status=2)
    read("nodes.csv").replace({"paper": {"007": "014"}}).to_csv("nodes.csv", index=False)
    assert "the same id: '014'" in semisup(*FIT, status=2)


def test_arrays_name_nodes_by_number(semisup):
    np.savez("nodes.npz", X=X, y=TRUTH)
    pd.DataFrame(links("graphs")["edges"], columns=["source", "target"]).to_parquet("edges.parquet")
    arguments = ["--edges", "edges.parquet", "--methods", "poisson", "--seeds", 1, "--steps", 20, "--json"]
    assert json.loads(semisup("compare", "nodes.npz", *arguments))[1]["mean"] > 0.95

"""Users' scripts call these names, so none may go. Each works on a few rows, with no connection."""

import json
import socket

import numpy as np
import pandas as pd
import pytest
from toys import links

from semisup.estimators.catalogue import METHODS
from semisup.estimators.loading import estimator_for
from semisup.testing.checks import Case, kinds_of, outputs_of

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")

FAMILIES = {
    None: "auto supervised",
    "gan": (
        "catgan ccgan semi-supervised-gan improved-gan good-bad-gan localized-gan ct-gan bigan ali augmented-bigan "
        "triple-gan enhanced-tgan margin-gan triangle-gan structured-gan r3-cgan"
    ),
    "vae": "m1 m2 m1-m2 adgm sdgm infinite-vae disentangled-vae sdvae revae",
    "consistency": (
        "ladder pi-model temporal-ensembling mean-teacher vat dual-student swa fast-swa vadd wcp uda vime scarf rankup"
    ),
    "graph": (
        "label-propagation deepwalk line node2vec sdne dngr gae vgae gnn gcn gat graphsage ggnn label-spreading "
        "poisson deep-label-propagation appnp gcnii grand correct-and-smooth"
    ),
    "pseudo_labeling": (
        "deep-co-training tri-net entmin pseudo-label noisy-student s4l-rotation s4l-exemplar mpl enaet simclrv2"
    ),
    "hybrid": (
        "ict mixmatch remixmatch dividemix fixmatch flexmatch freematch softmatch adamatch dash comatch simmatch "
        "defixmatch"
    ),
    "classical": "self-training co-training tri-training em-mixture tsvm coreg cop-kmeans pck-means seeded-kmeans",
    "robust": "example-weights darp bootstrapping crest abc ds3l openmatch semantic-loss",
}
NAMES = {name: family for family, names in FAMILIES.items() for name in names.split()}
ROWS, STEPS = 60, 2


@pytest.fixture(autouse=True)
def no_connection(monkeypatch):
    attempts = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address) or [])
    yield
    assert not attempts


def every_input():
    """`make test` takes each method's cheapest kind. Text needs an encoder, and so may `auto`'s images."""
    for name in filter(METHODS.__contains__, NAMES):
        for number, kind in enumerate(kinds_of(METHODS[name], METHODS[name].tasks[0])):
            if kind != "text" and (name, kind) != ("auto", "images"):
                yield pytest.param(name, kind, marks=[pytest.mark.full] * (number > 0))


def test_every_name_is_registered_in_its_family(semisup):
    listed = {entry["name"]: entry["family"] for entry in json.loads(semisup("methods", "--json"))}
    assert listed.items() >= NAMES.items()


@pytest.mark.parametrize(("name", "kind"), list(every_input()))
def test_it_fits_in_python(name, kind):
    task = METHODS[name].tasks[0]
    X, y, _ = Case(METHODS[name](), kind, task).toy(rows=ROWS)
    model = estimator_for(task)(method=name, steps=STEPS, batch_size=8).fit(X, y, **links(kind, ROWS))
    assert model.settings_["method"] == name
    assert len(outputs_of(model)) == ROWS and np.isfinite(outputs_of(model)).all()


@pytest.mark.parametrize("name", NAMES)
def test_it_fits_and_predicts_on_the_command_line(name, semisup):
    task = METHODS[name].tasks[0]
    kind = kinds_of(METHODS[name], task)[0]
    X, y, _ = Case(METHODS[name](), kind, task).toy(rows=ROWS)
    np.savez("data.npz", X=X, y=y)
    data = ["data.npz"]
    if kind == "graphs":
        pd.DataFrame(links(kind, ROWS)["edges"], columns=["source", "target"]).to_csv("edges.csv", index=False)
        data += ["--edges", "edges.csv"]
    options = "--method", name, "--task", task, "--steps", STEPS, "--batch-size", 8, "--json"
    summary = json.loads(semisup("fit", *data, "-o", "out", *options))
    assert summary.items() >= {"method": name, "n_labeled": 12, "n_unlabeled": 48}.items()
    semisup("predict", "out", *data, "-o", "new.csv")
    assert pd.read_csv("new.csv")["prediction"].count() == ROWS

import json

import numpy as np
import pandas as pd
import pytest
import torch
from toys import links, toy

from semisup import Classifier, Clusterer, Regressor

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")
full = pytest.mark.full
onnxruntime = pytest.importorskip("onnxruntime", reason="it has no build for Python 3.15")


def check(path, inputs, expected):
    session = onnxruntime.InferenceSession(path)
    for count in (1, 7, len(inputs)):
        np.testing.assert_allclose(session.run(None, {"input": inputs[:count]})[0], expected[:count], atol=1e-4)
    return session.get_modelmeta().custom_metadata_map


@pytest.mark.parametrize(
    "method",
    [
        "auto",
        "fixmatch",
        *(
            pytest.param(name, marks=full)
            for name in ("tri-net", "tsvm", "adgm", "em-mixture", "co-training", "tri-training", "poisson", "openmatch")
        ),
    ],
)
def test_a_table_with_gaps_gives_the_same_probabilities(method, tmp_path):
    X, y, _ = toy("tables")
    X = (X + np.random.default_rng(0).normal(0, 1.5, X.shape)).astype(np.float32)
    X[::9, 2] = np.nan
    frame = pd.DataFrame(X).add_prefix("x")
    model = Classifier(method, steps=20, random_state=0).fit(frame, np.array(["a", "b", "c", None])[y])
    model.export(tmp_path / "model.onnx")
    metadata = check(tmp_path / "model.onnx", X + 0.1, model.predict_proba(frame + np.float32(0.1)))
    assert json.loads(metadata["classes"]) == ["a", "b", "c"]
    assert json.loads(metadata["input"])["columns"] == list(frame)
    assert b".py" not in (tmp_path / "model.onnx").read_bytes()


@pytest.mark.parametrize("network", ["encoder", "small-cnn", "raw"])
def test_what_auto_makes_from_images_gives_the_same_probabilities(network, timm_encoder, semisup):
    (X, y, _), new = toy("images", rows=45), toy("images", rows=20, seed=1)[0]
    options = {"network": timm_encoder, "image_size": 32} if network == "encoder" else {"network": network}
    if network == "raw":
        X, new = X / 255, new / 255
    model = Classifier(**options, steps=20, precision="float32", random_state=0).fit(X, y)
    model.save("model")
    semisup("export", "model", "-o", "model.onnx")
    inputs = (new / (1 if network == "raw" else 255)).transpose(0, 3, 1, 2).astype(np.float32)
    assert json.loads(check("model.onnx", inputs, model.predict_proba(new))["input"])["shape"] == [3, 8, 8]


@full
def test_numbers_and_clusters_are_exported(tmp_path):
    X = toy("tables")[0].astype(np.float32)
    model = Regressor(random_state=0).fit(X, np.where(np.arange(90) < 30, np.sin(X[:, 0]) + 2, np.nan))
    model.export(tmp_path / "a.onnx")
    check(tmp_path / "a.onnx", X + 0.1, model.predict(X + 0.1))
    (model := Clusterer(n_clusters=3).fit(X)).export(tmp_path / "b.onnx")
    check(tmp_path / "b.onnx", X + 0.1, model.predicted(X + 0.1).values)


class Branching(torch.nn.Linear):
    def forward(self, rows):
        return super().forward(rows if rows.sum() > 0 else -rows)


def test_what_cannot_be_exported_leaves_no_file(tmp_path):
    (X, y, _), texts = toy("tables"), toy("text")[0]
    for model, message in [
        (Classifier(network="tfidf").fit(texts, y), "tokeniser"),
        (Classifier("gcn", steps=2).fit(X, y, **links("graphs")), "needs a graph"),
        (Classifier("poisson").fit(pd.DataFrame({"x": X[:, 0], "kind": ["p", "q"] * 45}), y), "are not: 'kind'"),
        (Classifier("supervised", network=Branching(6, 3), steps=2).fit(X, y), "cannot trace"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())

"""Models that users saved keep opening. Never regenerate these; add a folder for each new format or kind of part."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import semisup

FOLDERS = sorted((Path(__file__).parent / "saved_models").glob("*/*"))


@pytest.mark.parametrize(
    "folder",
    [
        pytest.param(folder, id=folder.name, marks=[pytest.mark.download] * ("encoder" in folder.name))
        for folder in FOLDERS
    ],
)
def test_a_stored_model_predicts_what_it_did(folder):
    sample = json.loads((folder / "sample.json").read_text(encoding="utf-8"))
    model = semisup.load(folder, device="cpu")
    X = sample["X"]
    X = pd.DataFrame(X) if isinstance(X, dict) else np.array(X, dtype=np.uint8) if "images" in folder.name else X
    if "table" in sample:
        pd.testing.assert_frame_equal(model.table_of(model.predicted(X)), pd.DataFrame(sample["table"]), atol=2e-3)
        return
    assert model.classes_.tolist() == sample["classes"]
    np.testing.assert_allclose(model.predict_proba(X, edges=sample.get("edges")), sample["probabilities"], atol=2e-3)


@pytest.mark.parametrize("name", ["ignored-pooling-frozen", "ignored-pooling-finetuned", "cls-flag-frozen"])
def test_format_1_pooling_survives_saving_again(name, tmp_path):
    source = Path(__file__).parent / "saved_models/format-1" / name
    sample = json.loads((source / "sample.json").read_text(encoding="utf-8"))
    model = semisup.load(source, device="cpu")
    model.save(tmp_path)
    revision = model.model_.preparation.encoder.revision
    shutil.copytree(source / revision, tmp_path / revision)
    probabilities = semisup.load(tmp_path, device="cpu").predict_proba(sample["X"])
    np.testing.assert_allclose(probabilities, sample["probabilities"], atol=1e-4)

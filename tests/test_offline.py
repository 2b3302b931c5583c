"""What is kept on this machine: the feature cache and pretrained encoders."""

import os
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
from toys import toy

import semisup
from semisup.networks.pretrained import cache


def test_the_feature_cache_keeps_the_latest_entries_within_its_size(monkeypatch):
    monkeypatch.setattr(cache, "_MOST_BYTES", 500_000)
    keys = [b"%d" % number for number in range(600)]
    for start in (0, 200, 400):
        cache.write_cached(dict.fromkeys(keys[start : start + 200], bytes(3000)))
    kept = list(cache.read_cached(keys))
    assert len(kept) > 100 and kept == keys[-len(kept) :]
    assert Path(os.environ["SEMISUP_CACHE"], "features.sqlite").stat().st_size <= 500_000


def test_a_saved_model_predicts_with_no_connection_from_a_moved_cache(text_encoder, monkeypatch, tmp_path):
    attempts, revision = [], "0123456789" * 4
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: attempts.append(address) or [])
    repository = tmp_path / "hub/models--someone--bert"
    shutil.copytree(text_encoder, repository / "snapshots" / revision)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(revision)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    X, y, _ = toy("text")
    model = semisup.Classifier("supervised", network="someone/bert", steps=5).fit(X, y)
    model.save(tmp_path / "model")

    shutil.rmtree(repository / "refs")  # a download by revision leaves none
    moved = (tmp_path / "hub").rename(tmp_path / "model/hub")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(moved))
    np.testing.assert_array_equal(semisup.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    assert not attempts


def test_a_local_encoder_that_changed_is_refused(text_encoder, tmp_path):
    X, y, _ = toy("text")
    folder = shutil.copytree(text_encoder, tmp_path / "bert")
    semisup.Classifier("supervised", network=str(folder), steps=5).fit(X, y).save(tmp_path / "model")
    (folder / "model.safetensors").write_bytes(b"other weights")
    with pytest.raises(ValueError, match="not those that this model was trained on"):
        semisup.load(tmp_path / "model").predict(X)


@pytest.mark.parametrize("finetune", [False, True])
def test_an_encoder_may_be_copied_into_the_models_folder(finetune, text_encoder, tmp_path):
    X, y, _ = toy("text")
    folder = shutil.copytree(text_encoder, tmp_path / "bert")
    model = semisup.Classifier("supervised", network=str(folder), finetune=finetune, steps=5).fit(X, y)
    expected = model.predict_proba(X)
    model.save(tmp_path / "model")
    folder.rename(tmp_path / "model" / model.model_.preparation.encoder.revision)
    moved = (tmp_path / "model").rename(tmp_path / "elsewhere")
    np.testing.assert_array_equal(semisup.load(moved).predict_proba(X), expected)

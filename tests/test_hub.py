"""Resolving encoder names, and completing or refusing partial model directories."""

import json
import logging
import shutil
import socket
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.torch
import torch
from toys import toy

import semisup
from semisup.auto import choosing
from semisup.base.clock import Clock
from semisup.base.errors import InputError
from semisup.networks.pretrained.encoders import Encoder
from semisup.networks.pretrained.hub import repository
from semisup.networks.pretrained.names import PINNED_REVISIONS

REVISION, OTHER_REVISION = "1" * 40, "2" * 40
MODEL_FILES = ["config.json", "model.safetensors"]
TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json"]


@pytest.fixture
def fill_cache(monkeypatch, tmp_path):
    """Set up an empty, offline Hub cache, and return a function that adds files to it as `from_pretrained` does."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *address, **_: pytest.fail(f"Connection to {address}."))

    def copy_files(source, files, name="owner/model", revision=REVISION, ref="main"):
        root = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        snapshot = root / "snapshots" / revision
        for path in (root / "blobs", root / "refs", *((snapshot / file).parent for file in files)):
            path.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copy(Path(source, file), snapshot / file)
        (root / "refs" / ref).write_text(revision)
        return snapshot

    return copy_files


@pytest.fixture
def cls_encoder(text_encoder, tmp_path):
    directory = Path(shutil.copytree(text_encoder, tmp_path / "upstream"))
    modules = {"Transformer": "", "Pooling": "1_Pooling"}
    entries = [{"type": f"sentence_transformers.models.{name}", "path": path} for name, path in modules.items()]
    (directory / "modules.json").write_text(json.dumps(entries))
    (directory / "1_Pooling").mkdir()
    (directory / "1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')
    return directory


def list_files(directory):
    return [path.relative_to(directory).as_posix() for path in Path(directory).rglob("*") if path.is_file()]


def write_listing(snapshot, files):
    from huggingface_hub._tree_cache import TreeCacheEntry, write_tree_cache

    write_tree_cache(str(snapshot.parents[1]), snapshot.name, dict.fromkeys(files, TreeCacheEntry(1, "0" * 40)))


def find_encoder(name="owner/model", modality="text", size=None):
    return Encoder.find(repository(str(name)), modality, size, Clock())


PARTIAL_CACHES = [
    (MODEL_FILES, "the tokenizer"),
    ([*MODEL_FILES, "tokenizer_config.json"], "the tokenizer"),
    ([*MODEL_FILES, *TOKENIZER_FILES], "modules.json"),
    ([*MODEL_FILES, *TOKENIZER_FILES, "modules.json"], "1_Pooling/config.json"),
]


@pytest.mark.parametrize("has_listing", [False, True])
@pytest.mark.parametrize(("files", "missing"), PARTIAL_CACHES)
def test_a_partial_cache_is_refused_offline(files, missing, has_listing, cls_encoder, fill_cache):
    snapshot = fill_cache(cls_encoder, files)
    if has_listing:
        write_listing(snapshot, list_files(cls_encoder))
    with pytest.raises(InputError, match=f"cached copy of 'owner/model' lacks .*{missing}.*with a connection"):
        find_encoder()


@pytest.mark.parametrize(("files", "missing"), PARTIAL_CACHES)
def test_a_partial_cache_is_completed_online(files, missing, cls_encoder, fill_cache, monkeypatch):
    fill_cache(cls_encoder, files)
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda *_, **__: fill_cache(cls_encoder, list_files(cls_encoder))
    )
    encoder = find_encoder()
    assert encoder.sentence_config.pooling_modes == ["cls"]
    assert encoder.tokenizer.tokenize("goal bank") == ["goal", "bank"]


def test_a_cache_that_lacks_only_unused_files_works_offline(text_encoder, fill_cache):
    files = list_files(text_encoder)
    write_listing(fill_cache(text_encoder, files), [*files, "onnx/config.json", "train_log.txt"])
    assert find_encoder().revision == REVISION


def test_a_cache_without_the_image_preprocessor_is_refused_offline(vit_encoder, fill_cache):
    snapshot = fill_cache(vit_encoder, MODEL_FILES)
    with pytest.raises(InputError, match=r"lacks preprocessor_config\.json"):
        find_encoder(modality="images")
    (snapshot / "preprocessor_config.json").write_text('{"image_mean": [0.5, 0.5, 0.5]}')
    assert find_encoder(modality="images").body()[0].mean.flatten().tolist() == [0.5] * 3


def test_a_saved_model_refuses_a_cache_without_its_tokenizer(cls_encoder, fill_cache, tmp_path):
    snapshot = fill_cache(cls_encoder, list_files(cls_encoder))
    X, y, _ = toy("text")
    semisup.Classifier("supervised", network="owner/model", steps=5).fit(X, y).save(tmp_path / "model")
    (snapshot / "tokenizer.json").unlink()
    with pytest.raises(InputError, match="lacks the tokenizer"):
        semisup.load(tmp_path / "model").predict(X)


def test_a_missing_weight_shard_is_named(text_encoder, tmp_path):
    from transformers import AutoModel

    AutoModel.from_pretrained(text_encoder).save_pretrained(tmp_path, max_shard_size="20KB")
    shard = max(tmp_path.glob("model-*.safetensors"))
    shard.unlink()
    with pytest.raises(InputError, match=f"lacks {shard.name}"):
        find_encoder(tmp_path)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("tokenizer.json", None, "lacks the tokenizer"),
        ("model.safetensors", None, "lacks model.safetensors"),
        ("model.safetensors", b"", "cannot be used as an encoder"),
        ("model.safetensors", safetensors.torch.save({"other.weight": torch.ones(2)}), "would be random"),
        ("config.json", b"{", "not valid JSON"),
        ("config.json", b'{"model_type": "unheard-of"}', "cannot be used as an encoder"),
    ],
    ids=["no-tokenizer", "no-weights", "empty-weights", "other-weights", "invalid-config", "unknown-architecture"],
)
def test_a_damaged_local_directory_is_refused(file, content, cause, cls_encoder):
    (cls_encoder / file).unlink()
    if content is not None:
        (cls_encoder / file).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        semisup.Classifier(network=cls_encoder).fit(*toy("text")[:2])


@pytest.mark.parametrize(("suffix", "expected"), [("", REVISION), ("@v2", OTHER_REVISION), (f"@{REVISION}", REVISION)])
def test_a_revision_may_follow_the_name(suffix, expected, cls_encoder, fill_cache, tmp_path):
    fill_cache(cls_encoder, list_files(cls_encoder))
    fill_cache(cls_encoder, list_files(cls_encoder), revision=OTHER_REVISION, ref="v2")
    X, y, _ = toy("text")
    model = semisup.Classifier("supervised", network=f"owner/model{suffix}", steps=5).fit(X, y)
    encoder = model.model_.preparation.encoder
    assert (encoder.name, encoder.revision) == ("owner/model", expected)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(semisup.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


def test_a_timm_name_takes_a_revision_and_a_path_does_not(text_encoder, tmp_path):
    assert repository("resnet18.a1_in1k@refs/pr/1") == "timm/resnet18.a1_in1k@refs/pr/1"
    directory = shutil.copytree(text_encoder, tmp_path / "bert@2")
    assert find_encoder(directory).name == str(directory)


def test_default_encoders_use_their_pinned_revision(cls_encoder, fill_cache):
    assert {value for key, value in vars(choosing).items() if key.endswith("_ENCODER")} == set(PINNED_REVISIONS)
    name, files = choosing.TEXT_ENCODER, list_files(cls_encoder)
    fill_cache(cls_encoder, files, name, PINNED_REVISIONS[name])
    fill_cache(cls_encoder, files, name, OTHER_REVISION)
    assert find_encoder(name).revision == PINNED_REVISIONS[name]
    assert find_encoder(f"{name}@main").revision == OTHER_REVISION


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        ("resnet18.bad_tag", r"no pretrained weights named 'resnet18.bad_tag'.*'resnet18.a1_in1k'"),
        ("resnet18.", "no pretrained weights named"),
        ("resnet200", "no pretrained weights for 'resnet200'"),
        ("./no/such/directory", "neither a directory nor a Hub name"),
        ("owner/model@missing", "could not be downloaded.*@revision"),
    ],
)
def test_a_bad_name_is_refused_with_its_cause(network, cause, fill_cache):
    with pytest.raises(InputError, match=cause):
        semisup.Classifier(network=network).fit(*toy("images")[:2])


def test_a_fixed_size_architecture_gets_its_native_size(tmp_path):
    import timm

    model = timm.create_model("halonet26t")
    safetensors.torch.save_file(model.state_dict(), tmp_path / "model.safetensors")
    config = {"architecture": "halonet26t", "num_classes": 1000, "pretrained_cfg": model.pretrained_cfg}
    (tmp_path / "config.json").write_text(json.dumps(config))
    encoder = find_encoder(tmp_path, "images")
    assert (encoder.size, encoder.body()[1]) == (256, 2048)
    with pytest.raises(InputError, match="trained on 256 px, not 112: set image_size to 256"):
        find_encoder(tmp_path, "images", 112).body()


def test_the_rank_is_zero_without_distributed_support(monkeypatch):
    from semisup.base import processes

    monkeypatch.setattr(processes, "dist", SimpleNamespace(is_available=lambda: False))
    assert processes.launched_rank() == 0


def test_the_hub_clients_warnings_are_suppressed_during_a_download(cls_encoder, fill_cache, monkeypatch):
    logger, records = logging.getLogger("huggingface_hub.utils._http"), []
    monkeypatch.setattr(logger, "handle", records.append)

    def download_snapshot(*_, **__):
        logger.warning("You are sending unauthenticated requests.")
        return fill_cache(cls_encoder, list_files(cls_encoder))

    monkeypatch.setattr("huggingface_hub.snapshot_download", download_snapshot)
    find_encoder()
    logger.warning("From the user's own code.")
    assert [record.msg for record in records] == ["From the user's own code."]

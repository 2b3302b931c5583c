"""Pooling, projection layers and prompts of sentence-transformers models."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from toys import toy

import semisup
from semisup.base.clock import Clock
from semisup.base.errors import InputError
from semisup.base.placement import Placement
from semisup.data.inputs import Texts
from semisup.networks.pretrained.encoders import Encoder
from semisup.networks.pretrained.frozen import FrozenFeatures

TEXTS = ["goal bank star moon", "team", ""]
POOLING_FUNCTIONS = {
    "cls": lambda states: states[0],
    "max": lambda states: states.amax(0),
    "mean": lambda states: states.mean(0),
    "mean_sqrt_len_tokens": lambda states: states.sum(0) / len(states) ** 0.5,
    "weightedmean": lambda states: torch.tensor(np.average(states, 0, range(1, len(states) + 1))).float(),
    "lasttoken": lambda states: states[-1],
}


@pytest.fixture
def directory(text_encoder, tmp_path):
    return Path(shutil.copytree(text_encoder, tmp_path / "encoder"))


def write_json(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def write_modules(directory, pooling_config, *layers):
    """Each layer is a module type, its config and its weights."""
    modules = [{"path": "", "type": "sentence_transformers.base.modules.transformer.Transformer"}]
    for index, (module_type, config, weights) in enumerate([("Pooling", pooling_config, None), *layers], 1):
        path = f"{index}_{module_type}"
        modules.append({"path": path, "type": f"sentence_transformers.models.{module_type}"})
        write_json(directory / path / "config.json", config)
        if weights:
            safetensors.torch.save_file(weights, directory / path / "model.safetensors")
    write_json(directory / "modules.json", modules)


def make_dense(seed=0, **config):
    generator = torch.Generator().manual_seed(seed)
    weights = {"linear.weight": torch.randn(32, 32, generator=generator) / 8, "linear.bias": torch.full((32,), 0.1)}
    return "Dense", {"in_features": 32, "out_features": 32, **config}, weights


def encode_texts(directory, texts=TEXTS):
    features = FrozenFeatures(Encoder.find(str(directory), "text", None, Clock()))
    return features.prepare_cached(Texts(texts), Placement(), Clock()).values


def assert_features_match(directory, reduce_states, prompt=""):
    """The expected features come from one unpadded text at a time."""
    from transformers import AutoModel, AutoTokenizer

    model, tokenizer = AutoModel.from_pretrained(directory), AutoTokenizer.from_pretrained(directory)
    with torch.no_grad():
        expected = [reduce_states(model(**tokenizer(prompt + text, return_tensors="pt"))[0][0]) for text in TEXTS]
    torch.testing.assert_close(encode_texts(directory), F.normalize(torch.stack(expected)))


@pytest.mark.parametrize(
    ("config", "modes"),
    [
        *(({"pooling_mode": mode}, [mode]) for mode in POOLING_FUNCTIONS),
        ({"pooling_mode": ["mean_sqrt_len_tokens", "cls"]}, ["mean_sqrt_len_tokens", "cls"]),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, ["cls"]),
        ({"pooling_mode_lasttoken": True, "pooling_mode_max_tokens": True}, ["max", "lasttoken"]),
        ({"pooling_mode": "max", "pooling_mode_cls_token": True}, ["max"]),
    ],
)
def test_pooling_follows_the_config(config, modes, directory):
    write_modules(directory, config)
    assert_features_match(directory, lambda states: torch.cat([POOLING_FUNCTIONS[mode](states) for mode in modes]))


def test_layers_are_applied_in_order(directory):
    first, second = (
        make_dense(),
        make_dense(1, activation_function="torch.nn.modules.linear.Identity", use_residual=True),
    )
    layer_norm = "LayerNorm", {"dimension": 32}, {"norm.weight": torch.ones(32), "norm.bias": torch.ones(32)}
    write_modules(directory, {}, first, ("Normalize", {}, None), ("Dropout", {}, None), second, layer_norm)
    write_json(directory / "config_sentence_transformers.json", {"truncate_dim": 7})

    def reduce_states(states):
        hidden = F.normalize(F.linear(states.mean(0), *first[2].values()).tanh(), dim=0)
        return F.layer_norm(hidden + F.linear(hidden, *second[2].values()), (32,))[:7] + 1

    assert_features_match(directory, reduce_states)


@pytest.mark.parametrize(("include_prompt", "start"), [(True, 0), (False, 3)])
def test_the_default_prompt_is_prepended(include_prompt, start, directory):
    write_modules(directory, {"include_prompt": include_prompt})
    settings = {"prompts": {"query": "star moon ", "document": "bank "}, "default_prompt_name": "query"}
    write_json(directory / "config_sentence_transformers.json", settings)
    assert_features_match(directory, lambda states: states[start:].mean(0), prompt="star moon ")


def test_lowercasing_and_the_tokenizers_length_limit_apply(directory):
    from transformers import AutoTokenizer, BertTokenizer

    vocabulary = AutoTokenizer.from_pretrained(directory).get_vocab()
    BertTokenizer(vocab=vocabulary, do_lower_case=False, model_max_length=4).save_pretrained(directory)
    write_json(directory / "sentence_bert_config.json", {"do_lower_case": True})
    features = encode_texts(directory, ["GOAL Bank star moon", "goal bank", "goal"])
    torch.testing.assert_close(features[0], features[1])
    assert not torch.allclose(features[0], features[2])


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "attention"}, "pooling mode 'attention'"),
        ("1_Pooling/config.json", {"pooling_mode_median": True}, "pooling_mode_median"),
        ("2_Dense/config.json", {"activation_function": "custom.Tanh"}, "'custom.Tanh' is not a torch.nn activation"),
        ("2_Dense/config.json", {"module_input_name": "token_embeddings"}, "module_input_name is 'token_embeddings'"),
        ("2_Dense/config.json", {"in_features": 5, "out_features": 5}, "size mismatch"),
        ("sentence_bert_config.json", {"transformer_task": "fill-mask"}, "transformer_task is 'fill-mask'"),
        ("modules.json", [{"path": "", "type": "custom.Transformer"}], "'custom.Transformer'"),
        ("modules.json", ["Pooling"], "list of objects"),
    ],
)
def test_an_unsupported_setting_is_refused_with_its_cause(file, content, cause, directory):
    write_modules(directory, {}, make_dense())
    write_json(directory / file, content)
    with pytest.raises(InputError, match=cause):
        encode_texts(directory)


def test_an_unsupported_module_is_refused_by_name(directory):
    write_modules(directory, {}, ("LSTM", {}, None))
    with pytest.raises(InputError, match="the module 'LSTM'"):
        encode_texts(directory)


@pytest.mark.parametrize("file", ["1_Pooling/config.json", "2_Dense/config.json", "2_Dense/model.safetensors"])
def test_a_missing_module_file_is_named(file, directory):
    write_modules(directory, {}, make_dense())
    (directory / file).unlink()
    with pytest.raises(InputError, match=f"lacks {file}"):
        encode_texts(directory)


def test_cached_features_are_not_reused_after_any_file_changes(directory):
    def swap_tokens():
        tokenizer = json.loads((directory / "tokenizer.json").read_text())
        vocabulary = tokenizer["model"]["vocab"]
        vocabulary["goal"], vocabulary["coach"] = vocabulary["coach"], vocabulary["goal"]
        write_json(directory / "tokenizer.json", tokenizer)

    previous = encode_texts(directory)
    for change_files in (
        swap_tokens,
        lambda: write_modules(directory, {"pooling_mode": "max"}),
        lambda: write_modules(directory, {"pooling_mode": "max"}, make_dense(0)),
        lambda: write_modules(directory, {"pooling_mode": "max"}, make_dense(1)),
        lambda: write_json(directory / "sentence_bert_config.json", {"max_seq_length": 3}),
    ):
        change_files()
        features = encode_texts(directory)
        assert not torch.allclose(features, previous)
        previous = features


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("finetune", [False, True])
def test_a_saved_model_keeps_its_pooling_and_checks_its_layers(finetune, precision, directory, tmp_path):
    X, y, true_labels = toy("text", labels=10)
    write_modules(directory, {"pooling_mode": "max"}, make_dense(), ("Normalize", {}, None))
    settings = {"network": directory, "finetune": finetune, "precision": precision, "steps": 60, "random_state": 0}
    model = semisup.Classifier(semisup.methods.Supervised(learning_rate=0.003), **settings).fit(X, y)
    assert model.score(X, true_labels) > 0.85
    model.save(tmp_path / "model")
    expected = model.predict_proba(X)

    write_json(directory / "1_Pooling/config.json", {"pooling_mode": "cls"})
    tolerance = 0.1 if precision == "bfloat16" else 0  # without bfloat16 instructions, it loads in float32
    np.testing.assert_allclose(semisup.load(tmp_path / "model").predict_proba(X), expected, atol=tolerance)
    write_modules(directory, {}, make_dense(1))
    with pytest.raises(InputError, match=r"2_Dense.*not those that this model was trained on"):
        semisup.load(tmp_path / "model").predict(X)

import json

import pytest
import torch
from toys import WORDS

from semisup.cli.main import main

torch.set_num_threads(1)  # the tests run side by side


@pytest.fixture(autouse=True)
def own_feature_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("SEMISUP_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def semisup(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, and returns its standard output, or its error if it is to fail."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status, capsys.readouterr().err
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


@pytest.fixture(scope="session")
def text_encoder(tmp_path_factory):
    """A folder with a tiny, untrained BERT."""
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("bert")
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(word for words in WORDS for word in words)]
    BertTokenizer(vocab={word: i for i, word in enumerate(vocabulary)}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    BertModel(BertConfig(vocab_size=len(vocabulary), max_position_embeddings=40, **sizes)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def timm_encoder(tmp_path_factory):
    """A folder with a tiny, untrained timm model."""
    import safetensors.torch
    import timm

    folder = tmp_path_factory.mktemp("timm")
    torch.manual_seed(0)
    model = timm.create_model("test_vit")
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    config = {"architecture": "test_vit", "num_classes": 1000, "pretrained_cfg": model.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)


@pytest.fixture(scope="session")
def vit_encoder(tmp_path_factory):
    """A folder with a tiny, untrained vision transformer for transformers."""
    from transformers import ViTConfig, ViTModel

    folder = tmp_path_factory.mktemp("vit")
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    ViTModel(ViTConfig(image_size=32, patch_size=16, **sizes)).save_pretrained(folder)
    return str(folder)

"""The files of a model directory: which are required, and their hashes."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from semisup.base.errors import InputError
from semisup.data.inputs import digest

CONFIG_PATTERNS = ("*.json", "*.txt", "*.model", "*.spm")
WEIGHT_PATTERNS = ("model*.safetensors", "pytorch_model*.bin")
MODULE_PATTERN = "[1-9]*_*/*"
"""The sentence-transformers modules that follow the transformer, such as `2_Dense`."""

# Each entry is a set of patterns that together define a vocabulary.
_VOCABULARY_PATTERNS = (
    ("tokenizer.json",),
    ("vocab.txt",),
    ("*.model",),
    ("vocab.json", "merges.txt"),
    ("vocab.json", "*.spm"),
    ("vocab-src.json", "merges.txt"),
)
_TOKENIZERS_WITHOUT_VOCABULARY = ("ByT5Tokenizer", "CanineTokenizer", "PerceiverTokenizer")


def read_json(path: Path) -> Any:
    """Return the parsed file, or an empty dict if it does not exist."""
    try:
        return json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}). Copy or download the model again.") from None


def is_timm_model(directory: Path) -> bool:
    return "architecture" in read_json(directory / "config.json")


def read_timm_config(directory: Path) -> dict[str, Any]:
    return read_json(directory / "config.json").get("pretrained_cfg", {})


def is_image_model(directory: Path) -> bool:
    image_keys = {"architecture", "num_channels", "vision_config"} & set(read_json(directory / "config.json"))
    return bool(image_keys) or (directory / "preprocessor_config.json").exists()


def list_weight_files(directory: Path) -> list[Path]:
    return sorted(file for pattern in WEIGHT_PATTERNS for file in directory.glob(pattern))


def list_missing_files(directory: Path) -> list[str]:
    """Return the files that every model needs and `directory` lacks: the config, the weights and a text tokenizer."""
    if not (directory / "config.json").exists():
        return ["config.json"]
    missing = [] if list_weight_files(directory) else ["model.safetensors"]
    if any(directory.glob("model-*.safetensors")):
        index = "model.safetensors.index.json"
        shards = set(read_json(directory / index).get("weight_map", {}).values())
        missing += [name for name in (index, *sorted(shards)) if not (directory / name).exists()]
    if not is_image_model(directory) and not _has_tokenizer(directory):
        missing.append("the tokenizer (tokenizer.json)")
    return missing


def hash_files(files: Iterable[Path]) -> str:
    return digest(*(np.memmap(file, mode="r") if file.stat().st_size else "" for file in files)).hex()[:40]


def digest_auxiliary_files(directory: Path) -> bytes:
    """Hash what the revision of a local model omits: configs, tokenizer files and sentence-transformers modules."""
    patterns = (*CONFIG_PATTERNS, MODULE_PATTERN)
    files = {file for pattern in patterns for file in directory.glob(pattern) if file.is_file()}
    contents = {file.relative_to(directory).as_posix(): np.fromfile(file, np.uint8) for file in files}
    return digest(*(part for name in sorted(contents) for part in (name, contents[name])))


def _has_tokenizer(directory: Path) -> bool:
    """Without a vocabulary, transformers builds a tokenizer that maps every word to the unknown token."""
    if any(all(any(directory.glob(pattern)) for pattern in patterns) for patterns in _VOCABULARY_PATTERNS):
        return True
    return read_json(directory / "tokenizer_config.json").get("tokenizer_class") in _TOKENIZERS_WITHOUT_VOCABULARY

"""Parsing the files in which sentence-transformers describes prompt, pooling and projection layers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import nn

from semisup.base.errors import InputError, listed
from semisup.base.packing import saved
from semisup.networks.pretrained.files import hash_files, list_weight_files, read_json

# The keys before version 6, in the order in which their outputs are concatenated.
_POOLING_MODES_BY_FLAG = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_DEFAULT_POOLING_PATH = "1_Pooling"
_LAYERS_WITH_WEIGHTS = ("Dense", "LayerNorm")
_SUPPORTED_TRANSFORMER_SETTINGS = {
    "transformer_task": "feature-extraction",
    "modality_config": {"text": {"method": "forward", "method_output_name": "last_hidden_state"}},
    "module_output_name": "token_embeddings",
    "processing_kwargs": None,
    "query_expansion": None,
}
_SUPPORTED_LAYER_SETTINGS = dict.fromkeys(("module_input_name", "module_output_name"), "sentence_embedding")
_ACTIVATIONS = ("Identity", *nn.modules.activation.__all__)


@saved("sentence-layer")
@dataclass
class SentenceLayer:
    """A module that follows the pooling."""

    module_type: str
    config: dict[str, Any] = field(default_factory=dict)
    weights_file: str | None = None
    """Relative to the encoder's directory."""
    weights_hash: str | None = None


@saved("sentence-config")
@dataclass
class SentenceConfig:
    """How a text becomes one vector. The defaults are those of a plain transformers model."""

    pooling_modes: list[str] = field(default_factory=lambda: ["mean"])
    layers: list[SentenceLayer] = field(default_factory=list)
    prompt: str = ""
    pools_prompt: bool = True
    lowercase: bool = False
    max_dimension: int | None = None


def read_sentence_config(directory: Path) -> SentenceConfig:
    """Raise InputError for any module or setting that is not implemented."""
    modules = _read_modules(directory) or [("Transformer", directory), ("Pooling", directory / _DEFAULT_POOLING_PATH)]
    module_types = [module_type for module_type, _ in modules]
    if module_types[:2] != ["Transformer", "Pooling"] or modules[0][1] != directory:
        cause = f"it lists {listed(module_types)}, not a Transformer in the root directory and then Pooling"
        raise _build_unsupported_error(directory / "modules.json", cause)
    transformer = _read_checked(directory / "sentence_bert_config.json", _SUPPORTED_TRANSFORMER_SETTINGS)
    pooling_path = modules[1][1] / "config.json"
    layers = [_read_layer(*module, directory) for module in modules[2:] if module[0] != "Dropout"]
    # A final Normalize changes only the scale: frozen features are normalized anyway, and fine-tuned ones standardized.
    if layers and layers[-1].module_type == "Normalize":
        layers.pop()
    settings = read_json(directory / "config_sentence_transformers.json")
    return SentenceConfig(
        _read_pooling_modes(pooling_path),
        layers,
        prompt=(settings.get("prompts") or {}).get(settings.get("default_prompt_name")) or "",
        pools_prompt=read_json(pooling_path).get("include_prompt", True),
        lowercase=transformer.get("do_lower_case", False),
        max_dimension=settings.get("truncate_dim"),
    )


def read_format_1_sentence_config(directory: Path) -> SentenceConfig:
    """Format 1 read this one key, and ignored all other modes and modules."""
    uses_cls = read_json(directory / _DEFAULT_POOLING_PATH / "config.json").get("pooling_mode_cls_token")
    return SentenceConfig(["cls" if uses_cls else "mean"])


def check_image_modules(directory: Path) -> None:
    if ignored := [name for name, _ in _read_modules(directory) if name not in ("Transformer", "Normalize")]:
        raise _build_unsupported_error(directory / "modules.json", f"it applies {listed(ignored)} to images")


def list_missing_module_files(directory: Path) -> list[str]:
    """Return the files that the modules in `modules.json` need and `directory` lacks."""
    missing = []
    for module_type, path in _read_modules(directory):
        if module_type in ("Pooling", *_LAYERS_WITH_WEIGHTS) and not (path / "config.json").exists():
            missing.append(path / "config.json")
        if module_type in _LAYERS_WITH_WEIGHTS and not list_weight_files(path):
            missing.append(path / "model.safetensors")
    return [file.relative_to(directory, walk_up=True).as_posix() for file in missing]


def _read_modules(directory: Path) -> list[tuple[str, Path]]:
    """Return each module's class name and directory. A class from another package keeps its qualified name."""
    try:
        return [
            (
                name.rpartition(".")[2] if (name := module["type"]).startswith("sentence_transformers.") else name,
                directory / module["path"],
            )
            for module in read_json(directory / "modules.json")
        ]
    except (KeyError, TypeError, AttributeError):
        cause = "it must be a list of objects with 'type' and 'path'"
        raise _build_unsupported_error(directory / "modules.json", cause) from None


def _read_pooling_modes(path: Path) -> list[str]:
    config = read_json(path)
    flags = [key for key in _POOLING_MODES_BY_FLAG | config if key.startswith("pooling_mode_") and config.get(key)]
    modes = config.get("pooling_mode") or [_POOLING_MODES_BY_FLAG.get(flag, flag) for flag in flags] or "mean"
    modes = modes if isinstance(modes, list) else [modes]
    if unknown := [mode for mode in modes if mode not in _POOLING_MODES_BY_FLAG.values()]:
        cause = f"the pooling mode {listed(unknown)} is not one of {listed(_POOLING_MODES_BY_FLAG.values())}"
        raise _build_unsupported_error(path, cause)
    return modes


def _read_layer(module_type: str, path: Path, directory: Path) -> SentenceLayer:
    if module_type not in ("Normalize", *_LAYERS_WITH_WEIGHTS):
        cause = f"the module {module_type!r} is not Dense, LayerNorm, Normalize or Dropout"
        raise _build_unsupported_error(directory / "modules.json", cause)
    config = _read_checked(path / "config.json", _SUPPORTED_LAYER_SETTINGS)
    if module_type == "Normalize":
        return SentenceLayer(module_type)
    if module_type == "Dense":
        activation = config.get("activation_function", "torch.nn.Tanh")
        config["activation_function"] = activation.rpartition(".")[2]
        if not activation.startswith("torch.nn.") or config["activation_function"] not in _ACTIVATIONS:
            raise _build_unsupported_error(path / "config.json", f"{activation!r} is not a torch.nn activation")
    weights = list_weight_files(path)[0]
    return SentenceLayer(module_type, config, weights.relative_to(directory).as_posix(), hash_files([weights]))


def _read_checked(path: Path, supported_settings: dict[str, Any]) -> dict[str, Any]:
    config = read_json(path)
    for key, supported in supported_settings.items():
        if config.get(key) and config[key] != supported:
            raise _build_unsupported_error(path, f"{key} is {config[key]!r}, not {supported!r}")
    return config


def _build_unsupported_error(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is not supported: {cause}. "
        "Choose another encoder, or compute the embeddings with sentence-transformers and pass them as the data."
    )

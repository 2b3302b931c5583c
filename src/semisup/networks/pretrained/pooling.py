"""The modules of sentence-transformers that turn token states into one vector per text."""

from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.errors import InputError
from semisup.networks.pretrained.files import hash_files
from semisup.networks.pretrained.sentence_config import SentenceLayer


def pool_states(states: Tensor, mask: Tensor, mode: str) -> Tensor:
    """Reduce `states` of shape (N, T, D) over the tokens where `mask`, of shape (N, T), is true."""
    weights = mask.long()
    if mode in ("weightedmean", "lasttoken"):
        weights = weights * torch.arange(1, mask.shape[1] + 1, device=mask.device)
    if mode in ("cls", "lasttoken"):  # argmax returns the first of equal maxima
        return states[torch.arange(len(states), device=states.device), weights.argmax(1)]
    if mode == "max":
        return states.masked_fill(~mask[..., None], -torch.inf).amax(1).where(mask.any(1, keepdim=True), 0)
    total = (states * weights[..., None]).sum(1, dtype=torch.float32)
    weight_sum = weights.sum(1, keepdim=True).clamp(min=1)
    return total / (weight_sum.sqrt() if mode == "mean_sqrt_len_tokens" else weight_sum)


def load_layer(layer: SentenceLayer, directory: Path) -> nn.Module:
    if layer.weights_file is None:
        return _Normalize()
    path = directory / layer.weights_file
    if hash_files([path]) != layer.weights_hash:
        raise InputError(f"The weights in {path} are not those that this model was trained on. Restore them.")
    module = _Dense(layer.config) if layer.module_type == "Dense" else _LayerNorm(layer.config["dimension"])
    is_safetensors = path.suffix == ".safetensors"
    module.load_state_dict(
        safetensors.torch.load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
    )
    return module


class _Normalize(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return F.normalize(features)


# The attribute names below are the keys in the modules' weight files.
class _LayerNorm(nn.Module):
    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(dimension)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(features.float())


class _Dense(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        inputs, outputs = config["in_features"], config["out_features"]
        self.linear = nn.Linear(inputs, outputs, bias=config.get("bias", True))
        self.activation_function = getattr(nn, config["activation_function"])()
        self.residual: nn.Module | None = None
        if config.get("use_residual"):
            self.residual = nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        output = self.activation_function(self.linear(features.float()))
        return output if self.residual is None else output + self.residual(features.float())

"""timm and transformers models behind one call: a batch in, a vector per row out."""

from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.errors import InputError, listed
from semisup.networks.pretrained.files import is_timm_model, read_json, read_timm_config
from semisup.networks.pretrained.pooling import load_layer, pool_states
from semisup.networks.pretrained.quiet import quiet_transformers, suppress_logs
from semisup.networks.pretrained.sentence_config import SentenceConfig

_IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
# Checkpoints may omit these parameters, which the features do not depend on.
_OPTIONAL_PARAMETERS = ("pooler.", "decoder.", "mask_token")


def read_channel_statistics(directory: Path) -> dict[str, Any]:
    """Return the `mean` and `std` that the model's inputs are normalized with. They default to ImageNet's."""
    if is_timm_model(directory):
        config, prefix = read_timm_config(directory), ""
    else:
        config, prefix = read_json(directory / "preprocessor_config.json"), "image_"
    return {key: config.get(prefix + key, list(default)) for key, default in _IMAGENET.items()}


class ImageBody(nn.Module):
    """Takes RGB pixels in [0, 1] of any size, and enlarges them to `size` on the device."""

    mean: Tensor
    std: Tensor

    def __init__(self, directory: Path, size: int, statistics: dict[str, Any], require_weights: bool) -> None:
        super().__init__()
        self.size, self.from_timm = size, is_timm_model(directory)
        if self.from_timm:
            import timm

            # Through timm, a transformer's position embeddings are resampled once, and better.
            is_fixed = read_timm_config(directory).get("fixed_input_size")
            arguments: dict[str, Any] = {"img_size": size} if is_fixed else {}
            with suppress_logs("timm"):
                self.model = timm.create_model(f"local-dir:{directory}", pretrained=True, num_classes=0, **arguments)
        else:
            model = _load_transformers_model(directory, require_weights)
            self.model = getattr(model, "vision_model", model)
        for key in _IMAGENET:
            self.register_buffer(key, torch.tensor(statistics[key]).view(1, -1, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[2:] != (self.size, self.size):
            images = F.interpolate(images, self.size, mode="bicubic").clamp(0, 1)
        images = ((images - self.mean) / self.std).to(next(self.model.parameters()).dtype)
        if self.from_timm:
            return self.model(images)
        output = self.model(pixel_values=images)
        # A vision transformer's pooler may be untrained; its class token is not.
        if output.last_hidden_state.ndim == 3 and self.model.config.model_type in ("vit", "deit"):
            return output.last_hidden_state[:, 0]
        return output.pooler_output.flatten(1)


class TextBody(nn.Module):
    """Takes token ids, padded with -1. Pooling excludes the first `excluded_token_count` of each row."""

    def __init__(
        self, directory: Path, config: SentenceConfig, excluded_token_count: int, require_weights: bool
    ) -> None:
        super().__init__()
        model = _load_transformers_model(directory, require_weights)
        has_decoder = model.config.is_encoder_decoder or (hasattr(model, "encoder") and hasattr(model, "decoder"))
        self.model = model.get_encoder() if has_decoder else model
        self.padding = getattr(model.config, "pad_token_id", None) or 0
        self.config, self.excluded_token_count = config, excluded_token_count
        self.layers = nn.Sequential(*(load_layer(layer, directory) for layer in config.layers))

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens[:, : max(1, int((tokens >= 0).sum(1).max()))]
        present = tokens >= 0
        states = self.model(input_ids=tokens.where(present, self.padding), attention_mask=present.long())[0]
        mask = present & (torch.arange(tokens.shape[1], device=tokens.device) >= self.excluded_token_count)
        pooled = torch.cat([pool_states(states, mask, mode) for mode in self.config.pooling_modes], 1)
        return self.layers(pooled)[:, : self.config.max_dimension]


def _load_transformers_model(directory: Path, require_weights: bool) -> Any:
    from transformers import AutoModel

    with quiet_transformers():
        model, report = AutoModel.from_pretrained(
            directory, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
        )
    missing = sorted(key for key in report["missing_keys"] if not any(part in key for part in _OPTIONAL_PARAMETERS))
    if missing and require_weights:
        raise InputError(
            f"The weights in {directory} do not match {type(model).__name__}: {listed(missing, 3)} would be random. "
            "Set network to a model that transformers.AutoModel loads completely."
        )
    return model

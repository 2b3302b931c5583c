"""From a network's name to fresh networks."""

import copy
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import torch
from torch import Tensor, nn

from semisup.base.errors import InputError
from semisup.base.packing import SUPPLIED, saved
from semisup.base.placement import Placement
from semisup.data.rows import Rows
from semisup.networks.cnn13 import cnn13
from semisup.networks.mlp import DEEP_WIDTHS, linear, mlp, noisy_mlp, normed_mlp
from semisup.networks.network import Network, UserNetwork
from semisup.networks.photo_cnn import are_photos, photo_cnn, whitening_filters
from semisup.networks.pretrained.encoders import Encoder
from semisup.networks.small_cnn import small_cnn
from semisup.networks.wide_resnet import wide_resnet

Builder = Callable[[tuple[int, ...], float], tuple[nn.Module, int]]
RAW = "raw"
"""The prepared rows as they are. A method that has to train a network puts a small one on them."""
DENSE: dict[str, Builder] = {
    RAW: mlp,
    "linear": linear,
    "mlp": mlp,
    "noisy-mlp": noisy_mlp,
    "normed-mlp": normed_mlp,
    "ladder-mlp": partial(normed_mlp, widths=DEEP_WIDTHS),
}
CONVOLUTIONAL: dict[str, Builder] = {"small-cnn": small_cnn, "cnn-13": cnn13}
CUSTOM = "custom"
_USUAL_DROPOUT = {"cnn-13": 0.5}
_SAMPLE, _PHOTO_SAMPLE = 1024, 256
_LEAST_WEIGHTS_FOR_BFLOAT16 = 500_000


def wide_resnet_size(name: str) -> tuple[int, int] | None:
    """The depth and width in a name such as `wrn-28-2`."""
    if not (match := re.fullmatch(r"wrn-(\d+)-([1-9]\d*)", name)):
        return None
    depth, widen = int(match[1]), int(match[2])
    if depth < 10 or (depth - 4) % 6:
        raise InputError(f"A Wide ResNet's depth is 10, 16, 22, 28 and so on, not {depth}.")
    return depth, widen


def is_convolutional(name: str) -> bool:
    return name in CONVOLUTIONAL or wide_resnet_size(name) is not None


@saved("blueprint")
@dataclass
class Blueprint:
    name: str
    shape: list[int]
    outputs: int
    center: Tensor | None = None
    scale: Tensor | None = None
    sparse: bool = False
    encoder: Encoder | None = None
    """The pretrained body, if it is fine-tuned."""
    whitening: Tensor | None = None
    """The first filters of `small-cnn` for photos."""
    module: nn.Module | None = field(default=None, metadata=SUPPLIED)

    @classmethod
    def for_rows(cls, network: str | nn.Module | Encoder, rows: Rows, outputs: int) -> "Blueprint":
        if isinstance(network, Encoder):
            return cls(network.name, list(rows.shape), outputs, encoder=network)
        center, scale = _standardization(rows)
        blueprint = cls(CUSTOM, list(rows.shape), outputs, center, scale, sparse=rows.form == "sparse")
        if network == "small-cnn" and are_photos(rows.shape) and center is not None and scale is not None:
            blueprint.whitening = whitening_filters((rows.spread(_PHOTO_SAMPLE).cpu() - center) / scale)
        if isinstance(network, str):
            return replace(blueprint, name=network)
        return replace(blueprint, module=_checked_copy(network, rows, outputs))

    def build(self, placement: Placement, dropout: float | None = None, stochastic_depth: float = 0.0) -> Network:
        """A network in training mode. A user's module or a pretrained body starts from the weights it came with."""
        dropout = _USUAL_DROPOUT.get(self.name, 0.0) if dropout is None else dropout
        if self.name == CUSTOM:
            if self.module is None:
                raise InputError("This model uses your own module. Load it with semisup.load(path, network=module).")
            network: Network = UserNetwork(copy.deepcopy(self.module), nn.Identity(), self.center, self.scale)
        else:
            body, width = self._body(dropout, stochastic_depth)
            network = Network(body, nn.Linear(width, self.outputs), self.center, self.scale)
            if self.sparse:  # these features start tiny, so a random bias would decide every early guess
                nn.init.zeros_(network.head.get_parameter("bias"))
        network.pretrained = self.encoder is not None
        network.channels_last = is_convolutional(self.name)
        if network.channels_last:
            network.to(memory_format=torch.channels_last)
        network.compute_dtype = placement.dtype if self._gains_from_bfloat16() else torch.float32
        return network.to(placement.device).train()

    def _gains_from_bfloat16(self) -> bool:
        """In a small dense network the casts cost more than they save."""
        if self.module is not None:
            weights = sum(parameter.numel() for parameter in self.module.parameters())
            return len(self.shape) == 3 or weights > _LEAST_WEIGHTS_FOR_BFLOAT16
        return self.name not in (RAW, "linear", "mlp", "normed-mlp")

    def _body(self, dropout: float, stochastic_depth: float) -> tuple[nn.Module, int]:
        if self.encoder is not None:
            body, width = self.encoder.body()
            # Pretrained features share a large mean, under which a new head learns very slowly.
            return nn.Sequential(body, nn.BatchNorm1d(width, affine=False), nn.Dropout(dropout)), width
        if self.whitening is not None:
            return photo_cnn(tuple(self.shape), dropout, self.whitening)
        if size := wide_resnet_size(self.name):
            return wide_resnet(tuple(self.shape), *size, dropout, stochastic_depth)
        if self.name == RAW and self.sparse:
            return linear(tuple(self.shape), dropout)
        return (DENSE | CONVOLUTIONAL)[self.name](tuple(self.shape), dropout)


def _standardization(rows: Rows) -> tuple[Tensor | None, Tensor | None]:
    """Pixels are scaled per channel and embeddings as a whole. Sparse rows are only centred, and tables come scaled."""
    if not isinstance(rows.values, Tensor):
        return torch.tensor(rows.values.mean(axis=0)).float(), torch.ones(())
    if rows.form not in ("pixels", "embeddings"):
        return None, None
    sample = rows.spread(_SAMPLE if rows.form == "embeddings" else _PHOTO_SAMPLE).cpu()
    if rows.form == "pixels":
        scale, center = torch.std_mean(sample, (0, 2, 3), correction=0, keepdim=True)
    else:
        center = sample.mean(0)
        scale = (sample - center).square().mean().sqrt()
    return center, scale.clamp(min=1e-4)


def _checked_copy(module: nn.Module, rows: Rows, outputs: int) -> nn.Module:
    module = copy.deepcopy(module).float().cpu()
    batch = rows[torch.tensor([0, 0])].cpu()
    try:
        with torch.no_grad():  # this also gives lazy layers their sizes
            scores = UserNetwork(module.eval(), nn.Identity(), None, None)(batch)
    except RuntimeError as error:
        raise InputError(f"The network fails on a batch of shape {tuple(batch.shape)}: {error}") from error
    if scores.shape != (2, outputs):
        given = "×".join(map(str, scores.shape[1:])) or "1"
        wanted = f"there are {outputs} classes" if outputs > 1 else "regression needs 1"
        raise InputError(f"The network returns {given} scores a row, but {wanted}.")
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError("The network has no parameter to train.")
    return module

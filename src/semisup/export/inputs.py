"""What an exported model takes, and how that becomes rows."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from semisup.base.errors import InputError, listed
from semisup.data.columns import NumberColumn
from semisup.data.pixels import Pixels
from semisup.data.rows import Form, Preparation
from semisup.data.schema import Schema
from semisup.data.tables import LARGEST_SCORE, ScaledColumn, TableFeatures
from semisup.networks.pretrained.frozen import FrozenFeatures


@dataclass
class Intake:
    module: nn.Module
    form: Form
    convention: dict[str, Any]
    examples: Tensor
    """Seven made-up inputs."""


def intake_of(schema: Schema, preparation: Preparation) -> Intake:
    if schema.linked:
        raise InputError("This model cannot be exported, since it needs a graph. Use semisup.load to predict.")
    generator = torch.Generator().manual_seed(0)
    if isinstance(preparation, TableFeatures):
        names = schema.columns or list(map(str, range(len(preparation.columns))))
        for index, width in reversed(schema.vector_widths if schema.columns else []):
            names = [*names[:index], *(f"{names[index]}_{element}" for element in range(width)), *names[index + 1 :]]
        kinds = [isinstance(own.column, NumberColumn) or not own.center for own in preparation.columns]
        if others := [name for name, usable in zip(names, kinds, strict=True) if not usable]:
            raise InputError(f"Only tables of numbers can be exported, and these columns are not: {listed(others, 5)}.")
        scaling = _Scaling(preparation.columns)
        columns = {"layout": "rows, columns", "columns": names, "values": "in their own units; NaN is a gap"}
        examples = scaling.center + scaling.scale * torch.randn(7, len(names), generator=generator)
        return Intake(scaling, "columns", columns, examples.float())
    pixels = preparation.pixels if isinstance(preparation, FrozenFeatures) else preparation
    if not isinstance(pixels, Pixels):
        raise InputError(
            "Only models of images and of dense tables of numbers can be exported. Text needs a tokeniser."
        )
    shape, body = (pixels.channels, pixels.height, pixels.width), None
    convention: dict[str, Any] = {
        "layout": "NCHW",
        "shape": shape,
        "channels": {1: "grey", 3: "RGB", 4: "RGBA"}[pixels.channels],
        "values": f"from 0 to 1: (pixel - {pixels.black:g}) / {pixels.white - pixels.black:g}",
        "resizing": "stretch to the shape, bicubic and antialiased",
    }
    if isinstance(preparation, FrozenFeatures):
        body = preparation.encoder.body()[0].requires_grad_(False)
    examples = torch.randint(256, (7, *shape), generator=generator) / 255
    as_bytes = pixels.from_bytes and (pixels.black, pixels.white) == (0, 255)
    return Intake(_Images(body, as_bytes), "pixels" if body is None else "embeddings", convention, examples)


class _Images(nn.Module):
    def __init__(self, body: nn.Module | None, as_bytes: bool) -> None:
        super().__init__()
        self.body, self.as_bytes = body, as_bytes

    def forward(self, images: Tensor) -> Tensor:
        images = images if self.as_bytes else images.clamp(0, 1).half().float()  # as they are stored for training
        return images if self.body is None else F.normalize(self.body(images))


class _Scaling(nn.Module):
    def __init__(self, columns: list[ScaledColumn]) -> None:
        super().__init__()
        self.center = torch.tensor([(own.center or [0.0])[0] for own in columns], dtype=torch.float64)
        self.scale = torch.tensor([(own.scale or [1.0])[0] for own in columns], dtype=torch.float64)
        features = [[i] * len(own.center) + [len(columns) + i] * own.flags_gaps for i, own in enumerate(columns)]
        self.order = torch.tensor([feature for own in features for feature in own])
        sentinels = [scaled.column.sentinels if isinstance(scaled.column, NumberColumn) else [] for scaled in columns]
        # (most sentinels of any column, columns), padded with NaN, which equals no value
        self.sentinels = torch.tensor(list(itertools.zip_longest(*sentinels, fillvalue=math.nan)))

    def forward(self, table: Tensor) -> Tensor:
        scores = ((table.double() - self.center) / self.scale).float().clamp(-LARGEST_SCORE, LARGEST_SCORE)
        gaps = ~table.isfinite()
        for index in range(len(self.sentinels)):
            gaps = gaps | (table == self.sentinels[index])
        return torch.cat([scores.masked_fill(gaps, 0), gaps.float()], 1).index_select(1, self.order)

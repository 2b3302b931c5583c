"""From a choice of network to prepared rows."""

from dataclasses import dataclass

import numpy as np
from torch import nn

from semisup.auto.text_columns import TableWithText, free_text_columns
from semisup.base.clock import Clock
from semisup.base.errors import InputError, unknown_name
from semisup.base.placement import Placement
from semisup.data.inputs import Images, Inputs, Table, Texts
from semisup.data.pixels import Pixels, typical_size, without_unused_color
from semisup.data.rows import Preparation, Rows
from semisup.data.tables import fit_table
from semisup.data.tfidf import Tfidf
from semisup.networks.blueprint import CONVOLUTIONAL, DENSE, RAW, is_convolutional
from semisup.networks.pretrained.encoders import Encoder, Tokens
from semisup.networks.pretrained.frozen import FrozenFeatures
from semisup.networks.pretrained.hub import repository

TEXT_ENCODER = "intfloat/e5-small-v2"
TFIDF = "tfidf"
BUILT_IN = [*CONVOLUTIONAL, "wrn-28-2", *DENSE, TFIDF]
_LARGEST_OWN_SIDE = 64
_SHRUNK_SIDE = 48


@dataclass(frozen=True)
class Representation:
    network: str | nn.Module
    finetune: bool = False
    image_size: int | None = None
    reason: str = "It was asked for."
    hurried: bool = False
    """Whether it is a poor choice that only a short time budget justifies."""

    @property
    def is_pretrained(self) -> bool:
        return isinstance(self.network, str) and self.network not in BUILT_IN and not is_convolutional(self.network)

    def check(self, kind: str) -> None:
        name = self.network
        if not isinstance(name, str | nn.Module):
            raise InputError(f"network must be a name, a model folder or a torch.nn.Module, not {name!r}.")
        if self.finetune and not self.is_pretrained:
            raise InputError("finetune needs a pretrained model as the network.")
        if not isinstance(name, str):
            return
        if self.is_pretrained and repository(name) is None:
            hint = "A timm or Hugging Face model name, or a model folder, works too."
            raise unknown_name("network", name, BUILT_IN, hint)
        if kind == "tables" and self.finetune:
            raise InputError("finetune works on images or text, not on a table.")
        if (is_convolutional(name) and kind != "images") or (name == TFIDF and kind == "images"):
            needed = "text" if name == TFIDF else "images"
            raise InputError(f"The network {name!r} reads {needed}, but the data is {kind}. Try 'mlp'.")

    @property
    def trained(self) -> str | nn.Module:
        """What there is to train. A frozen encoder or TF-IDF leaves only raw rows."""
        return RAW if self.network == TFIDF or (self.is_pretrained and not self.finetune) else self.network

    def fit(
        self, inputs: Inputs, learn: np.ndarray, placement: Placement, clock: Clock
    ) -> tuple[Preparation, Rows, str | nn.Module | Encoder]:
        """The preparation, fitted on the rows at `learn`; all rows, prepared; and what to train on them."""
        if isinstance(inputs, Table) and not self.is_pretrained:
            return *fit_table(inputs, learn, clock), self.trained
        if isinstance(inputs, Table):
            if not free_text_columns(inputs):
                raise InputError(f"The network {self.network!r} is pretrained, but the table has no free text for it.")
            frozen = FrozenFeatures(self._encoder("text", clock))
            return *TableWithText.fit(inputs, learn, frozen, placement, clock), self.trained
        learn = np.unique(learn)
        if self.network == TFIDF:
            assert isinstance(inputs, Texts)
            tfidf = Tfidf.fit(inputs.take(learn).values, corpus=inputs.values)
            return tfidf, tfidf.prepare(inputs, placement, clock), self.trained
        if isinstance(inputs, Images) and not self.is_pretrained:
            pixels = Pixels.for_images(inputs.take(learn), *self._size_from_scratch(inputs))
            rows = pixels.prepare(inputs, placement, clock)
            # A user's module was built for the channels that the user knows of.
            return *(
                without_unused_color(pixels, rows) if isinstance(self.network, str) else (pixels, rows)
            ), self.network
        return self._fit_pretrained(inputs, learn, placement, clock)

    def _fit_pretrained(
        self, inputs: Images | Texts, learn: np.ndarray, placement: Placement, clock: Clock
    ) -> tuple[Preparation, Rows, str | nn.Module | Encoder]:
        encoder, pixels = self._encoder(inputs.kind, clock), None
        if isinstance(inputs, Images):
            height, width, alike = typical_size(inputs)
            small = alike and max(height, width) < encoder.size  # then the encoder enlarges them, batch by batch
            pixels = Pixels.for_images(
                inputs.take(learn), *((height, width) if small else (encoder.size,) * 2), channels=3
            )
        if self.finetune:
            preparation: Preparation = pixels or Tokens(encoder)
            return preparation, preparation.prepare(inputs, placement, clock), encoder
        frozen = FrozenFeatures(encoder, pixels)
        return frozen, frozen.prepare_cached(inputs, placement, clock), self.trained

    def _encoder(self, kind: str, clock: Clock) -> Encoder:
        name = repository(str(self.network)) if self.is_pretrained else TEXT_ENCODER
        assert name is not None
        return Encoder.find(name, kind, self.image_size, clock)

    def _size_from_scratch(self, images: Images) -> tuple[int, int]:
        height, width, alike = typical_size(images)
        own_module = not isinstance(self.network, str)
        if self.image_size is not None:
            side = self.image_size
        elif max(height, width) <= _LARGEST_OWN_SIDE or (own_module and alike):
            return height, width
        else:
            side = _SHRUNK_SIDE
        if own_module or not alike:
            return side, side
        scale = side / (height * width) ** 0.5
        return max(1, round(height * scale)), max(1, round(width * scale))

"""A pretrained encoder, pinned to a revision, and the rows that it reads."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from semisup.base.clock import Clock
from semisup.base.errors import InputError
from semisup.base.packing import SUPPLIED, saved
from semisup.base.placement import Placement
from semisup.data.inputs import Texts, digest
from semisup.data.rows import Rows
from semisup.networks.pretrained.bodies import ImageBody, TextBody, read_channel_statistics
from semisup.networks.pretrained.files import digest_auxiliary_files, is_image_model, read_json, read_timm_config
from semisup.networks.pretrained.hub import locate_for_fit, locate_revision
from semisup.networks.pretrained.names import split_revision
from semisup.networks.pretrained.quiet import quiet_transformers
from semisup.networks.pretrained.sentence_config import (
    SentenceConfig,
    check_image_modules,
    read_format_1_sentence_config,
    read_sentence_config,
)

_USUAL_IMAGE_SIZE = 224
_MOST_TOKENS = 256
_MOST_CHARACTERS_PER_TOKEN = 16


def _migrate_encoder(fields: dict[str, Any]) -> dict[str, Any]:
    return fields | {"is_format_1": True}


@saved("encoder", migrate_format_1=_migrate_encoder)
@dataclass
class Encoder:
    name: str
    revision: str
    kind: str
    size: int
    """The side of an image in pixels, or the most tokens read of a text."""
    sentence_config: SentenceConfig = field(default_factory=SentenceConfig)
    channel_statistics: dict[str, Any] = field(default_factory=dict)
    is_format_1: bool = False
    """Format 1 recorded neither pooling nor channel statistics, so they are read from the files by its rules."""
    beside: Path | None = field(default=None, repr=False, compare=False, metadata=SUPPLIED)
    """The folder of the model that it was loaded with."""

    @classmethod
    def find(cls, name: str, kind: str, size: int | None, clock: Clock) -> "Encoder":
        directory, revision = locate_for_fit(name, clock)
        name, reads_images = split_revision(name)[0], is_image_model(directory)
        if reads_images != (kind == "images"):
            modality = "images" if reads_images else "text"
            raise InputError(f"The network {name!r} reads {modality}, but the data is {kind}.")
        if not reads_images:
            return cls(name, revision, kind, _read_token_limit(directory), read_sentence_config(directory))
        check_image_modules(directory)
        encoder = cls(name, revision, kind, _choose_image_size(directory, size))
        encoder.channel_statistics, native_size = read_channel_statistics(directory), _read_native_size(directory)
        if size is None and encoder.size != native_size:
            try:  # the config does not say whether the architecture accepts a smaller size
                encoder.body()
            except InputError:
                encoder.size = native_size
        return encoder

    @property
    def folder(self) -> Path:
        weight_files = [layer.weights_file for layer in self.sentence_config.layers if layer.weights_file]
        return locate_revision(self.name, self.revision, self.beside, weight_files)

    def compute_fingerprint(self) -> bytes:
        """Hash the weights' revision, the input size, and all that configures tokenization and pooling."""
        non_default_config = [] if self.sentence_config == SentenceConfig() else [self.sentence_config]
        return digest(self.revision, self.size, digest_auxiliary_files(self.folder).hex(), *non_default_config)

    def body(self) -> tuple[nn.Module, int]:
        """A fresh copy of the model without its head, and the width of its features."""
        directory = self.folder
        with torch.random.fork_rng(devices=[]), torch.no_grad(), self._explain_load_errors(directory):
            torch.default_generator.manual_seed(0)  # for layers that the weights leave out
            body: nn.Module
            if self.kind == "images":
                statistics = read_channel_statistics(directory) if self.is_format_1 else self.channel_statistics
                body = ImageBody(directory, self.size, statistics, require_weights=not self.is_format_1)
                probe = torch.zeros(1, 3, self.size, self.size)
            else:
                config = read_format_1_sentence_config(directory) if self.is_format_1 else self.sentence_config
                body = TextBody(directory, config, self._count_excluded_tokens(), require_weights=not self.is_format_1)
                probe = torch.zeros(1, 2, dtype=torch.long)
            return body, body.eval()(probe).shape[1]

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        directory = self.folder
        with quiet_transformers(), self._explain_load_errors(directory):
            return AutoTokenizer.from_pretrained(directory, trust_remote_code=False)

    def tokenize(self, texts: list[str], clock: Clock) -> Rows:
        tokens = torch.full((len(texts), self.size), -1, dtype=torch.int32)
        for rows in clock.chunks("splitting the texts", len(texts), 2000):
            for row, token_ids in zip(tokens[rows].numpy(), self._encode_texts(texts[rows]), strict=True):
                row[: len(token_ids)] = token_ids
        longest = max(1, int((tokens >= 0).any(0).sum()))
        hidden = self.tokenizer.mask_token_id or self.tokenizer.unk_token_id or 0
        return Rows(tokens[:, :longest].contiguous(), "tokens", mask_token=hidden)

    def _encode_texts(self, texts: list[str]) -> list[list[int]]:
        config = self.sentence_config
        texts = [config.prompt + text[: self.size * _MOST_CHARACTERS_PER_TOKEN] for text in texts]
        texts = [text.lower() for text in texts] if config.lowercase else texts
        return self.tokenizer(texts, truncation=True, max_length=self.size)["input_ids"]

    def _count_excluded_tokens(self) -> int:
        """Return the length of the prompt, without a trailing special token, if pooling excludes it."""
        if self.sentence_config.pools_prompt or not self.sentence_config.prompt:
            return 0
        (token_ids,) = self._encode_texts([""])
        return len(token_ids) - (token_ids[-1] in self.tokenizer.all_special_ids)

    @contextlib.contextmanager
    def _explain_load_errors(self, directory: Path) -> Iterator[None]:
        try:
            yield
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each architecture and file format raises its own types
            cause = " ".join([f"{type(error).__name__}:", *str(error).split()])[:300].removesuffix(":")
            remedy = "Check its files, or set network to another model."
            if self.kind == "images" and self.size != (native_size := _read_native_size(directory)):
                remedy = f"It was trained on {native_size} px, not {self.size}: set image_size to {native_size}."
            raise InputError(f"The network {self.name!r} cannot be used as an encoder ({cause}). {remedy}") from error


@saved("tokens")
@dataclass
class Tokens:
    """The preparation for fine-tuning a text encoder."""

    encoder: Encoder

    def prepare(self, inputs: Texts, placement: Placement, clock: Clock) -> Rows:
        return self.encoder.tokenize(inputs.values, clock)


def _choose_image_size(directory: Path, requested_size: int | None) -> int:
    config, native_size = read_json(directory / "config.json"), _read_native_size(directory)
    if "patch_size" not in config.get("vision_config", config) or config.get("model_type", "").startswith("dino"):
        return requested_size or min(native_size, _USUAL_IMAGE_SIZE)
    if requested_size not in (None, native_size):
        raise InputError(
            f"This model reads images of {native_size} px only, not {requested_size}. Leave image_size unset."
        )
    return native_size


def _read_native_size(directory: Path) -> int:
    """Return the side in pixels of the images that the model was trained on."""
    config = read_json(directory / "config.json")
    size = read_timm_config(directory).get("input_size") or config.get("vision_config", config).get("image_size")
    return size[-1] if isinstance(size, list) else size or _USUAL_IMAGE_SIZE


def _read_token_limit(directory: Path) -> int:
    # sentence-transformers 6 stores the limit in the tokenizer's config.
    trained_length = read_json(directory / "sentence_bert_config.json").get("max_seq_length")
    trained_length = trained_length or read_json(directory / "tokenizer_config.json").get("model_max_length")
    position_count = read_json(directory / "config.json").get("max_position_embeddings") or 0
    limits = (_MOST_TOKENS, trained_length or 0, position_count - 2)  # RoBERTa reserves two positions
    return int(min(limit for limit in limits if limit > 0))

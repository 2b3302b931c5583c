"""Which representation suits the data, the machine and the time."""

import re
from dataclasses import dataclass

import numpy as np
import torch

from semisup.augment.choice import ground_of
from semisup.auto.representation import TEXT_ENCODER, TFIDF, Representation
from semisup.auto.text_columns import free_text_columns
from semisup.base.clock import Clock
from semisup.base.placement import Placement
from semisup.data import cells
from semisup.data.inputs import Images, Inputs, Texts
from semisup.data.pixels import Pixels, typical_size
from semisup.data.rows import evenly
from semisup.networks.blueprint import RAW

SMALL_IMAGE_ENCODER = "timm/vit_small_patch14_dinov2.lvd142m"
LARGE_IMAGE_ENCODER = "timm/vit_base_patch14_dinov2.lvd142m"
LARGE_TEXT_ENCODER = "intfloat/e5-base-v2"
QUICK_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# With no budget, resolution falls as images get more numerous, so that a fit stays within minutes.
_SIDE_FOR_COUNT = ((1500, 224), (4000, 196), (7000, 168), (15_000, 154), (30_000, 126), (float("inf"), 112))
_SIDES = (224, 196, 168, 154, 126, 112, 84, 56)
# Rough paces, for a first choice only: one that proves too slow gives way to the next.
_PATCHES_PER_CORE_SECOND, _CHARACTERS_PER_CORE_SECOND, _GPU_IN_CORES = 5000, 28_000, 100
_SECONDS_TO_LOAD, _SECONDS_FOR_NETWORK = 6, 30

_USUAL = "It is the default for this kind of data."
_ENGLISH = "the and of to is for with that this it you are on have not my be but at from they we"
_FOREIGN = (
    "der die das und ist nicht ein eine ich el la los las que una por con para muy le les des est et une pas du "
    "il che di non della não uma een het van niet och att det og ikke yang dan tidak ve bir nie jest się na ja"
)


@dataclass
class Resources:
    placement: Placement
    budget: float | None

    @property
    def cores(self) -> float:
        """The machine's pace, in CPU cores with bfloat16 instructions."""
        cores = min(8, torch.get_num_threads()) if self.placement.device.type == "cpu" else _GPU_IN_CORES
        return (
            cores
            * (1 if self.placement.precision == "bfloat16" else 0.4)
            * (0.2 if self.placement.device.type == "mps" else 1)
        )

    @property
    def has_gpu(self) -> bool:
        return self.placement.device.type == "cuda"

    def affords(self, core_seconds: float) -> bool:
        return self.budget is None or _SECONDS_TO_LOAD + core_seconds / self.cores < 0.75 * self.budget

    def can_spare(self, core_seconds: float) -> bool:
        """Whether there is time for more than the usual, which is only so with a budget or a GPU."""
        return self.has_gpu and core_seconds / self.cores < 300 if self.budget is None else self.affords(core_seconds)


def named_method_choices(inputs: Inputs, trains_network: bool) -> list[Representation]:
    """Only text needs a download. Here and below, a later choice is for a budget that an earlier one would overrun."""
    if isinstance(inputs, Texts):
        encoder = MULTILINGUAL_ENCODER if is_foreign(inputs.values) else TEXT_ENCODER
        return [Representation(encoder, reason=_USUAL), _counted_words(TFIDF)]
    network = "small-cnn" if trains_network and isinstance(inputs, Images) else RAW
    return [Representation(network, reason=_USUAL)]


def pretrained_choice(inputs: Inputs) -> Representation:
    """What is fine-tuned when no network is named."""
    if isinstance(inputs, Images):
        return Representation(SMALL_IMAGE_ENCODER, image_size=112, reason=_USUAL)
    return named_method_choices(inputs, trains_network=True)[0]


def auto_choices(inputs: Inputs, resources: Resources) -> list[Representation]:
    if isinstance(inputs, Images):
        return _for_images(inputs, resources)
    if isinstance(inputs, Texts):
        return _for_texts(inputs.values, resources, TFIDF)
    texts = [text for position in free_text_columns(inputs) for text in cells.texts(inputs.values.iloc[:, position])]
    plain = Representation(RAW, reason="A table's columns are used as they are.")
    return _for_texts(texts, resources, RAW) if texts else [plain]


def is_foreign(texts: list[str]) -> bool:
    """Whether a good part of the texts is not in English."""
    english, foreign = set(_ENGLISH.split()), set(_FOREIGN.split())

    def looks_foreign(text: str) -> bool:
        words = re.findall(r"[^\W\d_]+", text[:1000].lower())
        return sum(word in foreign or not word.isascii() for word in words) > sum(word in english for word in words)

    return bool(np.mean([looks_foreign(text) for text in texts[:: len(texts) // 500 + 1]]) > 0.15)


def _for_texts(texts: list[str], resources: Resources, last: str) -> list[Representation]:
    seconds = sum(min(len(text), 1200) for text in texts) / _CHARACTERS_PER_CORE_SECOND
    if is_foreign(texts):
        usual = Representation(
            MULTILINGUAL_ENCODER, reason="The text is not all English, so a multilingual encoder reads it."
        )
        choices = [usual] * resources.affords(seconds)
    else:
        usual = Representation(
            TEXT_ENCODER, reason="The text is English, so a small English sentence encoder reads it."
        )
        large = Representation(LARGE_TEXT_ENCODER, reason="There is time for a larger English sentence encoder.")
        quick = Representation(QUICK_TEXT_ENCODER, reason="The time budget allows only a very small sentence encoder.")
        choices = (
            [large] * resources.can_spare(4 * seconds)
            + [usual] * resources.affords(seconds)
            + [quick] * resources.affords(seconds / 2)
        )
    return [*choices, _counted_words(last)]


def _counted_words(network: str) -> Representation:
    return Representation(
        network, reason="The time budget is too short for an encoder, so words are counted.", hurried=True
    )


def _for_images(images: Images, resources: Resources) -> list[Representation]:
    height, width, _ = typical_size(images)
    if height * width <= 100:
        return [Representation(RAW, reason="The images are so small that their pixels can be compared directly.")]
    hurried = Representation(
        RAW,
        image_size=min(24, height, width),
        reason="The time budget is too short for a network, so pixels are compared directly.",
        hurried=True,
    )
    if _are_drawings(images, height, width):
        reason = "Encoders trained on photos suit drawings and small grey images badly, so a network is trained."
        enough = resources.budget is None or resources.budget * resources.cores >= _SECONDS_FOR_NETWORK
        return [Representation("small-cnn", reason=reason) if enough else hurried]

    def seconds(side: int) -> float:
        return len(images) * (side / 14) ** 2 / _PATCHES_PER_CORE_SECOND

    usual = next(side for count, side in _SIDE_FOR_COUNT if len(images) <= count * min(1, resources.cores / 2))
    sides = [
        side
        for side in _SIDES
        if resources.can_spare(seconds(side)) or (side <= usual and resources.affords(seconds(side)))
    ]
    reason = "The images look like photos, so a pretrained encoder describes them."
    choices = [Representation(SMALL_IMAGE_ENCODER, image_size=side, reason=reason) for side in sides[::2]]
    if resources.can_spare(3.5 * seconds(224)):
        choices.insert(
            0, Representation(LARGE_IMAGE_ENCODER, image_size=224, reason=f"{reason} There is time for a larger one.")
        )
    return [*choices, hurried]


def _are_drawings(images: Images, height: int, width: int) -> bool:
    """Small images that are grey or on a plain ground, and images of any size in two tones."""
    some = images.take(evenly(torch.arange(len(images)), 48).numpy())
    pixels = Pixels.for_images(some, min(height, 96), min(width, 96), channels=3)
    batch = pixels.prepare(some, Placement(), Clock()).spread(len(some))
    if max(height, width) <= 64:
        return bool((batch - batch[:, :1]).abs().max() < 0.02) or ground_of(batch)[1]
    darkest, brightest = batch.amin((2, 3), keepdim=True), batch.amax((2, 3), keepdim=True)
    in_between = (torch.minimum(batch - darkest, brightest - batch) > 0.15 * (brightest - darkest)).float().mean()
    return bool(in_between < 0.06) and ground_of(batch)[1]

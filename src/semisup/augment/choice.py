"""From the `augment` setting to views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from semisup.augment.autoaugment import AutoAugment
from semisup.augment.columns import Donors
from semisup.augment.ctaugment import CTAugment
from semisup.augment.geometry import random_crop
from semisup.augment.occlusion import cutout, grid_mask, hide_and_seek, random_erasing
from semisup.augment.rewritten import Rewritten
from semisup.augment.simclr import crop_and_jitter
from semisup.augment.views import (
    ComposedViews,
    DrawingViews,
    EmbeddingViews,
    NoisyViews,
    PhotoViews,
    TableViews,
    TokenViews,
    Transform,
    Views,
    WordCountViews,
)
from semisup.base.errors import InputError, unknown_name
from semisup.data.rows import Rows

_PHOTO_POLICIES: dict[str, Callable[[], Transform]] = {
    **{f"autoaugment-{name}": partial(AutoAugment, name) for name in ("cifar10", "svhn", "imagenet")},
    "autoaugment": partial(AutoAugment, "cifar10"),
    "ctaugment": CTAugment,
    "simclr": lambda: crop_and_jitter,
}
_OCCLUSIONS: dict[str, Transform] = {
    "cutout": cutout,
    "erasing": random_erasing,
    "hide-and-seek": hide_and_seek,
    "gridmask": grid_mask,
}
REPLACEMENT, BACK_TRANSLATION = "tfidf-replacement", "back-translation"
_PARTS = {
    "policy": ("auto", "none", "randaugment", "distort", *_PHOTO_POLICIES, REPLACEMENT, BACK_TRANSLATION),
    "occlusion": tuple(_OCCLUSIONS),
    "mixing": ("cutmix",),
}
_SAMPLE = 256


@dataclass(frozen=True)
class Augmentation:
    policy: str | Callable[[Any], Any] = "auto"
    occlusion: str | None = None
    mixing: str | None = None

    @classmethod
    def parse(cls, augment: Any) -> "Augmentation":
        """A function, or names joined by "+"."""
        if callable(augment):
            return cls(augment)
        parts: dict[str, str] = {}
        for name in map(str.strip, str(augment).split("+")):
            part = next((part for part, names in _PARTS.items() if name in names), None)
            if part is None:
                raise unknown_name("augmentation", name, [name for names in _PARTS.values() for name in names])
            if part in parts:
                raise InputError(f"augment takes one {part}, but names {parts[part]!r} and {name!r}.")
            parts[part] = name
        return cls(**parts)

    def rewrites(self, kind: str) -> bool:
        """Whether it works on the texts themselves, before they become rows."""
        return self.policy in (REPLACEMENT, BACK_TRANSLATION) or (kind == "text" and callable(self.policy))

    def check(self, kind: str, trains_on_pixels: bool, has_classes: bool = True) -> None:
        if self.policy == "ctaugment" and not has_classes:
            raise InputError("augment='ctaugment' learns from classes. For numbers, use 'randaugment' or 'auto'.")
        if self.rewrites(kind) and kind != "text":
            raise InputError(f"augment={self.policy!r} needs text, but the data is {kind}.")
        general = self.policy in ("auto", "none") or self.rewrites(kind) or callable(self.policy)
        for_pixels = self.occlusion or self.mixing or (None if general else self.policy)
        if for_pixels and not trains_on_pixels:
            raise InputError(f"augment={for_pixels!r} needs images that a network is trained on. Use 'auto' or 'none'.")


def choose_views(
    rows: Rows, augment: Any = "auto", flip: bool = False, rewritten: Sequence[Rows] = (), gentle: bool = False
) -> Views:
    """`rewritten` are prepared copies of texts, for an augmentation that makes them. Numbers need `gentle` views."""
    choice = Augmentation.parse(augment)
    views = Views() if choice.policy == "none" else _usual_views(rows, choice.policy, flip)
    if gentle and choice.policy == "auto":
        views = _gentle(views)
    if rewritten:
        return ComposedViews(views.weak, [Rewritten(rows, list(rewritten)), views.weak])
    if callable(choice.policy):
        return ComposedViews(views.weak, [views.weak, partial(_checked, choice.policy)])
    if choice.policy in _PHOTO_POLICIES or choice.occlusion:
        steps: list[Transform] = [views.policy]
        if choice.policy in _PHOTO_POLICIES:
            steps = [views.weak, _PHOTO_POLICIES[choice.policy]()]
        if choice.occlusion or choice.policy != "simclr":
            steps.append(_OCCLUSIONS[choice.occlusion or "cutout"])
        views = ComposedViews(views.weak, steps)
    views.cutmix = choice.mixing is not None
    return views


def ground_of(images: Tensor) -> tuple[float, bool]:
    """The usual shade of the border, and whether most of the border has it."""
    border = torch.cat([images[:, :, [0, -1]].flatten(), images[..., [0, -1]].flatten()]).cpu()
    ground = border.median()
    return float(ground), bool(((border - ground).abs() < 0.05).float().mean() > 0.6)


def _usual_views(rows: Rows, policy: object, flip: bool) -> Views:
    if rows.form == "pixels":
        ground, plain = ground_of(rows.spread(_SAMPLE))
        drawn = policy == "distort" or (policy != "randaugment" and plain and rows.shape[0] == 1)
        return DrawingViews(ground, flip) if drawn else PhotoViews(flip)
    if rows.form == "columns":
        return TableViews(Donors.of(rows))
    if rows.form == "embeddings":
        spread, center = torch.std_mean(rows.spread(4 * _SAMPLE), 0, correction=0)
        return EmbeddingViews(center, spread)
    return WordCountViews() if rows.form == "sparse" else TokenViews(rows.mask_token)


def _gentle(usual: Views) -> Views:
    """A turn, a change of light or a foreign cell may keep a class, but changes a size, an angle or a price."""
    if isinstance(usual, TableViews):
        return NoisyViews(Views().weak, usual.continuous, 0.03, 0.1)
    if isinstance(usual, EmbeddingViews):
        return NoisyViews(Views().weak, usual.spread, 0.1, 0.5)
    if isinstance(usual, PhotoViews | DrawingViews):
        return NoisyViews(partial(random_crop, share=0.04, flip=usual.flip), 1.0, 0.0, 0.05)
    return usual


def _checked(function: Transform, batch: Tensor) -> Tensor:
    """A user's function gets a copy, since the batch is used again."""
    result = function(batch.clone())
    if not isinstance(result, Tensor) or result.shape != batch.shape:
        given = f"shape {tuple(result.shape)}" if isinstance(result, Tensor) else f"a {type(result).__name__}"
        raise InputError(f"augment must return a tensor of its batch's shape {tuple(batch.shape)}, not {given}.")
    return result.to(batch)

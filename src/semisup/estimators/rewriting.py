"""Augmented copies of the texts, made once, before training."""

import os

import numpy as np

from semisup.augment.choice import BACK_TRANSLATION, Augmentation
from semisup.augment.words import replace_dull_words
from semisup.base.clock import Clock
from semisup.base.errors import InputError
from semisup.base.placement import Placement
from semisup.data.inputs import Texts
from semisup.engine.recipe import Recipe
from semisup.networks.pretrained.translation import Translator

_COPIES = 2


def rewritten_texts(texts: Texts, recipe: Recipe, placement: Placement, clock: Clock) -> list[Texts]:
    """The built-in ways do not depend on the run's seed, so that later runs find their results in the cache."""
    augmentation = Augmentation.parse(recipe.augment)
    if not augmentation.rewrites("text"):
        return []
    if callable(augmentation.policy):
        return [_checked(augmentation.policy(list(texts.values)), len(texts)) for _ in range(_COPIES)]
    if augmentation.policy != BACK_TRANSLATION:
        return [Texts(replace_dull_words(texts.values, np.random.default_rng(copy))) for copy in range(_COPIES)]
    there, back = (Translator(name, placement, clock) for name in _pair(recipe.translators))
    foreign = there.translate(texts.values)
    return [Texts(back.translate(foreign, sample=copy)) for copy in range(_COPIES)]


def _pair(translators: object) -> list[str]:
    names = translators.split(",") if isinstance(translators, str) else translators
    if (
        not isinstance(names, list | tuple)
        or len(names) != 2
        or not all(isinstance(n, str | os.PathLike) for n in names)
    ):
        raise InputError(
            "Back-translation needs two models as translators, such as "
            f"'Helsinki-NLP/opus-mt-en-de,Helsinki-NLP/opus-mt-de-en', not {translators!r}."
        )
    return [os.fspath(name).strip() for name in names]


def _checked(result: object, count: int) -> Texts:
    if not isinstance(result, list | tuple) or len(result) != count or not all(isinstance(t, str) for t in result):
        raise InputError("On text, augment gets a list of texts and must return a list of as many.")
    return Texts(list(result))

"""Fits the `TextGuard` of a text classifier, from probe texts that go through the model's own preparation."""

import string
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from semisup.data.dataset import Dataset
from semisup.data.inputs import Texts
from semisup.data.rows import Rows, evenly, product
from semisup.learners.text_guard import TextGuard, find_blank_rows
from semisup.networks.predictor import Predictor

_NONSENSE_COUNT, _MAX_ROWS = 40, 2000
_PRIOR_LABEL_COUNT = 5.0
_MAX_LOG_ODDS = 6.0
_MIN_MARGIN = 0.1


def add_text_guard(predictor: Predictor, data: Dataset, prepare: Callable[[Texts], Rows]) -> Predictor:
    """Blank texts get novelty 1 and near-uniform probabilities, unless labelled blank texts indicate a class."""
    if data.rows.form not in ("embeddings", "sparse") or data.rows.nodes is not None:
        return predictor
    probes = prepare(Texts(["", *_generate_nonsense()]))[torch.arange(1 + _NONSENSE_COUNT)].cpu()
    counts = data.targets[data.labeled[find_blank_rows(data.rows, data.labeled, probes[0])]].bincount(
        minlength=data.task.outputs
    )
    prior = 0.8 / data.task.outputs + 0.2 * data.expected_shares()
    weights = _fit_nonsense_weights(data.rows, probes[1:])
    return TextGuard(predictor, probes[0], (counts + _PRIOR_LABEL_COUNT * prior).log().log_softmax(0), weights)


def _generate_nonsense() -> list[str]:
    generator, letters = np.random.default_rng(0), list(string.ascii_lowercase)
    return [
        " ".join("".join(generator.choice(letters, generator.integers(3, 8))) for _ in range(1 + index % 5))
        for index in range(_NONSENSE_COUNT)
    ]


def _fit_nonsense_weights(rows: Rows, nonsense: Tensor) -> Tensor | None:
    """Project on the line between the two means. None if the training texts, such as codes, resemble nonsense."""
    texts = rows.matrix(evenly(torch.arange(len(rows)), _MAX_ROWS))
    mean = torch.as_tensor(texts.mean(axis=0), dtype=torch.float32)
    # Nonsense texts have no word in common, so with word counts they differ only by lacking the frequent words.
    direction = -mean if rows.form == "sparse" else nonsense.mean(0) - mean
    direction /= direction.square().sum() + 1e-12
    lower, upper = product(texts, direction).quantile(0.9), (nonsense @ direction).quantile(0.1)
    if upper - lower < _MIN_MARGIN:
        return None
    slope = 2 * _MAX_LOG_ODDS / (upper - lower)
    return torch.cat([slope * direction, (-slope * (lower + upper) / 2)[None]])

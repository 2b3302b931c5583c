"""TF-IDF word replacement (Xie et al., 2020): a text's dullest words give way to other dull words."""

import re

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from semisup.data.tfidf import WORD

_CHANCE = 0.7
_SPLITTER = re.compile(f"({WORD})")


def replace_dull_words(texts: list[str], rng: np.random.Generator) -> list[str]:
    """A word's chance grows with its distance from its text's highest TF-IDF, so keywords stay."""
    pieces = [_SPLITTER.split(text) for text in texts]  # words are at the odd positions
    words = [[word.lower() for word in text[1::2]] for text in pieces]
    if not any(words):
        return texts
    counter = CountVectorizer(analyzer=list)
    counts = counter.fit_transform(words)
    vocabulary = counter.get_feature_names_out()
    idf = np.log(len(texts) / counts.getnnz(axis=0))
    importance = np.asarray(counts.sum(axis=0))[0] * idf
    dullness = importance.max() - importance + 1e-9
    substitutes = iter(rng.choice(vocabulary, counts.sum(), p=dullness / dullness.sum()))
    for text, found in zip(pieces, words, strict=True):
        if found:
            numbers = np.array([counter.vocabulary_[word] for word in found])
            _, positions, repeats = np.unique(numbers, return_inverse=True, return_counts=True)
            chances = replacement_chances(repeats[positions] * idf[numbers])
            for position in np.flatnonzero(rng.random(len(found)) < chances):
                text[2 * position + 1] = next(substitutes)
    return ["".join(text) for text in pieces]


def replacement_chances(tfidf: np.ndarray) -> np.ndarray:
    distance = tfidf.max() - tfidf
    return np.minimum(1, _CHANCE * distance / max(distance.mean(), 1e-12))

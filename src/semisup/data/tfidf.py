"""Texts to TF-IDF weights of their words."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from semisup.base.clock import Clock
from semisup.base.errors import InputError
from semisup.base.packing import saved
from semisup.base.placement import Placement
from semisup.data.cells import UNSPACED_SCRIPTS
from semisup.data.inputs import Texts
from semisup.data.rare_values import MIN_ROW_COUNT, HashBuckets
from semisup.data.rows import Rows

# Scripts without spaces count each character. Combining marks, which \w leaves out, stay in their word.
WORD = rf"[{UNSPACED_SCRIPTS}\U0001f300-\U0001faff]|(?:(?![{UNSPACED_SCRIPTS}])[\w\u0300-\u036f\u0900-\u0dff])+"
_MOST_TEXTS_FOR_VOCABULARY = 20_000
_MIN_HASHED_FRACTION = 0.3


@saved("tfidf")
@dataclass
class Tfidf:
    words: list[str]
    """The words that occur in at least `MIN_ROW_COUNT` distinct texts."""
    idf: np.ndarray
    """For each word, and then for each bucket."""
    buckets: HashBuckets = field(default_factory=HashBuckets)
    """Features for all other words. Without buckets, as in format 1, those are ignored."""

    @classmethod
    def fit(
        cls,
        texts: Sequence[str],
        max_feature_count: int = 10_000,
        is_deduplicated: bool = False,
        corpus: Sequence[str] = (),
    ) -> "Tfidf":
        """Rare words are dropped, or hashed if they make up much of the texts, as in a small corpus.

        If `texts` are part of a larger `corpus`, a word is rare only if it is rare there too.
        """
        counts, text_count = _count_words(texts, is_deduplicated)
        corpus_counts = counts | _count_words(corpus, is_deduplicated)[0] if len(corpus) > len(texts) else counts
        if not counts:
            raise InputError("The texts hold no words.")
        frequent_words = sorted(word for word in counts if corpus_counts[word] >= MIN_ROW_COUNT)
        words = sorted(sorted(frequent_words, key=counts.__getitem__, reverse=True)[:max_feature_count])
        rare_counts = {word: count for word, count in counts.items() if corpus_counts[word] < MIN_ROW_COUNT}
        frequencies, buckets = [float(counts[word]) for word in words], HashBuckets()
        if sum(rare_counts.values()) >= _MIN_HASHED_FRACTION * counts.total():
            buckets = HashBuckets.fit(rare_counts, max_feature_count - len(words))
            frequencies += [sum(rare_counts.values()) / max(1, buckets.count)] * buckets.count
        idf = np.log((1 + text_count) / (1 + np.minimum(frequencies, text_count))) + 1
        return cls(words, idf.astype(np.float32), buckets)

    def weights(self, texts: Sequence[str]) -> scipy.sparse.csr_array:
        tokenize = CountVectorizer(token_pattern=WORD).build_analyzer()
        documents = [tokenize(text) for text in texts]
        word_indices, words = pd.factorize(np.array(list(itertools.chain.from_iterable(documents)), dtype=object))
        features = pd.Index(self.words, dtype=object).get_indexer(pd.Index(words, dtype=object))
        if self.buckets.count:
            features[features < 0] = len(self.words) + np.array(self.buckets.assign(words[features < 0]), int)
        rows, columns = np.repeat(np.arange(len(texts)), list(map(len, documents))), features[word_indices]
        coordinates = rows[columns >= 0].astype(np.int32), columns[columns >= 0].astype(np.int32)
        ones = np.ones(len(coordinates[0]), np.float32)
        counts = scipy.sparse.csr_array((ones, coordinates), (len(texts), len(self.idf)))
        counts.data = (1 + np.log(counts.data)) * self.idf[counts.indices]
        return scipy.sparse.csr_array(normalize(counts))

    def prepare(self, inputs: Texts, placement: Placement, clock: Clock) -> Rows:
        parts = [self.weights(inputs.values[rows]) for rows in clock.chunks("counting words", len(inputs), 4000)]
        return Rows(scipy.sparse.vstack(parts, format="csr"), "sparse")


def _count_words(texts: Sequence[str], is_deduplicated: bool) -> tuple[Counter[str], int]:
    """Return the number of distinct texts that contain each word, and of all distinct texts, in a sample."""
    tokenize = CountVectorizer(token_pattern=WORD).build_analyzer()
    word_sets = [frozenset(tokenize(text)) for text in texts[:: len(texts) // _MOST_TEXTS_FOR_VOCABULARY + 1]]
    word_sets = word_sets if is_deduplicated else list(set(word_sets))
    return Counter(itertools.chain.from_iterable(word_sets)), len(word_sets)

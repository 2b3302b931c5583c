"""Blank texts, nonsense and remote table rows get a high novelty."""

import numpy as np
import pytest

import semisup

BLANK_TEXTS = ["", "   ", "\n\t"]
NONSENSE_TEXTS = ["asdf qwer zxcv", "xjkq vbnm"]
TOPICS = {
    "sport": ["team", "match", "goal", "coach", "season", "league", "player", "score", "stadium", "final"],
    "money": ["bank", "price", "market", "profit", "share", "trade", "investor", "loan", "tax", "budget"],
}


def make_texts(count, rare_word_count, seed):
    rng, labels = np.random.default_rng(seed), np.array(list(TOPICS))[(np.arange(count) % 5 == 0).astype(int)]
    texts = [
        " ".join(
            [
                "the",
                *rng.choice(TOPICS[label], 5),
                "and",
                *map("name{}".format, rng.integers(10**6, size=rare_word_count)),
            ]
        )
        for label in labels
    ]
    return texts, labels


@pytest.mark.parametrize(
    ("network", "rare_word_count"),
    [("tfidf", 0), ("tfidf", 5), pytest.param("intfloat/e5-small-v2", 0, marks=pytest.mark.download)],
)
def test_blank_and_nonsense_texts_are_novel_and_blank_ones_uncertain(network, rare_word_count, tmp_path):
    texts, labels = make_texts(100, rare_word_count, seed=0)
    y = np.where(np.arange(100) < 30, labels, None)
    semisup.Classifier(network=network, random_state=0).fit(texts, y).save(tmp_path)
    model, (new_texts, new_labels) = semisup.load(tmp_path), make_texts(50, rare_word_count, seed=1)
    assert model.score(new_texts, new_labels) > 0.95
    assert model.novelty(BLANK_TEXTS + NONSENSE_TEXTS).min() > 0.95
    assert np.quantile(model.novelty(new_texts), 0.9) < 0.9
    assert model.predict_proba(BLANK_TEXTS).max() < 0.6


def test_labelled_blank_texts_keep_their_class():
    texts, labels = make_texts(60, 0, seed=0)
    model = semisup.Classifier(network="tfidf", random_state=0).fit([*texts, *[" "] * 20], [*labels, *["silent"] * 20])
    assert model.predict([""]).tolist() == ["silent"]


@pytest.mark.parametrize("column_count", [2, 50, 300])
def test_a_row_that_is_remote_in_few_columns_is_novel(column_count):
    rng, true_labels = np.random.default_rng(0), np.arange(500) % 2
    X = rng.normal(size=(500, column_count)) + true_labels[:, None]
    model = semisup.Classifier(random_state=0).fit(X[:400], np.where(np.arange(400) < 40, true_labels[:400], -1))
    remote_rows = X[400:420].copy()
    remote_rows[:, -1 - column_count // 100 :] = 1000
    assert model.novelty(remote_rows).min() > 0.95
    assert np.median(model.novelty(X[400:])) < 0.7

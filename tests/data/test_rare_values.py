import numpy as np
import pandas as pd
import pytest

import semisup
from semisup.base.clock import Clock
from semisup.data.schema import read_inputs
from semisup.data.tables import fit_table
from semisup.data.tfidf import Tfidf

SURNAMES = [f"surname{index:02}x" for index in range(60)]
UNSEEN_NAMES = [f"stranger{index}" for index in range(300)]
LABELS = np.arange(60) % 2
TEXTS = [
    f"mister {surname} says the service was {['very good', 'rather bad'][label]}"
    for surname, label in zip(SURNAMES, LABELS, strict=True)
]


def fit_columns(frame):
    return fit_table(read_inputs(frame)[1], np.arange(len(frame)), Clock())[0].columns


@pytest.mark.parametrize("copy_count", [1, 6])
@pytest.mark.parametrize("is_table", [False, True])
def test_saved_model_has_no_rare_value(is_table, copy_count, tmp_path):
    X = TEXTS * copy_count
    if is_table:
        columns = {"note": TEXTS, "family": np.repeat(SURNAMES[:20], 3), "age": np.arange(60) + 0.5}
        X = pd.concat([pd.DataFrame(columns)] * copy_count, ignore_index=True)
    y = [*LABELS[:20], *[None] * (len(X) - 20)]
    model = semisup.Classifier("self-training", network=None if is_table else "tfidf").fit(X, y)
    model.save(tmp_path)
    assert not any(b"surname" in path.read_bytes() for path in tmp_path.iterdir())
    assert (semisup.load(tmp_path).predict(X)[:60] == LABELS).mean() > 0.9


def test_dropped_word_is_indistinguishable_from_an_unseen_one():
    assert Tfidf.fit(TEXTS).weights(SURNAMES + UNSEEN_NAMES).nnz == 0


def test_hashed_word_shares_its_feature_with_unseen_ones():
    tfidf = Tfidf.fit([f"dear {surname}" for surname in SURNAMES])
    assert tfidf.words == ["dear"]
    assert set(tfidf.weights(SURNAMES).indices) == set(tfidf.weights(UNSEEN_NAMES).indices)


def test_rare_categories_of_a_tiny_table_stay_distinct():
    frame = pd.DataFrame({"color": ["red", "green", "blue"] * 3, "size": np.arange(9) / 2})
    column = fit_columns(frame)[0].column
    assert column.categories == []
    assert len(np.unique(column.encode(frame["color"]), axis=0)) == 3
    assert column.encode(pd.Series(UNSEEN_NAMES)).any(axis=0).all()


def test_rows_of_categories_are_equal_by_chance():
    frame = pd.DataFrame({"color": ["red", "blue"] * 50, "shape": ["round", "flat"] * 50})
    assert fit_columns(frame)[0].column.categories == ["blue", "red"]


def test_id_column_does_not_make_duplicates_distinct():
    frame = pd.concat([pd.DataFrame({"family": SURNAMES, "age": np.arange(60)})] * 6, ignore_index=True)
    assert fit_columns(frame.assign(key=[f"k{index}" for index in range(360)]))[0].column.categories == []


@pytest.mark.parametrize("other_value", [0.0, np.nan])
def test_statistics_do_not_reveal_a_single_value(other_value):
    def compute_statistics(salary):
        column = fit_columns(pd.DataFrame({"salary": [salary, *[other_value] * 99], "age": np.arange(100)}))[0]
        return column.center, column.scale

    assert compute_statistics(73_512.0) == compute_statistics(70_001.0)


def test_twenty_short_texts_are_learnt():
    words = [["awful", "broken", "rude", "slow", "dirty"], ["great", "lovely", "superb", "fast", "kind"]]
    texts = [f"it was {words[label][index % 5]}" for index, label in enumerate(LABELS[:20])]
    model = semisup.Classifier("self-training", network="tfidf").fit(texts, LABELS[:20])
    assert model.score([text.removeprefix("it ") for text in texts], LABELS[:20]) >= 0.8

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from toys import toy

import semisup
from semisup import Classifier
from semisup.base.clock import Clock
from semisup.data import cells
from semisup.data.columns import CategoryColumn, DateColumn, NumberColumn, TextColumn, fit_column
from semisup.data.schema import read_inputs
from semisup.data.tables import fit_table
from semisup.data.tfidf import Tfidf


def column(values):
    values = pd.Series(values, name="x")
    return fit_column(values, np.arange(len(values))), values


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1.5", " 2 ", "", "1e3"], [1.5, 2, np.nan, 1000]),
        (["1,5", "2", "NA", "1.000,25"], [1.5, 2, np.nan, 1000.25]),
        (["1,500", "2", "?", "1,000.25"], [1500, 2, np.nan, 1000.25]),
        (["$3", "−4", "(5)", "6 %", "1 000", "7-", "８", "#DIV/0!"], [3, -4, -5, 6, 1000, -7, 8, np.nan]),
        (["TRUE", "false", None], [1, 0, np.nan]),
        (pd.array([1, None], dtype="Int64"), [1, np.nan]),
    ],
)
def test_numbers_as_people_write_them(values, expected):
    fitted, values = column(values)
    np.testing.assert_array_equal(fitted.encode(values)[:, 0], expected)


def test_a_decimal_comma_in_one_column_holds_for_the_others():
    frame = pd.DataFrame({"price": ["1,5", "2,25"], "count": ["12.000", "3"], "plain": ["0.5", "1.25"]})
    assert [cells.numbers(frame[name], cells.decimal_mark(frame))[0][0] for name in frame] == [1.5, 12000, 0.5]


def test_spellings_of_one_category_agree():
    assert column(["Zürich", "ZU\u0308RICH ", "a", "A"] * 5)[0].categories == ["A", "a", "zürich"]


def test_training_settles_what_a_lone_cell_means():
    assert column(["1,5", "2,25"])[0].encode(pd.Series(["1,234"])).item() == 1.234
    assert column(["1.5", "2.25"])[0].encode(pd.Series(["1,234"])).item() == 1234
    assert column(["13/02/1970", "14/02/1970"])[0].encode(pd.Series(["02/01/1970"]))[0, 0] == 1


@pytest.mark.parametrize(
    "values",
    [
        ["1970-01-02", "1970-01-14T00:00:00Z"],
        ["02.01.1970", "14.01.1970"],
        ["1/2/1970", "1/14/1970"],
        ["1/2/70", "1/14/70"],
        ["Jan 2, 1970", "14 January 1970"],
        pd.to_datetime(["1970-01-02", "1970-01-14"]),
        pd.to_datetime(["1970-01-02", "1970-01-14"]).date,
    ],
)
def test_dates_as_people_write_them(values):
    fitted, values = column(values)
    assert fitted.encode(values)[:, 0].tolist() == [1, 13]


def test_dates_that_could_go_either_way_are_refused():
    with pytest.raises(ValueError, match="'01/02/2024' may have the day or the month first"):
        column(["01/02/2024", "03/04/2024"])


def test_columns_in_one_unit_share_a_scale_and_others_keep_their_own():
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(1, 6, (200, 8)), 1 + (np.arange(200) == 0), rng.normal(0, 1000, 200)]
    spreads = fit_table(read_inputs(X)[1], np.arange(200), Clock())[1].values.std(0)
    assert spreads[8] < 0.1
    assert spreads[[0, 9]].tolist() == pytest.approx([1, 1], abs=0.15)


def test_a_stray_word_among_numbers_is_a_gap_and_a_column_of_them_an_error():
    fitted, values = column([*map(str, range(30)), "ten"])
    with pytest.warns(UserWarning, match="'ten'"):
        assert np.isnan(fitted.encode(values)[-1, 0])
    with pytest.raises(ValueError, match="holds numbers, but also 'ten'"):
        fitted.encode(values[-1:])


@pytest.fixture
def raw():
    texts, y, truth = toy("text", rows=120, labels=8)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "amount": np.where(rng.random(120) < 0.2, np.nan, 1e6 * truth),
            "city": np.where(rng.random(120) < 0.2, None, np.array(["Rio de Janeiro", "Oslo", "NA"])[truth]),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(400 * truth, "D"),
            "note": texts,
            "key": [f"k{row}" for row in range(120)],
            "empty": None,
        }
    )
    return frame.set_axis(rng.permutation(120)), y, truth


def test_a_raw_table_trains_saves_and_matches_columns_by_name(raw, tmp_path):
    frame, y, truth = raw
    model = Classifier("fixmatch", steps=150, random_state=0).fit(frame, y)
    kinds = [type(scaled.column) for scaled in model.model_.preparation.columns]
    assert kinds == [NumberColumn, CategoryColumn, DateColumn, TextColumn, CategoryColumn, CategoryColumn]
    assert model.score(frame, truth) > 0.95
    model.save(tmp_path)
    shuffled = frame[frame.columns[::-1]].assign(extra=1).rename(columns={"city": " City"})
    np.testing.assert_array_equal(semisup.load(tmp_path).predict_proba(shuffled), model.predict_proba(frame))
    assert model.predict(frame.assign(city="Atlantis", empty="news")[:3]).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="no column 'joined'"):
        model.predict(frame.drop(columns="joined"))


@pytest.mark.parametrize("name", ["amount", "city", "joined", "note"])
def test_each_kind_of_column_carries_its_signal(raw, name):
    frame, y, truth = raw
    frame = frame[[name]].assign(constant=1.0)
    assert Classifier("supervised", steps=150, random_state=0).fit(frame, y).score(frame, truth) > 0.8


@pytest.mark.parametrize("convert", [torch.tensor, np.ndarray.tolist, scipy.sparse.coo_matrix, pd.DataFrame])
def test_tables_in_other_containers(convert):
    X, y, truth = toy("tables")
    assert Classifier("fixmatch", steps=100, random_state=0).fit(convert(X), y).score(convert(X), truth) > 0.9


@pytest.mark.parametrize("convert", [list, tuple, np.array, pd.Series, lambda texts: pd.DataFrame({"text": texts})])
def test_texts_in_other_containers(convert):
    assert read_inputs(convert(["one text", "two"]))[1].values == ["one text", "two"]


def test_columns_of_vectors_tags_and_durations():
    frame = pd.DataFrame(
        {"v": [np.array([1.0, 2.0]), None], "tags": [["a"], ["b", "c"]], "took": pd.to_timedelta([1, 2], "min")}
    )
    table = read_inputs(frame)[1].values
    assert table.iloc[0].to_dict() == {"v_0": 1, "v_1": 2, "tags": "a", "took": 60}
    assert table.iloc[1].fillna("gap").tolist() == ["gap", "gap", "b c", 120]


def test_gaps_among_texts_are_empty_and_text_columns_are_joined():
    assert read_inputs(["a", None, np.nan])[1].values == ["a", "", ""]
    titles, bodies = toy("text")[0], toy("text", seed=1)[0]
    assert read_inputs(pd.DataFrame({"title": titles, "body": bodies}))[1].values[0] == f"{titles[0]} {bodies[0]}"
    assert cells.are_free_text(pd.Series(["今日はとても良い天気ですね", "明日は雨が降るでしょうか"]))


def test_words_are_found_in_any_script():
    assert Tfidf.fit([f"Café 天気 हिन्दी {index}" for index in range(5)]).words == ["café", "हिन्दी", "天", "気"]


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([], "no rows"),
        (pd.DataFrame({"image": [{"bytes": b""}]}), "nested or binary"),
        ("one text", "must hold rows"),
        (np.zeros(5), "Reshape your data"),
        ([[1, 2], [3]], "differ in shape"),
        (["a.jpg", "b.PNG"], r"pathlib\.Path"),
        (np.zeros((2, 5, 8, 8)), "C of 1, 3 or 4"),
        (np.full((2, 8, 8), np.nan), "NaN or infinite pixels"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "Several columns of X are named 'a'"),
    ],
)
def test_bad_inputs_are_named(X, message):
    with pytest.raises(ValueError, match=message):
        read_inputs(X)


def test_a_few_wild_values_do_not_squash_the_rest_of_their_column():
    values = np.random.default_rng(0).normal(size=(1000, 1))
    values[:3] = 1e6
    _, rows = fit_table(read_inputs(values)[1], np.arange(1000), Clock())
    assert rows.values[3:].std() == pytest.approx(1, abs=0.1)
    assert rows.values[:3].unique().tolist() == [10]


@pytest.mark.parametrize(("distinct", "is_text"), [(60, False), (200, False), (900, True)])
def test_names_of_two_words_are_categories_while_they_repeat(distinct, is_text):
    assert cells.are_free_text(pd.Series([f"Shop {row % distinct}" for row in range(1800)], dtype="str")) == is_text

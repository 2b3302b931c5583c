import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from semisup.data.labels import find_classes, read_labels
from semisup.data.structured_labels import parse_label_lists, unwrap_label_lists

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")


@pytest.mark.parametrize(
    ("y", "classes", "codes"),
    [
        ([0, 1, -1], [0, 1], [0, 1, -1]),
        (np.array([0.0, 1.0, -1.0]), [0.0, 1.0], [0, 1, -1]),
        (torch.tensor([2, -1, 1]), [1, 2], [1, -1, 0]),
        ([-1, 1, None], [-1, 1], [0, 1, -1]),
        ([-1, 1, 1], [-1, 1], [0, 1, 1]),
        (np.array([-1, 0, np.nan]), [-1.0, 0.0], [0, 1, -1]),
        (["b", "", "a", None, np.nan], ["a", "b"], [1, -1, 0, -1, -1]),
        (["NA", "None", "-1"], ["-1", "NA", "None"], [1, 2, 0]),
        (["a", "b", -1], ["a", "b"], [0, 1, -1]),
        ([True, None, False], [False, True], [1, -1, 0]),
        ([1, 1.0, 2], [1, 2], [0, 0, 1]),
        (np.array([b"a", b"", b"b"]), ["a", "b"], [0, -1, 1]),
        (pd.Series([3, None, 10], dtype="Int64", index=[7, 8, 9]), [3, 10], [0, -1, 1]),
        (["a", " ", "b"], ["a", "b"], [0, -1, 1]),
        (["a", "unlabeled", "b", "Unlabelled", "no_label"], ["a", "b"], [0, -1, 1, -1, -1]),
        ([["billing"], [], ["tech"], None, "tech"], ["billing", "tech"], [0, -1, 1, -1, 1]),
        (pd.Series([np.array([2]), np.array([]), (1,), {2}]), [1, 2], [1, -1, 0, 1]),
        (pd.Series(["x", None, "y"], dtype="category"), ["x", "y"], [0, -1, 1]),
    ],
)
def test_which_rows_are_unlabelled(y, classes, codes):
    found, numbers = read_labels(y, len(y))
    assert [(type(value), value) for value in found.array.tolist()] == [(type(value), value) for value in classes]
    assert numbers.tolist() == codes


def test_unlabeled_value_replaces_minus_one():
    classes, codes = read_labels([-1, 0, 1, 0], 4, unlabeled_value=0)
    assert (classes.values, codes.tolist()) == ([-1, 1], [0, -1, 1, -1])


def test_labels_to_score_follow_the_models_classes():
    for training, expected in (([0, 1, -1], [1]), ([-1, 1, None], [0, 1])):
        labeled, _ = read_labels(training, 3)[0].encode([-1, 1], 2)
        assert labeled.tolist() == expected
    with pytest.raises(ValueError, match="none of the model's classes"):
        read_labels(["a", "b"], 2)[0].encode([0, 1], 2)


@pytest.mark.parametrize(
    ("y", "rows", "message"),
    [
        ([None, None], 2, "No row has a label"),
        ([-1, -1], 2, "No row has a label"),
        (["a", None, "a"], 3, "only one class, 'a'"),
        ([0, 1], 3, "X has 3 rows but y has 2"),
        (np.eye(2), 2, "one label per row"),
        (np.linspace(0, 1, 30), 30, "look like measurements"),
    ],
)
def test_bad_labels_are_named(y, rows, message):
    with pytest.raises(ValueError, match=message):
        read_labels(y, rows)


CLASSES = ["cat", "dog"] * 10


@pytest.mark.parametrize("marker", ["unknown", "None", "NA", "nan", "-", "N/A", "?", "-1", -1, "-999"])
@pytest.mark.parametrize("empty_count", [1, 100])
def test_a_marker_on_most_labels_needs_an_answer(marker, empty_count):
    y = CLASSES + [marker] * 80 + [None] * empty_count
    with pytest.raises(ValueError, match=r"80 of .* rows have the label .*--unlabeled-value=''"):
        read_labels(y, len(y))
    assert (read_labels(y, len(y), marker)[1] >= 0).sum() == 20
    assert marker in read_labels(y, len(y), "")[0].values


def test_each_of_several_markers_needs_an_answer():
    y = [*CLASSES, "?", "N/A", "unlabeled"]
    with pytest.raises(ValueError, match="label 'N/A'"):
        read_labels(y, len(y), "?")
    assert read_labels(y, len(y), ["?", "N/A"])[0].values == ["cat", "dog"]
    assert read_labels(y, len(y), ["?", ""])[0].values == ["N/A", "cat", "dog", "unlabeled"]


@pytest.mark.parametrize(
    "y",
    [
        ["none", "mild", "severe"] * 10,
        ["none"] * 12 + ["mild", "severe"] * 4 + [None] * 80,
        ["none"] * 90 + ["defect"] * 10,
        ["NA", "EU", "ASIA", None] * 5,
        ["+", "-", "-", "-", "0"],
        [-1] * 90 + [1] * 9 + [None],
        [-1, 0, 1] * 30 + [None],
    ],
)
def test_classes_that_resemble_markers_are_kept(y):
    assert set(read_labels(y, len(y))[0].values) == set(y) - {None}


def test_a_possible_marker_on_few_rows_gets_a_warning():
    with pytest.warns(UserWarning, match="'unknown' is read as a class"):
        read_labels(CLASSES + ["unknown"] * 5, 25)


def test_markers_in_labels_to_score():
    classes = read_labels(CLASSES, 20)[0]
    assert classes.encode(["cat", "unlabeled", "unknown", "dog"], 4)[1].tolist() == [0, 2, 1]
    for y in (["cat", "dog", "?"], ["cat", "dog", "None", "None", "None"]):
        with pytest.raises(ValueError, match="may mark unlabelled rows"):
            classes.encode(y, len(y))


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (["cat", "Cat", "cat", "DOG", "DOG", "dog "], ["cat", "cat", "cat", "DOG", "DOG", "DOG"]),
        (["yes", "no", "No"], ["yes", "no", "no"]),
        (["caf\u00e9", "cafe\u0301", "bar"], ["caf\u00e9", "caf\u00e9", "bar"]),
        (["a", "A", "space"], None),
        (["AA", "Aa", "aa"], None),
        (["AaBb", "AABb", "AABB", "aabb"], None),
        (["01", "1"], None),
    ],
)
def test_spellings_of_a_class_are_merged_unless_they_are_codes(y, expected):
    classes, targets = read_labels(y, len(y))
    assert classes.array[targets].tolist() == (expected or y)


def test_other_spellings_match_the_training_classes():
    classes = read_labels(["cat", "dog", "07", "a", "A"], 5)[0]
    _, targets = classes.encode(["Cat", " DOG", 7, "A", "a", "bird"], 6)
    assert targets.tolist() == [*(classes.values.index(name) for name in ("cat", "dog", "07", "A", "a")), 5]
    assert read_labels(CLASSES, 20)[0].shares({"Dog": 3, "CAT": 1}).tolist() == [0.25, 0.75]


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.one_of(st.none(), st.text("ab,'\"[] \\", min_size=1)), min_size=1, max_size=5))
def test_list_literals_round_trip(labels):
    written = pd.Series([repr([] if label is None else [label]) for label in labels])
    assert unwrap_label_lists(parse_label_lists(written).to_numpy(object)).tolist() == labels


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text("aAbB ", min_size=1, max_size=4).filter(str.strip), min_size=1, max_size=8))
def test_a_row_gets_a_spelling_of_its_own_label_in_any_row_order(y):
    classes, targets = find_classes(y, len(y), None)
    assert [name.lower().split() for name in classes.array[targets]] == [label.lower().split() for label in y]
    assert find_classes(y[::-1], len(y), None)[0] == classes

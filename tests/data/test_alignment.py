import pandas as pd
import pytest
from toys import toy

from semisup import Classifier, Clusterer, Regressor
from semisup.data.alignment import align_to_rows

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")
DATES = pd.date_range("2024-01-01", periods=4)


def align_values(row_index, value_index):
    return align_to_rows(pd.DataFrame({"x": 0}, row_index), pd.Series([1, 2, 3], value_index)).tolist()


@pytest.mark.parametrize(
    "index",
    [pd.Index(list("abc")), pd.Index([10, 20, 30]), DATES[:3], pd.MultiIndex.from_arrays([list("aab"), [1, 2, 1]])],
)
def test_the_same_index_in_another_order_is_aligned(index):
    assert align_values(index[[2, 0, 1]], index) == [3, 1, 2]


@pytest.mark.parametrize(
    ("row_index", "value_index"),
    [
        ([2, 0, 1], [2, 0, 1]),
        ([0, 0, 1], [0, 0, 1]),
        ([7, 0, 1], [0, 1, 2]),
        (list("abc"), [0, 1, 2]),
        (list("abc"), list("xyz")),
        (DATES[:-1], DATES[1:]),
    ],
)
def test_other_indexes_are_paired_by_position(row_index, value_index):
    assert align_values(row_index, value_index) == [1, 2, 3]


@pytest.mark.parametrize(
    ("row_index", "value_index"), [([2, 0, 1], [0, 1, 2]), (list("aab"), list("aba")), (list("abc"), list("bcd"))]
)
def test_an_ambiguous_pairing_is_refused(row_index, value_index):
    with pytest.raises(ValueError, match=r"y\.reindex\(X\.index\).*y\.to_numpy\(\)"):
        align_values(row_index, value_index)


def test_estimators_align_every_per_row_argument():
    values, partial_labels, true_labels = toy("tables")
    index = [f"row{number}" for number in range(len(values))]
    X = pd.DataFrame(values, index).sample(frac=1, random_state=0)
    y, true_labels = pd.Series(partial_labels, index), pd.Series(true_labels, index)
    expected = true_labels[X.index].to_numpy()

    model = Classifier("poisson").fit(X, y, test=(X + 0.01, true_labels), allowed=true_labels)
    assert model.transduction_.tolist() == expected.tolist()
    assert model.test_scores_["accuracy"] > 0.9
    is_class_0 = true_labels == 0
    assert model.score(X, true_labels.where(is_class_0, 0), sample_weight=is_class_0) > 0.9
    assert Regressor(coverage=None).fit(X, true_labels).transduction_.tolist() == expected.tolist()
    assert (Clusterer("seeded-kmeans").fit(X, y).labels_ == expected).mean() > 0.9
    with pytest.raises(ValueError, match="X and groups"):
        Classifier("poisson").fit(X, y, groups=true_labels.set_axis([*index[1:], "other"]))

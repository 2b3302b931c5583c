import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from semisup.data.labels import Classes
from semisup.estimators.scoring import scores


@pytest.mark.parametrize("weights", [None, np.array([5.0, 1, 1, 3, 1])])
def test_balanced_accuracy_is_scikit_learns_with_and_without_weights(weights):
    truth, guessed = np.array([0, 0, 1, 1, 3]), np.array([0, 1, 1, 0, 3])
    found = scores(Classes(list("abcd"), "|O"), guessed, truth, weights)["balanced_accuracy"]
    assert found == pytest.approx(balanced_accuracy_score(truth, guessed, sample_weight=weights))

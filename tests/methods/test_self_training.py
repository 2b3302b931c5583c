import numpy as np
import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import LogisticRegression
from toys import make_run, toy

import semisup
from semisup import Classifier
from semisup.data.rows import Rows
from semisup.learners.linear import logistic_steps
from semisup.learners.scikit import as_predictor
from semisup.losses.targets import bias_for_shares
from semisup.methods import SelfTraining


def test_an_unreachable_threshold_gives_the_supervised_model():
    run = make_run()
    alone = LogisticRegression().fit(run.data.rows.matrix(run.data.labeled), run.data.targets[run.data.labeled])
    predictor = run.execute(SelfTraining(learner=LogisticRegression(), threshold=1.1).run)
    np.testing.assert_allclose(
        predictor.scores(run.data.rows).softmax(-1), alone.predict_proba(run.data.rows.values), atol=1e-5
    )


def test_labels_travel_along_a_chain_round_by_round():
    rows, targets = np.r_[np.arange(10.0), 12][:, None], [0, *[-1] * 9, 1]

    def reached(rounds):
        run, learner = make_run(rows, targets, classes=2), GaussianProcessClassifier(RBF(1.0, "fixed"))
        predictor = run.execute(SelfTraining(learner=learner, guess_weight=None, threshold=0.54, rounds=rounds).run)
        return predictor.scores(run.data.rows).softmax(-1)[:, 0]

    assert reached(1)[9] < 0.5 < reached(20)[9]
    assert reached(20)[10] < 0.5


def test_the_two_rules_of_selection():
    first = torch.tensor([0.99, 0.9, 0.8, 0.7, 0.4, 0.45])
    probabilities, earlier = torch.stack([first, 1 - first], 1), torch.tensor([1, -1, -1, -1, -1, -1])
    assert SelfTraining(threshold=0.8).select(probabilities, earlier, 0.5).tolist() == [1, 0, 0, -1, -1, -1]
    assert SelfTraining(final_share=1).select(probabilities, earlier, 0.5).tolist() == [0, 0, -1, -1, 1, -1]


def test_a_classs_guesses_weigh_no_more_than_its_labels():
    targets = torch.tensor([0, 0, 1, *[0] * 8, 1])
    assert SelfTraining(guess_weight=1).weights(targets, given=3).tolist() == [1, 1, 1, *[0.25] * 8, 1]


@pytest.mark.parametrize("learner", ["trees", RandomForestClassifier(5, min_samples_leaf=2)])
def test_trees_are_saved_as_arrays(learner, tmp_path):
    X, y, truth = toy("tables")
    Classifier(SelfTraining(learner=learner, rounds=2), random_state=0).fit(X, y).save(tmp_path)
    assert semisup.load(tmp_path).score(X, truth) > 0.85


def test_other_learners_work_but_say_that_they_cannot_be_saved(tmp_path):
    X, y, truth = toy("tables")
    model = Classifier(SelfTraining(learner=GaussianProcessClassifier(), rounds=1)).fit(X, y)
    assert model.score(X, truth) > 0.9
    with pytest.raises(ValueError, match="cannot be saved"):
        model.save(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_forest_as_arrays_votes_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 5)).astype(np.float32), rng.integers(4, size=600)
    forest = RandomForestClassifier(20, min_samples_leaf=2).fit(X[:400], y[:400])
    votes = as_predictor(forest).scores(Rows(torch.from_numpy(X), "columns")).exp()
    np.testing.assert_allclose(votes - 0.1 / 4, forest.predict_proba(X), atol=1e-5)


def test_the_quick_logistic_solver_converges_to_scikit_learns():
    X, _, truth = toy("tables")
    points = torch.tensor(X / 8).float()
    weights = logistic_steps(points, torch.eye(3)[truth], torch.ones(90), 0.01, 200)
    with_ones = np.c_[points, np.ones(90)]
    expected = LogisticRegression(alpha=0.01 * 90, fit_intercept=False, tol=1e-8).fit(with_ones, truth).coef_.T
    np.testing.assert_allclose(weights, expected, atol=2e-3)


def test_a_bias_brings_probabilities_to_given_shares():
    scores, shares = torch.randn(500, 3), torch.tensor([0.7, 0.2, 0.1])
    torch.testing.assert_close(
        (scores + bias_for_shares(scores, shares)).softmax(-1).mean(0), shares, atol=1e-3, rtol=0
    )

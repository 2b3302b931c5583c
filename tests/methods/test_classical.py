import math

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
import torch
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.svm import LinearSVC
from toys import close, make_run, toy

import semisup
from semisup import Classifier, methods
from semisup.learners.linear import LinearPredictor
from semisup.learners.vote import Vote
from semisup.methods.classical.co_training import settled, surest
from semisup.methods.classical.tri_training import bootstrap, offered, pair_error
from semisup.methods.classical.tsvm import balanced_signs, objective

WRAPPERS = [methods.SelfTraining, methods.CoTraining, methods.TriTraining]


def test_one_view_teaches_the_other_a_cluster_that_it_had_no_label_in():
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    far = np.arange(400) >= 200  # in the second view, these lie beyond the other class's labels
    X = np.stack([4 * truth, np.where(far, 12 - 20 * truth, 4 * truth)], 1) + rng.normal(0, 0.2, (400, 2))
    run = make_run(X, np.where(np.arange(400) < 6, truth, -1), "raw", classes=2)
    learner = KNeighborsClassifier(6, weights=lambda distances: np.exp(-distances / 8))
    method = methods.CoTraining(views=[[0], [1]], learner=make_pipeline(learner), pool=3)
    second_view = run.execute(method.run).members[1]
    assert (second_view.scores(run.data.rows).argmax(1).numpy() == truth)[far].mean() > 0.9


def test_co_training_picks_in_the_class_ratio_and_drops_disputed_rows():
    first = torch.tensor([0.9, 0.99, 0.2, 0.1, 0.3, 0.4])
    assert surest(torch.stack([first, 1 - first], 1), torch.tensor([1, 3])).tolist() == [-1, 0, 1, 1, 1, -1]
    assert settled(torch.tensor([0, 0, -1, 1, -1]), torch.tensor([0, 1, 1, -1, -1])).tolist() == [0, -1, 1, 1, -1]


def test_views_name_columns_and_a_category_stays_whole():
    X, y, truth = toy("tables")
    frame = pd.DataFrame({"kind": np.array(list("abc"))[truth], "a": X[:, 0], "unused": X[:, 1], "b": X[:, 2]})
    for views in ([["kind"], ["a", "B"]], [0, [1, 3]]):
        members = Classifier(methods.CoTraining(views=views, rounds=1)).fit(frame, y).model_.predictor.members
        assert [member.features.tolist() for member in members] == [[0, 1, 2], [3, 5]]
    for views, message in (([["kind"], ["c"]], "no column 'c'"), ([[0], [4]], "0 to 3"), ("kind", "two lists")):
        with pytest.raises(ValueError, match=message):
            Classifier(methods.CoTraining(views=views)).fit(frame, y)


def test_views_name_the_right_columns_beside_encoded_text(text_encoder):
    (X, y, _), texts = toy("tables"), toy("text")[0]
    frame = pd.DataFrame({"note": texts, "a": X[:, 0], "b": X[:, 2]})
    method = methods.CoTraining(views=[["note"], ["a", "b"]], rounds=1)
    text, columns = Classifier(method, network=text_encoder).fit(frame, y).model_.predictor.members
    assert columns.features.tolist() == [1, 2]
    assert text.features.tolist() == list(range(3, 3 + 32))


def test_tri_training_offers_only_agreed_rows_and_only_while_the_noise_falls():
    first, second = torch.tensor([0] * 100 + [1] * 10), torch.zeros(110, dtype=torch.long)
    assert offered(first, second, 0.0, 0.5, 0)[0].tolist() == list(range(100))
    thinned, _ = offered(first, second, 0.1, 0.2, 20)
    assert len(thinned.unique()) == 39
    assert thinned.max() < 100
    assert not len(offered(first, second, 0.19, 0.2, 10)[0]), "no larger set keeps the inequality"
    assert not len(offered(first, second, 0.1, 0.2, 100)[0]), "the set has to grow"
    assert pair_error(torch.tensor([0, 0, 1, 1]), torch.tensor([0, 0, 0, 0]), torch.tensor([0, 1, 0, 0])) == 0.5


def test_a_bootstrap_loses_no_class_and_two_votes_beat_one_sure_one():
    labels = torch.tensor([2, 0, 0, 1, *[0] * 50])
    sample = bootstrap(labels)
    assert labels[sample].bincount().tolist() == [52, 1, 1]
    assert len(sample.unique()) < 50
    members = [LinearPredictor(torch.tensor([[0.0, 0]] * 6 + [[gap, 0]])) for gap in (0.1, 0.1, -50)]
    assert not Vote(members).scores(make_run().data.rows).argmax(1).any()


def two_gaussians():
    rng, truth = np.random.default_rng(0), np.arange(2000) % 2
    X = rng.normal(size=(2000, 2)) + np.array([[-2, 0], [2, 0]])[truth]
    X[:4] = [[-1, 1], [1, 0], [-2, 0], [3, 1]]
    return make_run(X, np.where(np.arange(2000) < 4, truth, -1), "raw", classes=2)


@pytest.mark.parametrize("distribution", ["full", "tied", "diagonal"])
def test_em_climbs_and_moves_the_means_to_the_truth(distribution):
    def means(weight):
        return run.execute(methods.EMMixture(distribution=distribution, weight=weight, ridge=0.01).run).means

    run = two_gaussians()
    close(means(0), [[-1.5, 0.5], [2, 0.5]])
    close(means(1), [[-2, 0], [2, 0]], 0.15)
    assert np.diff([point["objective"] for point in run.curves]).min() > -1e-4


@pytest.mark.parametrize("distribution", ["full", "tied", "diagonal"])
def test_the_gaussians_are_scipys(distribution):
    X, _, truth = toy("tables")
    run = make_run(X, truth, "raw")
    scores = run.execute(methods.EMMixture(distribution=distribution, ridge=0.1).run).scores(run.data.rows)
    own = np.stack([np.cov(X[truth == k].T, bias=True) for k in range(3)])
    covariances = {"full": own, "tied": [own.mean(0)] * 3, "diagonal": own * np.eye(6)}[distribution]
    ridge = 0.1 * X.var(0).mean() * np.eye(6)
    expected = [
        scipy.stats.multivariate_normal(X[truth == k].mean(0), covariances[k] + ridge).logpdf(X) for k in range(3)
    ]
    close(scores - 3 * math.log(2 * math.pi), np.stack(expected, 1) - math.log(3), 1e-3)


def test_em_on_word_counts_starts_as_naive_bayes_and_improves_on_it():
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    topics = rng.dirichlet(np.full(300, 0.5), 3)
    X = scipy.sparse.csr_array(np.stack([rng.multinomial(20, topics[label]) for label in truth]))
    y = np.where(np.arange(600) < 6, truth, -1)
    alone = Classifier(methods.EMMixture(weight=0, smoothing=1)).fit(X, y)
    close(alone.predict_proba(X), MultinomialNB().fit(X[:6], y[:6]).predict_proba(X))
    model = Classifier(methods.EMMixture.paper()).fit(X, y)
    assert model.score(X, truth) > alone.score(X, truth) + 0.1
    assert model.curves_["objective"].diff().min() > -1e-3


def test_tsvm_loss_is_one_on_the_boundary_and_nothing_beyond_the_margin():
    points, slope = (
        np.array([[0.0], [1], [-3], [0.5]], dtype=np.float32),
        torch.tensor([[1.0], [0]], requires_grad=True),
    )
    signs = balanced_signs(torch.from_numpy(points), torch.tensor([0.75]))
    assert signs.flatten().tolist() == [1, 1, -1, 1]
    value, gradient = objective(points, signs, torch.tensor([2.0, 5, 5, 4]), slope.detach())
    close(value, 0.5 + 2 * 1 + 4 * 0.25)
    close(gradient, [[1 - 2 * 4 * 0.5 * 0.5], [-2 * (2 + 4 * 0.5)]])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_tsvm_turns_its_boundary_into_the_gap_and_keeps_the_shares(kernel):
    rng, truth = np.random.default_rng(0), np.arange(400) % 2
    X = np.stack([rng.uniform(-1.7, 1.7, 400), 2 * truth - 1 + rng.normal(0, 0.15, 400)], 1)
    X[:2] = [[-0.8, -1], [0.8, 1]]

    def guesses(weight):
        run = make_run(X, np.where(np.arange(400) < 2, truth, -1), "raw", classes=2)
        return (
            run.execute(methods.TSVM(kernel=kernel, cost=100, weight=weight).run)
            .scores(run.data.rows)
            .argmax(1)
            .numpy()
        )

    assert (guesses(0) == truth).mean() < 0.9
    assert (guesses(1) == truth).mean() > 0.99


@pytest.mark.parametrize("method", WRAPPERS)
@pytest.mark.parametrize(
    "learner",
    [HistGradientBoostingClassifier(min_samples_leaf=1, max_iter=10), make_pipeline(MaxAbsScaler(), LinearSVC())],
)
def test_any_classifier_can_be_the_learner_even_on_sparse_rows(method, learner, tmp_path):
    X, y, truth = toy("text", labels=8)
    model = Classifier(method(learner=learner, rounds=2), network="tfidf", random_state=0).fit(X, y)
    assert model.score(X, truth) > 0.85
    with pytest.raises(ValueError, match="cannot be saved"):
        model.save(tmp_path)


@pytest.mark.parametrize("method", WRAPPERS)
def test_trees_are_saved(method, tmp_path):
    X, y, _ = toy("tables")
    model = Classifier(method(learner="trees", rounds=1)).fit(X, y)
    model.save(tmp_path)
    np.testing.assert_array_equal(semisup.load(tmp_path).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("name", ["co-training", "tri-training", "em-mixture", "tsvm"])
def test_wide_sparse_rows_stay_sparse(name, monkeypatch):
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    words = 1000 * (10 * truth[:, None] + rng.integers(10, size=(600, 8)))
    X = scipy.sparse.csr_array((np.ones(4800), (np.arange(600).repeat(8), words.flatten())), shape=(600, 30_000))
    monkeypatch.setattr(scipy.sparse.csr_array, "toarray", None)
    assert Classifier(name).fit(X, np.where(np.arange(600) < 12, truth, -1)).score(X, truth) > 0.9

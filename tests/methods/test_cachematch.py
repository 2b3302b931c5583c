import numpy as np
import pytest
import torch
import torch.nn.functional as F
from toys import close, identity, make_run, toy

import semisup
from semisup.augment.views import Views
from semisup.auto.on_photos import keep_their_classes
from semisup.engine.plan import Plan
from semisup.engine.sampler import Batch
from semisup.estimators.catalogue import METHODS
from semisup.methods.hybrid.cachematch import CacheMatch, CacheStage, LabelsStage
from semisup.networks.photo_cnn import whitening_filters

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")
# Rows are their own scores. Two are labelled, four lean to class 0 and two, weakly, to class 1.
SCORES = torch.tensor([[1.0, 0], [0, 1], [4, 0], [3, 0], [2, 0], [1, 0], [0, 0.4], [0, 0.2]])


def stage_of(prior=None, **settings):
    run = make_run(SCORES, [0, 1, *[-1] * 6], identity(2), classes=2)
    run.data.class_prior, method = prior, CacheMatch(**settings)
    stage = CacheStage(run, method, run.network(method))
    stage.augment = Views()
    stage.start_round(0)
    return stage


@pytest.mark.parametrize(("progress", "kept"), [(0.0, {2: 0, 3: 0, 6: 1}), (1.0, {2: 0, 3: 0, 4: 0, 5: 0, 6: 1, 7: 1})])
def test_it_draws_from_a_rising_share_of_each_class(progress, kept):
    index, guess = stage_of(last_share=1.0).draw_kept(500, progress)
    assert dict(zip(index.tolist(), guess.tolist(), strict=True)) == kept


def test_a_prior_moves_the_least_sure_rows_to_the_class_that_is_short():
    index, guess = stage_of(torch.tensor([0.5, 0.5]), last_share=1.0).draw_kept(500, 1.0)
    assert set(index[guess == 1].tolist()) == {5, 6, 7}


def test_a_new_guess_remembers_the_last_and_pushes_the_oldest_out():
    stage = stage_of(memory=0.25)
    before = stage.queue.tolist()
    stage.enqueue(torch.tensor([2]), torch.tensor([[0.0, 1.0]]))
    close(stage.guesses[2], 0.25 * SCORES[2].softmax(0) + torch.tensor([0, 0.75]))
    assert stage.queue.tolist() == [*before[1:], 2]


def test_the_loss_is_one_smoothed_mean_in_which_cached_guesses_stand_for_labels():
    stage = stage_of(first_share=0.1, last_share=0.1, unlabeled_ratio=2, queue=1)
    stage.guessed = 2
    (update,) = stage.step(Batch(SCORES[:1], torch.tensor([0]), SCORES[6:7], torch.tensor([0]), torch.tensor([6])), 0)
    close(update.loss, F.cross_entropy(SCORES[[0, 6, 6]], torch.tensor([0, 1, 1]), label_smoothing=0.1))


@pytest.mark.parametrize(("labels", "guessed"), [(4, 12), (30, 4), (39, 1)])
def test_a_few_unlabelled_rows_do_not_fill_every_step(labels, guessed):
    run = make_run(torch.rand(40, 2), [row % 2 if row < labels else -1 for row in range(40)], classes=2)
    stage = CacheStage(run, CacheMatch(), run.network(CacheMatch()))
    assert (stage.guessed, stage.labeled_count) == (guessed, 16 - guessed)


def test_images_are_small_at_first_and_the_plan_knows():
    run = make_run(torch.rand(6, 3, 32, 40), [0, 1, 2, -1, -1, -1], "small-cnn")
    stage = LabelsStage(run, CacheMatch())
    sizes = []
    stage.net.register_forward_pre_hook(lambda _, inputs: sizes.append(inputs[0].shape[2:]))
    run.fit("labels", stage)
    assert sizes == [(24, 30)] * 6 + [(32, 40)] * 4
    assert stage.phases == (0, 0.6, 1)


def test_whitened_patches_are_uncorrelated_and_of_one_size():
    torch.manual_seed(0)
    images = F.avg_pool2d(10 * torch.randn(200, 3, 26, 26), 3, 1)
    responses = F.conv2d(images, whitening_filters(images), stride=2).transpose(0, 1).flatten(1)
    close(responses @ responses.T / responses.shape[1], torch.eye(12), 0.01)


def test_a_mirror_is_trusted_only_if_every_class_clearly_stays_itself():
    targets = torch.arange(300) % 3
    assert keep_their_classes(5 * torch.eye(3)[targets], targets)
    assert not keep_their_classes(5 * torch.eye(3)[[0, 2, 1]][targets], targets)
    torch.manual_seed(0)
    twins = torch.tensor([[5.0, 0, 0], [0, 5, 5], [0, 5, 5]])[targets]
    assert sum(keep_their_classes(twins + torch.randn(300, 3), targets) for _ in range(100)) <= 8


def ramps(sideways, rows=200):
    """Noisy colour images that grow brighter to the left or right, or else to the top or bottom."""
    truth, slope = np.arange(rows) % 2, np.linspace(0, 150, 24)
    images = np.stack([slope, slope[::-1]])[truth][:, None, :, None] + np.random.default_rng(0).uniform(
        0, 100, (rows, 24, 24, 3)
    )
    return (images if sideways else images.swapaxes(1, 2)).astype(np.uint8), truth


@pytest.mark.parametrize(
    ("sideways", "flip", "used"), [(True, None, False), (False, None, True), (False, False, False)]
)
def test_auto_mirrors_photos_only_where_that_keeps_the_class(sideways, flip, used, monkeypatch, tmp_path):
    monkeypatch.setattr("semisup.auto.on_photos.FEWEST_LABELS", 100)
    monkeypatch.setattr("semisup.auto.on_photos._FEWEST_HELD_OUT", 20)
    monkeypatch.setattr("semisup.auto.on_photos._PROBE", 0.4)
    monkeypatch.setattr("semisup.auto.on_photos._PASSES_ALONE", 2)
    X, truth = ramps(sideways)
    model = semisup.Classifier(METHODS["auto"](flip=flip), network="small-cnn", steps=50, batch_size=4, random_state=0)
    findings = model.fit(X, np.where(np.arange(200) < 100, truth, -1)).training_["findings"]
    assert (findings["flips"], findings["estimate"]["labels"], model.training_["steps"]) == (used, 20, 50)
    assert (model.transduction_ == truth).mean() > 0.95
    model.save(tmp_path)
    np.testing.assert_array_equal(semisup.load(tmp_path).predict_proba(X), model.predict_proba(X))
    if used:
        np.testing.assert_allclose(model.predict_proba(X[:, :, ::-1].copy()), model.predict_proba(X), atol=1e-5)


def test_auto_gives_a_short_run_to_the_labels_and_plans_for_that(monkeypatch):
    monkeypatch.setattr("semisup.auto.on_photos.FEWEST_LABELS", 100)
    monkeypatch.setattr("semisup.auto.on_photos._FEWEST_HELD_OUT", 20)
    plans, fit_into = [], Plan.fit_into
    monkeypatch.setattr(Plan, "fit_into", lambda plan, clock: fit_into(plan, clock) or plans.append(plan))
    X, truth = ramps(True)
    model = semisup.Classifier(network="small-cnn", steps=20, time_budget=60, batch_size=4, random_state=0)
    with pytest.warns(UserWarning, match="just enough steps"):
        model.fit(X, np.where(np.arange(200) < 100, truth, -1))
    assert [cost.key for cost in plans[-1].costs] == ["mirror probe", "labels alone", ""]
    assert (model.training_["steps"], model.training_["findings"]["unlabeled_weight"]) == (20, 0)


@pytest.mark.full
@pytest.mark.parametrize("name", [n for n, m in METHODS.items() if m().trains_network("") and "images" in m.inputs])
def test_every_network_method_takes_the_network_for_photos(name):
    X, y, _ = toy("images", rows=30)
    y = np.where(y < 0, np.nan, y)
    estimator = semisup.Classifier if "classify" in METHODS[name].tasks else semisup.Regressor
    model = estimator(name, network="small-cnn", steps=6, batch_size=4).fit(X.repeat(4, 1).repeat(3, 2), y)
    assert np.isfinite(model.predicted(X).values).all()

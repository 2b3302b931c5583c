import numpy as np
import pytest
import torch
from torch import nn
from toys import toy, weights

import semisup
from semisup import Classifier
from semisup.base.placement import Placement
from semisup.data.rows import Rows
from semisup.networks.blueprint import Blueprint
from semisup.networks.modes import full_precision, held_statistics, noiseless, recompute_statistics
from semisup.networks.pretrained.bodies import TextBody


def build(name, shape=(3, 32, 32), precision="float32", **noise):
    return Blueprint.for_rows(name, Rows(torch.rand(4, *shape), "pixels"), 10).build(
        Placement(precision=precision), **noise
    )


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 21, 35), (4, 3, 2)])
@pytest.mark.parametrize("name", ["small-cnn", "cnn-13", "wrn-10-1", "mlp", "noisy-mlp"])
def test_any_image_size_gives_scores_and_a_gradient_for_every_parameter(name, shape):
    network = build(name, shape)
    scores = network(torch.rand(4, *shape))
    scores.square().sum().backward()
    assert scores.shape == (4, 10)
    assert all(parameter.grad.any() for parameter in network.parameters())


@pytest.mark.parametrize(("name", "millions"), [("wrn-28-2", 1.47), ("cnn-13", 3.12)])
def test_benchmark_networks_have_their_published_size(name, millions):
    assert round(len(weights(build(name))) / 1e6, 2) == millions


@pytest.mark.parametrize("noise", [{"dropout": 0.3}, {"stochastic_depth": 0.5}])
def test_noise_acts_in_training_only(noise):
    network, images = build("wrn-10-1", (3, 8, 8), **noise), torch.rand(16, 3, 8, 8)
    assert not torch.equal(network(images), network(images))
    with noiseless(network):
        assert torch.equal(network(images), network(images))
    assert network.training


def test_a_large_batch_keeps_its_order_when_it_passes_in_groups():
    network, images = build("small-cnn").eval(), torch.rand(341, 3, 32, 32)
    torch.testing.assert_close(network(images), torch.cat([network(part) for part in images.split(100)]))


def test_bfloat16_returns_float32_and_can_be_switched_off():
    network, images = build("small-cnn", precision="bfloat16"), torch.rand(8, 3, 32, 32)
    rough = network(images)
    with full_precision(network):
        exact = network(images)
    assert rough.dtype == torch.float32
    assert 0 < (rough - exact).abs().max() < 0.1 * exact.abs().max()


def test_statistics_can_be_held_and_recomputed():
    norm, batch = nn.Sequential(nn.Dropout(0.5), nn.BatchNorm1d(2)), 5 + torch.randn(100, 2)
    with held_statistics(norm):
        assert norm(batch).mean().abs() < 1e-5
    assert not norm[1].running_mean.any()
    recompute_statistics(norm, batch.chunk(2))
    torch.testing.assert_close(norm[1].running_mean, batch.mean(0))


def test_a_users_module_is_copied_and_loads_when_given_again(tmp_path):
    X = np.random.default_rng(0).normal(size=(200, 256))
    y = np.where(np.arange(200) < 20, X[:, 0] > 0, -1)
    module = nn.Sequential(nn.Linear(256, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))
    before = weights(module)
    model = Classifier("improved-gan", network=module, steps=10).fit(X, y)
    assert torch.equal(weights(module), before)
    assert module.training
    model.save(tmp_path)
    np.testing.assert_array_equal(semisup.load(tmp_path, network=module).predict_proba(X), model.predict_proba(X))
    with pytest.raises(ValueError, match="network=module"):
        semisup.load(tmp_path)
    with pytest.raises(ValueError, match="do not fit"):
        semisup.load(tmp_path, network=nn.Linear(256, 2))


def test_a_users_module_may_view_its_images_and_size_itself():
    class Lazy(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.linear = nn.Conv2d(3, 4, 3), nn.LazyLinear(3)

        def forward(self, images):
            return self.linear(self.convolution(images).view(len(images), -1))

    X, y, truth = toy("images")
    assert Classifier("supervised", network=Lazy(), steps=60, random_state=0).fit(X, y).score(X, truth) > 0.9


def test_a_users_module_of_the_wrong_size_is_named():
    X, y, _ = toy("tables")
    with pytest.raises(ValueError, match="returns 5 scores a row, but there are 3 classes"):
        Classifier("fixmatch", network=nn.Linear(6, 5)).fit(X, y)
    with pytest.raises(ValueError, match=r"fails on a batch of shape \(2, 6\)"):
        Classifier("fixmatch", network=nn.Linear(7, 3)).fit(X, y)


@pytest.mark.parametrize("finetune", [False, True])
@pytest.mark.parametrize(
    ("encoder", "kind"), [("text_encoder", "text"), ("timm_encoder", "images"), ("vit_encoder", "images")]
)
def test_pretrained_encoders_learn_and_load(encoder, kind, finetune, request, tmp_path):
    X, y, truth = toy(kind, labels=10)
    method = semisup.methods.FixMatch(learning_rate=0.003)
    model = Classifier(
        method, network=request.getfixturevalue(encoder), finetune=finetune, image_size=32, steps=80, random_state=0
    )
    assert model.fit(X, y).score(X, truth) > 0.85
    model.save(tmp_path)
    np.testing.assert_array_equal(semisup.load(tmp_path).predict_proba(X), model.predict_proba(X))
    assert any(name.startswith("body.0.model") for name in model.model_.predictor.weights) == finetune


def test_cached_features_are_reused_and_only_new_texts_are_encoded(text_encoder, monkeypatch):
    X, y, _ = toy("text")
    model, forward, encoded = (
        Classifier("fixmatch", network=text_encoder, steps=30, random_state=0),
        TextBody.forward,
        [],
    )
    first = model.fit(X, y).label_distributions_
    monkeypatch.setattr(
        TextBody, "forward", lambda self, tokens: (encoded.append(len(tokens)), forward(self, tokens))[1]
    )
    np.testing.assert_array_equal(model.fit(X, y).label_distributions_, first)
    assert encoded == []
    model.fit([*X, "moon goal", "", "team " * 500], [*y, -1, -1, -1])
    assert sum(encoded) == 1 + 3  # one probe for the width


def test_a_broken_cache_costs_only_time(text_encoder, monkeypatch, tmp_path):
    (tmp_path / "features.sqlite").write_text("no database at all" * 100)
    monkeypatch.setenv("SEMISUP_CACHE", str(tmp_path))
    X, y, truth = toy("text", labels=10)
    with pytest.warns(UserWarning, match="feature cache"):
        assert Classifier("supervised", network=text_encoder, steps=50).fit(X, y).score(X, truth) > 0.8


def test_an_encoder_for_the_other_kind_of_data_is_refused(text_encoder):
    with pytest.raises(ValueError, match="reads text, but the data is images"):
        Classifier(network=text_encoder).fit(*toy("images")[:2])


def test_a_model_that_cannot_be_downloaded_names_the_ways_on(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ValueError, match=r"could not be downloaded.*local model folder.*tfidf"):
        Classifier(network="nobody/no-such-model").fit(*toy("text")[:2])


@pytest.mark.download
@pytest.mark.parametrize(
    ("network", "kind"), [(None, "text"), ("resnet18", "images"), ("facebook/dinov2-small", "images")]
)
def test_models_from_the_hub(network, kind, tmp_path):
    X, y, truth = toy(kind, rows=30)
    model = Classifier("fixmatch", network=network, image_size=56, steps=100, random_state=0).fit(X, y)
    model.save(tmp_path)
    assert semisup.load(tmp_path).score(X, truth) > 0.9
    assert len(model.model_.preparation.encoder.revision) == 40

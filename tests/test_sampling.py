"""Generators that fit any rows, and the samples that users get from them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from torch.distributions import Bernoulli, Normal
from toys import close, offline, toy

import semisup
from semisup import Classifier
from semisup.base.errors import InputError
from semisup.data.rows import Rows
from semisup.estimators.sampling import sample
from semisup.methods.gan.localized_gan import LocalizedGAN
from semisup.methods.gan.triple_gan import TripleGAN
from semisup.methods.vae.infinite_vae import InfiniteVAE
from semisup.methods.vae.m1 import M1
from semisup.methods.vae.m1_m2 import M1M2
from semisup.methods.vae.m2 import M2
from semisup.methods.vae.revae import ReVAE
from semisup.methods.vae.sdgm import SDGM
from semisup.networks.generative import SavedGenerator
from semisup.networks.generator import Decoder, Generator
from semisup.networks.readers import RowNetwork
from semisup.networks.row_scale import RowScale
from semisup.report.samples import sample_grid, samples_section

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")
STORED = Path(__file__).parent / "saved_models" / "format-1"


def fitted(method, X, y, steps=2, **parameters):
    return Classifier(method, steps=steps, batch_size=8, random_state=0, device="cpu", **parameters).fit(X, y)


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 37, 50), (1, 3, 400), (4, 100, 100)])
@pytest.mark.parametrize("kind", [Generator, Decoder])
def test_the_networks_fit_any_image_and_a_saved_generator_makes_the_same_ones(shape, kind):
    scale, codes = RowScale.of(Rows(torch.rand(5, *shape), "pixels")), torch.randn(4, 2)
    generator = kind(scale, 2, 8)
    images = generator(codes)
    assert images.shape == (4, *shape)
    assert 0 <= images.min() <= images.max() <= 1
    assert RowNetwork(scale, 8, 5)(images).shape == (4, 5)
    assert torch.equal(SavedGenerator.of(generator).build()(codes), generator.eval()(codes))


def test_a_decoder_sums_a_bernoulli_for_each_flag_and_a_gaussian_for_each_number():
    rows = torch.tensor([[-1.0, 1, 7], [3, 2, 7], [3, 6, 7]])
    decoder, codes = Decoder(RowScale.of(Rows(rows, "columns")), 2, 8), torch.randn(3, 2)
    means, spread = decoder(codes), rows[:, 1].std(correction=0)
    flag = Bernoulli((means[:, 0] + 1) / 4).log_prob(torch.tensor([0.0, 1, 1]))
    number = Normal(means[:, 1], spread * decoder.deviation()[1]).log_prob(rows[:, 1]) + spread.log()
    close(decoder.surprise(codes, rows), -flag - number, 0.01)
    close(means[:, 2], [7, 7, 7])


@pytest.mark.parametrize("method", [M2, M1M2, SDGM, ReVAE, TripleGAN])
def test_a_loaded_model_makes_rows_of_the_class_asked_for(method, tmp_path):
    X, y, truth = toy("tables")
    model = fitted(method(hidden=32, latent=1, learning_rate=0.01), X + 100, y, steps=150, network="linear")
    model.save(tmp_path)
    labels = np.arange(90) % 3
    rows = sample(semisup.load(tmp_path).model_, 90, labels, random_state=0)
    np.testing.assert_array_equal(rows, sample(model.model_, 90, labels, random_state=0))
    centers = np.stack([X[truth == k].mean(0) + 100 for k in range(3)])
    assert (np.linalg.norm(rows[:, None] - centers, axis=2).argmin(1) == labels).mean() > 0.8


def test_a_table_comes_back_in_its_own_columns_and_units():
    rng, truth = np.random.default_rng(0), np.arange(120) % 2
    X = pd.DataFrame(
        {
            "price": np.where(rng.random(120) < 0.3, np.nan, 1000 + 500 * truth + 20 * rng.normal(size=120)),
            "colour": np.array(["red", "blue"])[truth],
            "id": [f"x{number}y" for number in range(120)],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(300 * truth + rng.integers(0, 20, 120), "D"),
            "doors": 3 + 2 * truth,
        }
    )
    model = fitted(M2(hidden=32, latent=1, learning_rate=0.01), X, np.array(["cheap", "dear"])[truth], steps=120)
    rows = sample(model.model_, 200, "dear", random_state=0)
    assert list(rows.columns) == list(X.columns)
    assert 1400 < rows["price"].median() < 1600
    assert 0.1 < rows["price"].isna().mean() < 0.5
    assert (rows["colour"] == "blue").mean() > 0.9
    assert rows["id"].isna().all()
    assert abs(rows["day"].median() - pd.Timestamp("2020-11-05")) < pd.Timedelta(days=50)
    assert set(rows["doors"]) <= {3, 5}
    assert model.score(rows, ["dear"] * 200) > 0.9


def test_free_text_stays_empty_beside_the_columns_that_can_be_made(text_encoder):
    texts, y, truth = toy("text")
    X = pd.DataFrame({"note": texts, "size": 50.0 + truth})
    for network in (None, text_encoder):
        rows = sample(fitted(M2(), X, y, network=network).model_, 20, random_state=0)
        assert rows["note"].isna().all()
        assert 50 < rows["size"].mean() < 52


def test_sparse_rows_stay_sparse():
    X = scipy.sparse.csr_array(5 * np.eye(20)[np.arange(60) % 10])
    rows = sample(fitted(M1(), X, np.arange(60) % 2).model_, 200, random_state=0)
    assert rows.shape == (200, 20)
    assert 100 < rows.nnz < 400
    assert rows[:, 10:].nnz == 0
    np.testing.assert_allclose(rows.data, 5, rtol=1e-5)


@pytest.mark.parametrize(("shape", "white"), [((8, 8), 16), ((20, 24, 3), 255)])
def test_images_are_bytes_like_those_trained_on_and_the_report_shows_them(shape, white):
    X = np.random.default_rng(0).integers(white // 2, white + 1, (12, *shape), dtype=np.uint8)
    model = fitted(TripleGAN(hidden=8), X, np.array(["<a>", "b"] * 6), network="linear").model_
    images = sample(model, 5, random_state=0)
    assert (images.shape, images.dtype) == ((5, *shape), np.uint8)
    assert abs(images.mean() - X.mean()) < 0.1 * white
    assert sample_grid(model).size == (10 * shape[1], 2 * shape[0])
    assert "data:image/png" in samples_section(model)
    assert "&lt;a&gt;, b" in samples_section(model)


def test_sampling_follows_its_seed_and_leaves_the_global_generators_alone():
    model = fitted(InfiniteVAE(), *toy("tables")[:2], steps=8).model_
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    np.testing.assert_array_equal(sample(model, 3, random_state=1), sample(model, 3, random_state=1))
    assert not np.array_equal(sample(model, 3), sample(model, 3))
    assert torch.equal(before[0], torch.get_rng_state())
    np.testing.assert_array_equal(before[1], np.random.get_state()[1])
    assert samples_section(model) == ""


@pytest.mark.parametrize(
    ("method", "kind", "arguments", "message"),
    [
        ("supervised", "tables", (1,), "cannot make rows"),
        (LocalizedGAN(), "tables", (1,), "cannot make rows"),
        (M2(), "text", (1,), "features of text"),
        (M1(), "tables", (1, 0), "knows no classes"),
        (M2(), "tables", (0,), "n must be"),
        (M2(), "tables", (1, 7), "no class '7'"),
        (M2(), "tables", (3, [0, 1]), "one for each row"),
    ],
)
def test_what_cannot_be_sampled_is_refused(method, kind, arguments, message):
    model = fitted(method, *toy(kind)[:2], **offline(kind)).model_
    with pytest.raises(InputError, match=message):
        sample(model, *arguments)


@pytest.mark.parametrize("name", ["sdgm-numbers", "infinite-vae-numbers", "triple-gan-images", "m1-m2-images"])
def test_a_stored_generator_makes_what_it_did(name):
    stored = json.loads((STORED / name / "sample.json").read_text(encoding="utf-8"))
    predictor = semisup.load(STORED / name, device="cpu").model_.predictor
    layers = [layer.build() for source in predictor.sources for layer in source.layers]
    for layer, expected in zip(layers, stored["generated"], strict=True):
        close(layer(torch.ones(1, layer.inputs)).flatten()[:20], expected, 1e-3)
    assert len(sample(semisup.load(STORED / name).model_, 2)) == 2

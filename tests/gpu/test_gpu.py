import numpy as np
import pytest
import torch
from fake_cuda_graph import GRAPH_METHODS
from toys import links, offline, toy

import semisup
from semisup.base.errors import SemisupWarning
from semisup.engine.cuda_graph import WARMUP_STEPS
from semisup.engine.loop import Loop
from semisup.estimators.catalogue import METHODS
from semisup.methods import FixMatch
from semisup.methods.hybrid.fixmatch import FixMatchStage

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.mark.parametrize(
    ("method", "kind"), [("fixmatch", "images"), ("auto", "tables"), ("uda", "text"), ("gcn", "graphs")]
)
def test_a_model_from_a_gpu_predicts_the_same_on_a_cpu(method, kind, tmp_path):
    X, y, _ = toy(kind)
    model = semisup.Classifier(method, steps=50, device="cuda", precision="float32", **offline(kind))
    model.fit(X, y, **links(kind)).save(tmp_path)
    on_cpu = semisup.load(tmp_path, device="cpu").predict_proba(X, **links(kind))
    np.testing.assert_allclose(on_cpu, model.label_distributions_, atol=1e-2)


def test_neighbours_and_propagation_match_the_cpus():
    X, y, _ = toy("tables", rows=3000)
    found = [semisup.Classifier("label-spreading", device=name).fit(X, y) for name in ("cuda", "cpu")]
    np.testing.assert_allclose(*(model.label_distributions_ for model in found), atol=1e-3)


def test_a_step_does_not_wait_for_the_device(monkeypatch):
    advance = Loop.advance

    def strict(loop, skip_to=0):
        torch.cuda.set_sync_debug_mode("error" if loop.at.step else "default")
        try:
            advance(loop, skip_to)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Loop, "advance", strict)
    assert semisup.Classifier("fixmatch", steps=5, device="cuda").fit(*toy("images")[:2]).training_["steps"] == 5


def test_a_compiled_network_trains_as_the_eager_one_does():
    X, y, _ = toy("images")
    options = {"steps": 30, "device": "cuda", "precision": "float32", "random_state": 0}
    plain, fast = (semisup.Classifier(FixMatch(compile=wanted), **options).fit(X, y) for wanted in (False, True))
    np.testing.assert_allclose(fast.label_distributions_, plain.label_distributions_, atol=0.05)


@pytest.fixture
def replays(monkeypatch):
    """A list with an entry for each replay of a CUDA graph."""
    calls, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: calls.append(None) or replay(graph))
    return calls


def fit_losses(name, kind="images", **settings):
    method = METHODS[name](**{"cuda_graph": True} | settings)
    options = {"steps": 12, "device": "cuda", "precision": "float32", "random_state": 0}
    return semisup.Classifier(method, **options).fit(*toy(kind)[:2]).curves_["loss"]


@pytest.mark.parametrize("kind", ["images", "tables"])
@pytest.mark.parametrize("name", GRAPH_METHODS)
def test_captured_steps_equal_eager_steps(name, kind, replays):
    captured = fit_losses(name, kind)
    assert len(replays) >= 12 - 2 * WARMUP_STEPS
    np.testing.assert_allclose(captured, fit_losses(name, kind, cuda_graph=False), rtol=0.05, atol=0.01)


@pytest.mark.parametrize("augment", ["autoaugment", "ctaugment"])
def test_a_step_with_host_randomness_stays_eager(augment, replays):
    assert np.isfinite(fit_losses("fixmatch", augment=augment)).all()
    assert not replays


def test_training_continues_after_a_failed_capture(monkeypatch):
    expected = fit_losses("fixmatch", "tables")

    def synchronize_in_capture(stage, strong, mask):
        return 0 * mask.sum().item() if torch.cuda.is_current_stream_capturing() else 0.0

    monkeypatch.setattr(FixMatchStage, "penalty", synchronize_in_capture)
    with pytest.warns(SemisupWarning, match="capture failed"):
        losses = fit_losses("fixmatch", "tables")
    np.testing.assert_allclose(losses[:WARMUP_STEPS], expected[:WARMUP_STEPS], rtol=1e-3)
    assert losses.iloc[-1] < losses.iloc[0]

"""Stages that declare `supports_cuda_graph` keep its contract, checked on a CPU by replaying a recorded step."""

import numpy as np
import pytest
import torch
from fake_cuda_graph import GRAPH_METHODS, fake_cuda_graphs
from toys import make_run

from semisup.base.placement import Placement
from semisup.engine import loop
from semisup.engine.stage import Stage
from semisup.estimators.catalogue import METHODS
from semisup.methods.hybrid.fixmatch import FixMatch, FixMatchStage
from semisup.testing.checks import Case

pytestmark = pytest.mark.filterwarnings("ignore::semisup.base.errors.SemisupWarning")


def list_subclasses(cls):
    return [cls, *(descendant for child in cls.__subclasses__() for descendant in list_subclasses(child))]


@pytest.mark.parametrize("name", GRAPH_METHODS)
def test_replayed_steps_equal_eager_steps(name):
    case = Case(METHODS[name](), "images")
    options = {"steps": 10, "class_prior": "uniform", "precision": "float32"}
    expected = case.fit(**options)
    with fake_cuda_graphs() as graphs:
        replayed = case.fit(**options)
    assert graphs[-1].replay_count >= 6
    np.testing.assert_allclose(replayed.curves_["loss"], expected.curves_["loss"], atol=1e-3)
    np.testing.assert_allclose(replayed.label_distributions_, expected.label_distributions_, atol=1e-3)


def test_a_failed_capture_warns_and_training_continues(monkeypatch):
    case = Case(FixMatch(), "tables")
    monkeypatch.setattr(FixMatchStage, "penalty", lambda stage, strong, mask: 0 * mask.sum().item())
    with fake_cuda_graphs() as graphs, pytest.warns(UserWarning, match="capture failed"):
        model = case.fit(steps=10)
    assert [graph.replay_count for graph in graphs] == [0]
    assert model.training_["steps"] == 10


def test_a_time_budget_is_planned_with_graphs():
    with fake_cuda_graphs() as graphs:
        model = Case(FixMatch(), "tables").fit(steps=10, time_budget=20)
    assert (len(graphs), model.training_["steps"]) == (2, 10)


def test_every_declaring_stage_is_checked():
    modules = {cls.__module__ for cls in list_subclasses(Stage) if cls.supports_cuda_graph}
    assert modules == {METHODS[name].__module__ for name in GRAPH_METHODS}


def test_user_code_is_never_captured():
    class CustomStage(FixMatchStage):
        pass

    def can_capture(stage_class, network="mlp", **settings):
        run = make_run(network=network)
        stage = stage_class(run, FixMatch(**{"cuda_graph": True} | settings))
        run.placement = Placement(torch.device("cuda", 0))
        return loop.can_capture(stage)

    assert can_capture(FixMatchStage)
    assert not can_capture(FixMatchStage, cuda_graph=False)
    assert not can_capture(CustomStage)
    assert not can_capture(FixMatchStage, augment=lambda rows: rows)
    assert not can_capture(FixMatchStage, network=torch.nn.Linear(6, 3))

"""Time budgets, on a simulated clock: nothing here depends on how fast the machine is."""

import numpy as np
import pytest
from toys import toy

from semisup import Classifier
from semisup.base.errors import SemisupWarning
from semisup.engine.loop import Loop
from semisup.networks.predictor import NetworkPredictor
from semisup.networks.pretrained.bodies import TextBody


class Machine:
    def __init__(self, monkeypatch):
        self.now, self.per_step, self.per_row, self.slowdown = 0.0, 0.05, 1e-4, lambda now: 1
        self.monkeypatch, self.progress = monkeypatch, []
        monkeypatch.setattr("time.perf_counter", lambda: self.now)
        # A student's step costs four times its teacher's.
        self.charge(Loop, "advance", lambda loop, *_: self.per_step * (1 + loop.stage.unlabeled_ratio) / 4)
        self.charge(NetworkPredictor, "__call__", lambda _, rows, index: self.per_row * len(index))

    def charge(self, owner, name, seconds):
        original = getattr(owner, name)

        def charged(*arguments):
            self.now += seconds(*arguments) * self.slowdown(self.now)
            return original(*arguments)

        self.monkeypatch.setattr(owner, name, charged)


@pytest.fixture
def machine(monkeypatch):
    return Machine(monkeypatch)


@pytest.mark.parametrize("validated", [False, True])
@pytest.mark.parametrize("method", ["fixmatch", "noisy-student"])
def test_the_whole_schedule_fits_and_its_steps_repeat_the_run(method, validated, machine):
    X, y, truth = toy("tables", rows=6000)
    validation = (X[:900], truth[:900]) if validated else None
    timed = Classifier(method, time_budget=10, random_state=0).fit(X, y, validation)
    assert 8.5 < machine.now <= 10
    assert timed.training_["steps_skipped"] == 0
    again = Classifier(method, steps=timed.training_["steps"], random_state=0).fit(X, y, validation)
    np.testing.assert_array_equal(again.label_distributions_, timed.label_distributions_)


@pytest.mark.parametrize("method", ["fixmatch", "noisy-student"])
def test_a_machine_that_slows_down_skips_steps_and_still_ends_the_schedule(method, machine):
    machine.slowdown = lambda now: 3 if now > 3 else 1
    model = Classifier(method, time_budget=10).fit(*toy("tables", rows=6000)[:2])
    assert 9 < machine.now <= 11
    assert model.training_["steps_skipped"] > 0
    assert model.curves_.groupby("stage")["step"].max().sum() == model.settings_["steps"]


def test_the_smaller_of_steps_and_time_wins(machine):
    X, y, _ = toy("tables")
    assert Classifier("fixmatch", steps=20, time_budget=10).fit(X, y).training_["steps"] == 20
    assert Classifier("fixmatch", steps=10**6, time_budget=10).fit(X, y).training_["steps"] < 200


def test_a_budget_that_cannot_be_met_is_refused_early(machine):
    machine.per_row = 0.001
    with pytest.raises(ValueError, match=r"budget of 10 s is too short.*Allow \d+ s"):
        Classifier("fixmatch", time_budget=10).fit(*toy("tables", rows=60_000)[:2])
    assert machine.now < 10


def test_the_default_text_encoder_gives_way_to_word_counts(machine, text_encoder, monkeypatch):
    monkeypatch.setattr("semisup.auto.choosing.TEXT_ENCODER", text_encoder)
    machine.charge(TextBody, "forward", lambda _, tokens: 0.004 * len(tokens))
    with pytest.warns(SemisupWarning, match="too short"):
        model = Classifier("fixmatch", time_budget=10).fit(*toy("text", rows=6000)[:2])
    assert model.settings_["network"] == "tfidf"
    assert machine.now <= 10

import os
import signal

import numpy as np
import pytest
import torch
from torch import nn
from toys import make_run, toy, weights

from semisup import Classifier
from semisup.base.errors import DivergenceError
from semisup.base.placement import Placement, choose_placement
from semisup.base.processes import Processes
from semisup.engine.checkpoint import FILE_NAME, Checkpoint
from semisup.engine.loop import Loop
from semisup.engine.muon import orthogonalize
from semisup.engine.sampler import Sampler
from semisup.engine.stage import Update
from semisup.methods import FixMatch, Supervised
from semisup.methods.supervised import SupervisedStage
from semisup.networks.predictor import NetworkPredictor


class FailsLater(nn.Linear):
    def __init__(self):
        super().__init__(6, 3)
        self.register_buffer("calls", torch.tensor(0))

    def forward(self, rows):
        self.calls += self.training
        return super().forward(rows) * (torch.nan if self.calls >= 10 else 1)


def test_nan_stops_the_run_soon_and_spares_the_good_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "due", True)
    with pytest.raises(DivergenceError, match=r"step 10 .* lower learning_rate"):
        Classifier("supervised", network=FailsLater(), steps=10**7, checkpoint_dir=tmp_path).fit(*toy("tables")[:2])
    state = torch.load(tmp_path / FILE_NAME)["entries"]["stage/supervised"]
    assert state["at"]["step"] == 9
    assert all(value.isfinite().all() for value in state["stage"].values())


def test_nan_stops_a_run_without_checkpoints_too():
    with pytest.raises(DivergenceError, match="step 10 "):
        Classifier("supervised", network=FailsLater(), steps=10**7).fit(*toy("tables")[:2])


def test_a_yield_without_gradients_is_caught():
    class Leaky(SupervisedStage):
        def step(self, batch, progress):
            loss = self.net(batch.labeled).sum()
            with torch.no_grad():
                yield Update(loss)

    run = make_run()
    with pytest.raises(RuntimeError, match=r"yields inside torch\.no_grad"):
        run.execute(lambda run: run.fit("leaky", Leaky(run, Supervised())))
    assert torch.is_grad_enabled()


def test_rounds_are_spread_over_the_stage():
    class Rounds(SupervisedStage):
        rounds = 3

        def start_round(self, index):
            started.append((index, loop.at.step))

    started, loop = [], Loop("rounds", Rounds(make_run(), Supervised()), 9)
    while not loop.finished:
        loop.advance()
    assert started == [(0, 0), (1, 3), (2, 6)]


def test_steps_are_the_total_over_all_stages():
    for steps in (10, 37):
        assert Classifier("noisy-student", steps=steps).fit(*toy("tables")[:2]).training_["steps"] == steps


def test_processes_share_out_whole_epochs():
    pool, drawn = torch.arange(100, 112), []
    for step in range(3):
        for rank in range(2):
            sampler = Sampler(0, Processes(rank, 2))
            sampler.step = step
            drawn += sampler.draw("labeled", pool, 8).tolist()
    assert sorted(drawn[:12]) == sorted(drawn[12:]) == pool.tolist()
    assert drawn[:12] != drawn[12:]


def test_a_clipped_step_has_the_same_size_in_every_precision():
    for precision in ("float32", "bfloat16"):
        run = make_run(torch.rand(8, 3, 8, 8), [0, 1] * 4, "small-cnn", placement=Placement(precision=precision))
        recipe = Supervised(optimizer="sgd", learning_rate=1, weight_decay=0, clip=0.01, warmup=0, schedule="constant")
        stage = SupervisedStage(run, recipe)
        before = weights(stage.net)
        Loop("clip", stage, 1).advance()
        assert (weights(stage.net) - before).norm().item() == pytest.approx(
            1.9 * 0.01, rel=0.01
        )  # Nesterov's first step


@pytest.mark.parametrize("shape", [(16, 64), (64, 16)])
def test_muon_evens_out_singular_values_and_keeps_directions(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    matrix[0] *= 5
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    inner = left.T @ orthogonalize(matrix[None])[0] @ right.T
    assert ((inner.diagonal() > 0.6) & (inner.diagonal() < 1.3)).all()
    assert (inner - inner.diagonal().diag()).abs().max() < 0.05


def test_the_average_has_batch_norm_statistics_and_keeps_up():
    X, y, truth = toy("tables", rows=300, labels=20)
    run = make_run(X, y, nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 3)), 200, 16)
    stage = SupervisedStage(run, Supervised())
    averaged = run.fit("stage", stage)
    assert averaged.network.body[1].running_mean.abs().min() > 0
    live = NetworkPredictor.of(stage.net, run.blueprint)
    mine, theirs = ((p.scores(run.data.rows).argmax(1).numpy() == truth).mean() for p in (averaged, live))
    assert mine >= theirs - 0.02


def test_validation_keeps_the_best_state_and_never_joins_training():
    (X, y, _), (X_held, _, truth) = toy("tables"), toy("tables", rows=30, seed=1)
    method, wrong = Supervised(learning_rate=1e-4), (truth + 1) % 3  # against these, training only makes it worse
    plain = Classifier(method, steps=200, random_state=1).fit(X, y)
    chosen = Classifier(method, steps=200, random_state=1).fit(X, y, validation=(X_held, wrong))
    assert chosen.score(X_held, wrong) == pytest.approx(chosen.curves_["validation"].max())
    assert chosen.score(X_held, wrong) > plain.score(X_held, wrong)
    assert chosen.curves_["loss"].equals(plain.curves_["loss"])


class TestResuming:
    def interrupt_at(self, monkeypatch, step):
        advance = Loop.advance

        def interrupted(loop, skip_to=0):
            if loop.at.step == step:
                os.kill(os.getpid(), signal.SIGINT)
            advance(loop, skip_to)

        monkeypatch.setattr(Loop, "advance", interrupted)

    def test_ctrl_c_leaves_a_run_that_keeps_its_drawn_seed_and_best_state(self, tmp_path, monkeypatch):
        (X, y, truth), handler = toy("images"), signal.getsignal(signal.SIGINT)
        held = X[:9], np.roll(truth[:9], 1)
        self.interrupt_at(monkeypatch, 11)
        with pytest.raises(KeyboardInterrupt):
            Classifier("fixmatch", steps=20, batch_size=4, checkpoint_dir=tmp_path).fit(X, y, held)
        assert signal.getsignal(signal.SIGINT) is handler
        resumed = Classifier("fixmatch", steps=20, batch_size=4, checkpoint_dir=tmp_path).fit(X, y, held)
        monkeypatch.undo()
        unbroken = Classifier("fixmatch", steps=20, batch_size=4, random_state=resumed.settings_["random_state"])
        np.testing.assert_array_equal(resumed.label_distributions_, unbroken.fit(X, y, held).label_distributions_)

    def test_other_data_or_settings_are_named(self, tmp_path):
        X, y, _ = toy("tables")
        Classifier(FixMatch(threshold=0.5), steps=4, checkpoint_dir=tmp_path).fit(X, y)
        for method, steps, rows, labels, message in [
            (FixMatch(threshold=0.6), 4, X, y, "threshold=0.5, not 0.6"),
            (FixMatch(threshold=0.5), 5, X, y, "steps=4, not 5"),
            ("mpl", 4, X, y, "with method=fixmatch, not mpl. "),
            (FixMatch(threshold=0.5), 4, X + 1, y, "other data"),
            (FixMatch(threshold=0.5), 4, X, y[::-1], "other labels"),
        ]:
            with pytest.raises(ValueError, match=message):
                Classifier(method, steps=steps, checkpoint_dir=tmp_path).fit(rows, labels)
        assert Classifier("mpl", steps=4, checkpoint_dir=tmp_path, resume=False).fit(X, y).training_["steps"] >= 4

    def test_a_damaged_checkpoint_is_named(self, tmp_path):
        (tmp_path / FILE_NAME).write_bytes(b"half a file")
        with pytest.raises(ValueError, match="is damaged"):
            Classifier(checkpoint_dir=tmp_path).fit(*toy("tables")[:2])


def test_bfloat16_is_chosen_only_with_instructions_for_it(monkeypatch):
    for present, precision in ((True, "bfloat16"), (False, "float32")):
        monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda present=present: present)
        assert choose_placement("cpu").precision == precision


def test_progress_shows_the_time_left_when_asked(capsys):
    Classifier("fixmatch", steps=5).fit(*toy("tables")[:2])
    assert capsys.readouterr().err == ""
    Classifier("fixmatch", steps=5, verbose=True).fit(*toy("tables")[:2])
    assert "left" in capsys.readouterr().err


@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_trains_on_an_accelerator(device):
    if not (torch.cuda if device == "cuda" else torch.backends.mps).is_available():
        pytest.skip(f"no {device} device")
    X, y, truth = toy("images")
    assert Classifier("fixmatch", steps=100, device=device, random_state=0).fit(X, y).score(X, truth) > 0.9

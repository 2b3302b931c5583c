import math

import pytest
import torch
from toys import identity, make_batch, make_run, weights

from semisup.engine.loop import Loop
from semisup.methods import MeanTeacher
from semisup.methods.consistency.mean_teacher import MeanTeacherStage


def test_the_loss_is_the_ramped_mean_squared_gap_on_all_rows():
    run = make_run(torch.eye(2), [0, -1], identity(2), classes=2)
    stage = MeanTeacherStage(run, MeanTeacher(weight=10, ramp=0.5, augment="none"))
    stage.average.network.body.weight.zero_()  # the teacher says one half everywhere
    (update,) = stage.step(make_batch([[math.log(3), 0]], [0], [[0, math.log(9)]]), 0.25)

    consistency = (0.25**2 + 0.4**2) / 2
    assert update.loss.item() == pytest.approx(-math.log(0.75) + 10 * math.exp(-5 / 4) * consistency)
    assert update.figures["consistency"].requires_grad
    update.loss.backward()
    assert all(parameter.grad is None for parameter in stage.average.parameters())


def test_the_teacher_is_the_plain_mean_at_first_and_then_decays():
    stage = MeanTeacherStage(make_run(), MeanTeacher(average_span=0.4))
    loop, expected = Loop("stage", stage, 10), weights(stage.average)
    for step in range(10):
        loop.advance()
        decay = min(0.75, 1 - 1 / (step + 1))
        expected = decay * expected + (1 - decay) * weights(stage.net)
        torch.testing.assert_close(weights(stage.average), expected)


def test_the_term_alone_moves_the_student_towards_the_teacher():
    run = make_run()
    stage = MeanTeacherStage(run, MeanTeacher(augment="none"))
    stage.average.network.load_state_dict(run.network(stage.method).state_dict())
    optimizer, batch, gaps = stage.optimizers()["main"], make_batch(torch.randn(1, 6), [0], torch.randn(16, 6)), []
    for _ in range(30):
        (update,) = stage.step(batch, 0.5)
        optimizer.minimize(update.figures["consistency"], 0.9, run.processes)
        gaps.append(update.figures["consistency"].item())
    assert gaps[-1] < gaps[0] / 2

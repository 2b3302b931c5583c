import math

import pytest
import torch
import torch.nn.functional as F
from toys import identity, make_batch, make_run, weights

from semisup.methods import MPL
from semisup.methods.pseudo_labeling.mpl import MPLStage


def stage_of(**settings):
    method = MPL(**{"augment": "none", "optimizer": "sgd", "weight_decay": 0, "student_wait": 0} | settings)
    return MPLStage(make_run(torch.eye(2), [0, -1], identity(2), classes=2), method)


@pytest.mark.parametrize("seed", range(6))
def test_feedback_favours_the_guess_that_helps_the_student(seed):
    torch.manual_seed(seed)
    stage, row = stage_of(weight=0), torch.tensor([[1.0, 1.0]])
    before, updates = stage.student_loss(row, torch.tensor([0])), stage.step(make_batch(row, [0], row), 0.5)
    stage.optimizers()["student"].minimize(next(updates).loss, 0.5, stage.run.processes)
    teacher = next(updates)

    gain = before - stage.student_loss(row, torch.tensor([0]))
    torch.testing.assert_close(teacher.figures["feedback"], gain)
    torch.testing.assert_close(stage.baseline, 0.01 * gain)
    # Right or wrong, the guess's feedback raises the true class: it adds |h| / 2 to the labels' own pull of 1 / 2.
    (gradient,) = torch.autograd.grad(teacher.loss, stage.teacher.body.bias)
    assert gain != 0
    torch.testing.assert_close(-gradient[0], 0.5 + gain.abs() / 2)


def test_guesses_are_drawn_from_the_teachers_softmax():
    torch.manual_seed(0)
    stage = stage_of()
    stage.net.body.weight.data.zero_()
    student = next(stage.step(make_batch([[0, 0]], [0], [[math.log(3), 0]] * 4000), 0.5))
    (gradient,) = torch.autograd.grad(student.loss, stage.net.body.bias)
    assert 0.5 - gradient[0].item() == pytest.approx(0.75, abs=0.02)


def test_the_teacher_also_learns_from_labels_and_by_uda():
    stage = stage_of(weight=8, ramp=0.5, threshold=0.6, temperature=0.5, student_wait=0.5)
    (teacher,) = stage.step(make_batch([[1, 0]], [1], [[math.log(3), 0], [0, 0]]), 0.25)
    uda = -(0.9 * math.log(0.75) + 0.1 * math.log(0.25)) / 2
    assert teacher.loss.item() == pytest.approx(F.softplus(torch.tensor(1.0)).item() + 8 * 0.5 * uda)


def test_the_student_sees_no_label_before_fine_tuning():
    def student_after(target):
        torch.manual_seed(0)
        stage = stage_of()
        update = next(stage.step(make_batch([[1, 0]], [target], [[0, 1]]), 0.5))
        stage.optimizers()["student"].minimize(update.loss, 0.5, stage.run.processes)
        return weights(stage.net)

    assert torch.equal(student_after(0), student_after(1))
    run = make_run(steps=100)
    run.execute(MPL(finetune_share=0.1).run)
    assert [point["stage"] for point in run.curves].count("fine-tuning") == 10

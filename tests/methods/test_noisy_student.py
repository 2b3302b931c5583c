import itertools
import math

import pytest
import torch
from toys import identity, make_batch, make_run, weights

from semisup.methods import NoisyStudent
from semisup.methods.pseudo_labeling.noisy_student import StudentStage


def test_all_rows_count_equally_and_the_teachers_labels_are_soft():
    run = make_run(torch.eye(2), [0, -1], identity(2), classes=2)
    method = NoisyStudent(unlabeled_ratio=5, temperature=1, augment="none")
    stage = StudentStage(run, method, torch.tensor([[0.8, 0.2]]).log())
    (update,) = stage.step(make_batch([[0, 0]], [0], [[0, math.log(3)]]), 0.5)
    assert update.loss.item() == pytest.approx(math.log(2) - 5 * (0.8 * math.log(0.25) + 0.2 * math.log(0.75)))


def test_unsure_rows_are_dropped_and_classes_balanced_from_the_surest():
    first = torch.tensor([0.7, 0.99, 0.55, 0.9, 0.2])
    probabilities = torch.stack([first, 1 - first], 1)
    assert NoisyStudent(threshold=0.6).select(probabilities, None).tolist() == [1, 3, 4, 0]
    assert NoisyStudent(threshold=0.6, balance=True).select(probabilities, None).tolist() == [1, 3, 4, 4]
    assert NoisyStudent(threshold=0.6).select(probabilities, torch.tensor([0.25, 0.75])).tolist() == [1, 4, 4, 4]


def test_each_student_starts_afresh_and_learns_the_clean_labels_of_the_one_before():
    run, seen = make_run(steps=30), []
    fit = run.fit

    def recording_fit(key, stage, share):
        start = weights(stage.net)
        seen.append((stage, start, fit(key, stage, share)))
        return seen[-1][2]

    run.fit = recording_fit
    final = run.execute(NoisyStudent(generations=2, temperature=1).run)
    assert len(seen) == 3
    assert final is seen[-1][2]
    for (_, _, teacher), (student, start, _) in itertools.pairwise(seen):
        clean = run.unlabeled_scores(teacher).softmax(-1)
        assert torch.equal(student.soft_labels[run.data.unlabeled], clean)
        assert torch.corrcoef(torch.stack([start, weights(teacher.network)]))[0, 1].abs() < 0.1

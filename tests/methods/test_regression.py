"""The methods for numbers, against their formulas."""

import math

import numpy as np
import pytest
import torch
from toys import close, identity, make_batch, make_run

from semisup import Regressor
from semisup.data.tasks import Regression
from semisup.graphs.space import Space
from semisup.learners.nearest_mean import NearestMean
from semisup.methods import VAT, LabelPropagation, MeanTeacher, RankUp
from semisup.methods.classical.coreg import exchange, gains
from semisup.methods.consistency.mean_teacher import MeanTeacherStage
from semisup.methods.consistency.rankup import RankUpStage, aligned, pair_logits


def line_run():
    return make_run(torch.arange(6.0)[:, None], [0.0, 10.0, *[math.nan] * 4], identity(1))


def regressor(points, values, count=2):
    return NearestMean(Space(torch.zeros(1)), torch.tensor(points)[:, None], torch.tensor(values)[:, None], count)


def test_the_loss_compares_each_row_with_its_own_number():
    close(Regression().loss(torch.tensor([[1.0], [5.0]]), torch.tensor([1.0, 3.0])), 2)


def test_mean_teacher_pays_the_squared_gap_with_no_softmax():
    stage = MeanTeacherStage(line_run(), MeanTeacher(augment="none", ramp=0))
    stage.average.network.body.bias.fill_(3)
    (update,) = stage.step(make_batch([[1]], [1.0], [[2], [4]]), 0.5)
    close(update.loss, 9)


def test_coreg_gains_what_refitting_would():
    torch.manual_seed(0)
    points, values, pool = torch.rand(12).tolist(), torch.randn(12).tolist(), torch.rand(9, 1)
    own = regressor(points, values, count=3)
    for row, guess, gain in zip(pool, *gains(own, pool), strict=True):
        around, errors = own.nearest(row[None])[1][0], []
        for model in (own, regressor([*points, row.item()], [*values, guess.item()], count=3)):
            predicted = model.values[model.nearest(own.points[around])[1]].mean(1)
            errors.append((own.values[around] - predicted).square().sum())
        close(gain, errors[0] - errors[1])


def test_coreg_hands_a_pick_to_the_other_regressor_and_takes_none_that_hurts():
    sloped, flat = regressor([0.0, 1.0], [0.0, 1.0]), regressor([0.0, 1.0], [5.0, 5.0])
    (first, second), taken = exchange([sloped, flat], torch.tensor([[0.5]]))
    assert taken == [0]
    assert len(first.points) == 2
    assert (second.points[-1].item(), second.values[-1].item()) == (0.5, 0.5)
    assert exchange([flat, flat], torch.tensor([[0.5]]))[1] == []


def test_rankup_orders_pairs_and_aligns_ranks_to_the_labels():
    logits = pair_logits(torch.tensor([[1.0], [4.0]]))
    close(logits, [[0, -3], [3, 0]])
    predictions = torch.tensor([5.0, 1.0, 3.0])
    close(aligned(predictions, predictions.sort().values, torch.tensor([0.0, 10.0])), [10, 0, 5])


def test_rankup_trains_only_on_pairs_whose_order_is_sure():
    stage = RankUpStage(line_run(), RankUp(augment="none", weight=0, ranking_weight=1))
    stage.rank.weight.data.fill_(1)
    (update,) = stage.step(make_batch([[2], [2]], [2.0, 2.0], [[0], [1], [9]]), 0.5)
    sure = 2 * (math.log(1 + math.exp(-9)) + math.log(1 + math.exp(-8))) / 9
    close(update.loss, math.log(2) + sure, 1e-6)


def test_label_propagation_interpolates_along_a_path_and_gives_the_mean_where_no_label_reaches():
    model = Regressor(LabelPropagation()).fit(None, [0, None, None, 9, None], edges=[(0, 1), (1, 2), (2, 3)])
    np.testing.assert_allclose(model.transduction_, [0, 3, 6, 9, 4.5], atol=1e-3)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (VAT(entropy_weight=1), "no entropy"),
        (MeanTeacher(augment="ctaugment"), "from classes"),
        ("fixmatch", "'coreg'"),
    ],
)
def test_what_needs_classes_is_refused(method, message):
    with pytest.raises(ValueError, match=message):
        Regressor(method).fit(np.zeros((6, 8, 8)), np.arange(6))

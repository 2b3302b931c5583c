import copy
import math

import pytest
import torch
from toys import close, make_batch, make_run, toy

from semisup import Classifier, methods
from semisup.augment.columns import Donors
from semisup.losses.contrastive import info_nce
from semisup.methods.consistency.scarf import MatchingStage
from semisup.methods.consistency.vime import PredictorStage, RepairingStage


def donors():
    """A column of numbers, a constant one, and a category of three features."""
    rows = torch.cat([torch.arange(100.0)[:, None], torch.full((100, 1), -7.0), torch.eye(3).repeat(34, 1)[:100]], 1)
    return Donors(rows, torch.tensor([0, 1, 2, 2, 2]))


def test_cells_come_from_their_own_column_and_only_real_changes_are_targets():
    source = donors()
    corrupted = source.swap(source.rows, 1.0)
    assert torch.isin(corrupted[:, 0], source.rows[:, 0]).all()
    assert (corrupted[:, 2:].sum(1) == 1).all()
    assert (corrupted[:, 0] % 3 != corrupted[:, 2:].argmax(1)).any(), "each cell has its own donor"
    close(source.changed(source.rows, corrupted).mean(0), [1, 0, 2 / 3], 0.2)
    assert not source.changed(source.rows, corrupted)[:, 1].any()


@pytest.mark.parametrize("corrupted", [0, 0.5])
def test_vime_freezes_its_encoder_and_penalises_variance_under_corruption(corrupted):
    run, method = make_run(steps=20), methods.VIME(corrupted=corrupted)
    repairing = RepairingStage(run, method)
    run.fit("encoder", repairing, 0.5)
    stage = PredictorStage(run, method, repairing.trained_network())
    before = copy.deepcopy(stage.net)
    run.fit("predictor", stage, 0.5)
    same = [torch.equal(*pair) for pair in zip(before.parameters(), stage.net.parameters(), strict=True)]
    assert same == [True, True, False, False, False, False]
    assert (run.curves[-1]["variance"] > 1e-9) == (corrupted > 0)


def test_vime_needs_an_encoder():
    X, y, _ = toy("tables")
    with pytest.raises(ValueError, match="two linear layers"):
        Classifier("vime", network=torch.nn.Linear(6, 3)).fit(X, y)


def test_info_nce():
    close(info_nce(torch.ones(8, 3), torch.ones(8, 3), 1), math.log(8))
    close(info_nce(torch.eye(8), 5 * torch.eye(8), 1), math.log(1 + 7 / math.e))
    assert info_nce(torch.eye(8), torch.eye(8).roll(1, 0), 1) > math.log(8)


@pytest.mark.parametrize(("share", "cells"), [(0.01, 1), (0.6, 3)])
def test_scarf_corrupts_one_view_by_a_fixed_count_of_cells(share, cells):
    stage, rows, seen = MatchingStage(make_run(), methods.SCARF(corrupted=share)), torch.randn(5, 6), []
    stage.net.body.register_forward_pre_hook(lambda _, given: seen.append(given[0]))
    next(stage.step(make_batch(rows[:1], [0], rows), 0.5))
    assert (seen[0] != rows.repeat(2, 1)).sum(1).tolist() == [0] * 5 + [cells] * 5

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from toys import identity, make_batch, make_run

from semisup import Classifier
from semisup.methods import Supervised
from semisup.methods.supervised import SupervisedStage


@pytest.mark.parametrize(("views", "margins"), [("weak", [1.0]), ("strong", [3.0]), ("both", [1.0, 3.0])])
def test_the_loss_is_the_cross_entropy_on_the_chosen_views(views, margins, monkeypatch):
    monkeypatch.setattr("semisup.augment.views.Views.strong", lambda self, batch: 3 * batch)
    run = make_run(torch.eye(2), [0, 1], identity(2), classes=2)
    stage = SupervisedStage(run, Supervised(augment="none"), views)
    (update,) = stage.step(make_batch(torch.eye(2), [0, 1], torch.empty(0, 2)), 0.5)
    torch.testing.assert_close(update.loss, F.softplus(-torch.tensor(margins)).mean())


def test_values_that_are_rare_only_among_the_labelled_rows_stay_features():
    names = ["north", "south", "east"]
    y = [0, 1, 2, *[None] * 27]
    frame = pd.DataFrame({"region": names * 10, "size": np.random.default_rng(0).normal(size=30)})
    columns = Classifier("supervised", steps=2).fit(frame, y).model_.preparation.columns
    assert columns[0].column.categories == sorted(names)
    texts = [f"{names[index % 3]} surname{index}" for index in range(30)]
    assert Classifier("supervised", network="tfidf", steps=2).fit(texts, y).model_.preparation.words == sorted(names)

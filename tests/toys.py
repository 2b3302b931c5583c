"""Small problems, and shortcuts into the engine."""

import sys

import numpy as np
import torch

from semisup.augment.views import Views
from semisup.engine.sampler import Batch
from semisup.testing.toys import WORDS as WORDS
from semisup.testing.toys import links as links
from semisup.testing.toys import make_run as make_run
from semisup.testing.toys import offline as offline
from semisup.testing.toys import toy as toy

TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
]


def make_batch(labeled, targets, unlabeled):
    labeled, unlabeled = torch.as_tensor(labeled).float(), torch.as_tensor(unlabeled).float()
    positions = torch.arange(len(labeled) + len(unlabeled)).split([len(labeled), len(unlabeled)])
    return Batch(labeled, torch.as_tensor(targets), unlabeled, *positions)


def identity(size):
    """A trainable network whose scores are its inputs, so that a test can state them."""
    layer = torch.nn.Linear(size, size)
    with torch.no_grad():
        layer.weight.copy_(torch.eye(size))
        layer.bias.zero_()
    return layer


def weights(module):
    return torch.cat([parameter.detach().flatten() for parameter in module.parameters()])


def arrows(channels):
    """Arrows that point right (0) or left (1): clean in grey, and on noise in colour."""
    rng = np.random.default_rng(0)
    arrow = np.zeros((16, 16))
    arrow[7:9, 3:13] = 1
    for offset in range(1, 5):
        arrow[[7 - offset, 8 + offset], 12 - offset] = 1
    truth = np.arange(200) % 2
    images = np.stack([np.roll(arrow[:, ::-1] if left else arrow, rng.integers(-2, 3, 2), (0, 1)) for left in truth])
    images = 0.7 * images[..., None] + 0.3 * (channels == 3) * rng.random((200, 16, 16, channels))
    return images, truth


def scores_run(classes=2, rows=8, **details):
    """A run whose network gives each row back as its scores. The first row of each class is labelled."""
    values = torch.eye(classes).repeat(rows, 1)[:rows]
    return make_run(values, [*range(classes), *[-1] * (rows - classes)], identity(classes), classes=classes, **details)


class SwappingViews(Views):
    """The strong view reverses the columns, so that with `identity` it prefers another class."""

    def strong(self, batch):
        self.seen = batch.flip(1).requires_grad_()
        return self.seen


def close(actual, expected, tolerance=1e-4):
    actual, expected = (torch.as_tensor(values).detach().float() for values in (actual, expected))
    torch.testing.assert_close(actual, expected, atol=tolerance, rtol=0)

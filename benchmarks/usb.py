"""USB (`semilearn` 0.3.2) on a CPU, or with `--gpu` in mixed precision: its own trainer, data loaders and augmentation.

Used by `step.py`, which explains how to install it, and by `usb_losses.py`.
"""

import contextlib
import statistics
import sys
import tempfile
import time
from unittest import mock

import numpy as np
import torch

# USB's name for each method, and its unlabelled rows per labelled row, as in its config/classic_cv.
TIMED = {"fixmatch": 7, "uda": 7, "flexmatch": 7, "freematch": 7, "softmatch": 7, "mixmatch": 1, "vat": 1}
# These are imported for features that are not used here.
UNUSED = "torchaudio wandb aim ruamel ruamel.yaml skimage skimage.util progress progress.bar matplotlib"


def import_usb(gpu=False):
    for name in [*UNUSED.split(), "matplotlib.pyplot", "torch.utils.tensorboard"]:
        sys.modules[name] = mock.MagicMock(__spec__=mock.MagicMock())
    if gpu:
        torch.backends.cudnn.benchmark = True  # as its train.py sets it
    else:  # CUDA is assumed throughout
        torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *args, **kwargs: self
        torch.cuda.set_device, torch.cuda.synchronize = (lambda *args: None), (lambda *args: None)
        torch.cuda.Event = lambda **kwargs: mock.Mock(elapsed_time=lambda other: 0.0)
    import semilearn

    return semilearn


def configuration(semilearn, algorithm, **settings):
    """The algorithm's own defaults, with evaluation put off."""
    from semilearn.algorithms import name2alg

    own = {argument.name.lstrip("-"): argument.default for argument in name2alg[algorithm].get_argument()}
    lengths = dict.fromkeys(["num_train_iter", "num_eval_iter", "num_log_iter"], 1024)
    return semilearn.get_config(own | lengths | {"algorithm": algorithm, "gpu": 0, "distributed": False} | settings)


def median_pace(ends):
    return statistics.median(np.diff(ends))


def seconds_per_step(data, method, steps, gpu):
    semilearn = import_usb(gpu)
    from semilearn.core.hooks import Hook

    arrays, ends = np.load(data), []

    class Stopwatch(Hook):
        def after_train_step(self, algorithm):
            ends.append(time.perf_counter())
            if len(ends) > steps:
                raise StopIteration

    def cifar10(*args, **kwargs):
        return mock.Mock(data=arrays["X"], targets=arrays["truth"].tolist())

    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        mock.patch("torchvision.datasets.CIFAR10", cifar10),
    ):
        settings = {"net": "wrn_28_2", "dataset": "cifar10", "num_labels": 250, "batch_size": 64}
        settings |= {"amp": True, "num_workers": 4} if gpu else {}
        config = configuration(semilearn, method, uratio=TIMED[method], **settings)
        algorithm = semilearn.get_algorithm(config, semilearn.get_net_builder(config.net, False), None, None)
        algorithm.model, algorithm.ema_model = algorithm.model.cuda(), algorithm.ema_model.cuda()
        algorithm.register_hook(Stopwatch(), None, "LOWEST")
        with contextlib.suppress(StopIteration):
            algorithm.train()
    return median_pace(ends)


if __name__ == "__main__":
    if "--keep-memory" in sys.argv:
        from semisup.cli.allocator import keep_freed_memory

        keep_freed_memory()
    print(seconds_per_step(sys.argv[1], sys.argv[2], int(sys.argv[3]), "--gpu" in sys.argv))

"""Our losses against those of USB's `train_step`, on the same network and tensors, over 30 steps of training.

    pip install --no-deps --target USB semilearn==0.3.2
    PYTHONPATH=USB python benchmarks/usb_losses.py

Both sides keep their own thresholds, queues and banks. The views are fixed functions, both mix with the same partners
and shares, and both align by one running mean, where USB has a queue for some methods and starts from the first batch.
"""

import contextlib
import inspect
import sys
from functools import partial
from unittest import mock

import torch
import torch.nn.functional as F
from usb import configuration, import_usb

from semisup import methods
from semisup.augment.mixing import Mix
from semisup.augment.views import Views
from semisup.engine.loop import Loop
from semisup.engine.randomness import SameNoise
from semisup.methods.consistency.vat import PROBE
from semisup.methods.hybrid.dash import DashStage
from semisup.testing.toys import make_run, toy

STEPS, BATCH = 30, 8
RATIO = {"unlabeled_ratio": 1}
WEAK = {"labeled_view": "weak", "unlabeled_view": "weak", "ramp": 0, **RATIO}
# Ours, USB's name, and USB's settings to match.
CASES = [
    (methods.FixMatch(threshold=0.6, weight=1), "fixmatch", {"p_cutoff": 0.6}),
    (methods.FlexMatch(threshold=0.6, weight=1), "flexmatch", {"p_cutoff": 0.6}),
    (
        methods.FreeMatch(weight=1, memory=10, fairness=0.1),
        "freematch",
        {"ema_p": 0.9, "ent_loss_ratio": 0.1, "use_quantile": False},
    ),
    (methods.SoftMatch(weight=1, memory=10), "softmatch", {"ema_p": 0.9}),
    (methods.AdaMatch(weight=1, memory=10, threshold=0.95, ramp=0), "adamatch", {"ema_p": 0.9, "p_cutoff": 0.95}),
    (methods.Dash(weight=1, drops=1), "dash", {"T": 0.5}),
    (methods.DeFixMatch(threshold=0.6, weight=1), "defixmatch", {"p_cutoff": 0.6}),
    (
        methods.CoMatch(threshold=0.6, weight=1, queue_batches=2),
        "comatch",
        {"p_cutoff": 0.6, "T": 0.2, "proj_size": 64, "queue_batch": 2, "smoothing_alpha": 0.9, "uratio": 3},
    ),
    (
        methods.SimMatch(threshold=0.6, weight=1, wait=0, bank_momentum=1),
        "simmatch",
        {"p_cutoff": 0.6, "T": 0.1, "smoothing_alpha": 0.9},
    ),
    (methods.UDA(threshold=0.6, weight=1, temperature=1), "uda", {"p_cutoff": 0.6}),  # USB never sharpens
    (methods.MixMatch(weight=1, **WEAK), "mixmatch", {"T": 0.5}),
    (methods.ReMixMatch(weight=1, ramp=0, strong_views=2, **RATIO), "remixmatch", {"T": 0.5, "rot_loss_ratio": 0}),
    (methods.PiModel(weight=1, ramp=0, student_view="strong"), "pimodel", {}),
    (methods.VAT(weight=1, entropy_weight=0.06, **WEAK), "vat", {"ent_loss_ratio": 0.06}),
    (methods.PseudoLabel(weight=1, threshold=0.6, wait=0, **WEAK), "pseudolabel", {"p_cutoff": 0.6}),
]


class FixedViews(Views):
    def strong(self, batch):
        return batch + batch.sin()

    def mix(self, batch, alpha=None, keep_larger=False):
        return Mix(torch.arange(len(batch)).roll(5), torch.full((len(batch),), 0.7))


class AsUSBNetwork(torch.nn.Module):
    def __init__(self, stage):
        super().__init__()
        self.net, self.heads, self.num_features = stage.net, stage.heads, stage.feature_width()

    def forward(self, rows):
        scores, features = self.net.scores_and_features(rows)
        return {"logits": scores, "feat": F.normalize(self.heads["projection"](features)) if self.heads else features}


def our_stage(method):
    X, y, _ = toy("tables", rows=400)
    run = make_run(X, y, batch_size=BATCH)
    if isinstance(method, methods.Dash):
        stage = DashStage(run, method, labeled_loss=0.6)
    else:
        run.fit = lambda key, stage: stage
        stage = method.run(run)
    stage.augment = FixedViews()
    return stage


def their_algorithm(semilearn, name, settings, stage):
    from semilearn.algorithms import name2alg
    from semilearn.algorithms.hooks import DistAlignEMAHook

    config = configuration(semilearn, name, num_classes=3, batch_size=BATCH, dataset="cifar10", **settings)
    vars(config).update(ulb_dest_len=len(stage.unlabeled), lb_dest_len=len(stage.labeled), unsup_warm_up=1e-9)
    data = {"train_lb": mock.Mock(targets=[0, 1, 2])}
    parts = {"set_dataset": data, "set_data_loader": {}, "set_optimizer": (None, None), "set_ema_model": None}
    with contextlib.ExitStack() as patches:
        for part, value in (parts | {"set_model": AsUSBNetwork(stage)}).items():
            patches.enter_context(mock.patch.object(name2alg[name], part, return_value=value))
        usb = name2alg[name](config, None, logger=mock.Mock())
    usb.ema, usb.epoch, usb.rho_init, usb.warmup_stage = mock.Mock(), 1, 0.6, False
    if "DistAlignHook" in usb.hooks_dict:
        hook = DistAlignEMAHook(3, 1 - stage.align.rate, "model" if name == "adamatch" else "uniform")
        hook.p_model, usb.hooks_dict["DistAlignHook"] = stage.align.recent.clone(), hook
    if name == "simmatch":  # USB's update of the bank normalises along the wrong axis
        usb.mem_bank, usb.labels_bank, usb.update_bank = stage.bank.T.clone(), stage.bank_classes, mock.Mock()
    if name in ("mixmatch", "remixmatch"):
        views = FixedViews()
        sys.modules[type(usb).__module__].mixup_one_target = lambda x, y, *_, **__: (
            views.mix(x).rows(x),
            views.mix(x).targets(y),
            None,
        )
    if name == "vat":  # USB's probe of 1e-6 is lost to rounding
        usb.vat_eps, usb.vat_loss = stage.radius, partial(usb.vat_loss, xi=PROBE * stage.radius)
        usb._l2_normalize = partial(F.normalize, eps=1e-30)  # its own leaves table rows as they are
    return usb


def largest_gap(semilearn, method, name, settings):
    torch.manual_seed(0)
    stage = our_stage(method)
    usb, loop, gaps = their_algorithm(semilearn, name, settings, stage), Loop("key", stage, STEPS), []
    for step in range(STEPS):
        loop.sampler.step, usb.it = (
            step,
            step + 1 if name in ("comatch", "mixmatch", "remixmatch", "pimodel", "vat", "pseudolabel") else step,
        )
        batch, strong = stage.draw(loop.sampler), stage.augment.strong
        second = batch.unlabeled if name == "mixmatch" else strong(batch.unlabeled)
        given = {
            "x_lb": strong(batch.labeled) if name in ("remixmatch", "pimodel") else batch.labeled,
            "x_lb_s": strong(batch.labeled),
            "y_lb": batch.targets,
            "idx_lb": batch.labeled_index,
            "idx_ulb": batch.unlabeled_index - len(stage.labeled),
            "x_ulb_w": batch.unlabeled,
            **dict.fromkeys(["x_ulb_s", "x_ulb_s_0", "x_ulb_s_1"], second),
        }
        torch.manual_seed(step)
        if name == "vat":
            SameNoise(batch.labeled.device)  # ours draws this seed before its random direction
        wanted = inspect.signature(usb.train_step).parameters
        theirs, figures = usb.train_step(**{key: value for key, value in given.items() if key in wanted})
        torch.manual_seed(step)
        for update in stage.step(batch, 0.5):
            ours, expected = update.loss, theirs["loss"]
            if name == "adamatch":  # USB leaves out the strong labelled view
                ours, expected = update.figures["consistency"], torch.tensor(figures["train/unsup_loss"])
            if name == "pimodel":  # USB leaves the labelled rows out of the consistency term
                own = F.mse_loss(*(stage.net(rows).softmax(-1) for rows in (given["x_lb"], batch.labeled)))
                expected = expected + (own - figures["train/unsup_loss"]) / (1 + method.unlabeled_ratio)
            gaps.append(float((ours / expected - 1).detach().abs()))
            loop.optimizers["main"].minimize(update.loss, 0.5, stage.run.processes)
    return max(gaps)


if __name__ == "__main__":
    semilearn = import_usb()
    print("| Method | Largest relative gap |\n|---|---|")
    for method, name, settings in CASES:
        with contextlib.redirect_stdout(None):
            gap = largest_gap(semilearn, method, name, settings)
        print(f"| `{method.name}` | {gap:.0e} |", flush=True)

"""What can be known of the GPU path on any machine."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from toys import toy

from semisup import Classifier
from semisup.base.errors import InputError
from semisup.estimators.catalogue import METHODS
from semisup.methods import FixMatch
from semisup.testing.checks import kinds_of

# These sample on the host, keep a pool or a switch on the device, or use a distribution that reads its values.
WAITING = {"deep-label-propagation", "deepwalk", "example-weights", "graphsage", "line", "node2vec", "sdne"}
WAITING |= {"disentangled-vae", "cachematch:text"}
SOME = "auto:tables cachematch:images fixmatch:images uda:text improved-gan:images m2:tables gcn:graphs poisson:tables"
EVERY = [f"{name}:{kind}:{task}" for name, m in METHODS.items() for task in m.tasks for kind in kinds_of(m, task)]


@pytest.mark.parametrize(
    "cases",
    [
        pytest.param([f"{case}:classify" for case in SOME.split()], id="some"),
        pytest.param(EVERY, id="every", marks=pytest.mark.full),
    ],
)
def test_methods_keep_to_one_device_and_their_steps_do_not_wait_for_it(cases):
    script = Path(__file__).with_name("on_pretend_cuda.py")
    waits = json.loads(subprocess.run([sys.executable, script, *cases], check=True, stdout=subprocess.PIPE).stdout)
    assert list(waits) == cases
    known = tuple(f"{start}:" for start in WAITING)
    assert {case: places for case, places in waits.items() if places and not case.startswith(known)} == {}


def fitted(compile, **options):
    model = Classifier(FixMatch(compile=compile), steps=8, device="cpu", precision="float32", random_state=0, **options)
    return model.fit(*toy("images")[:2]).label_distributions_


@pytest.mark.full
def test_a_compiled_network_trains_as_the_plain_one_does():
    np.testing.assert_allclose(fitted(True), fitted(False), atol=0.02)


def test_a_compilation_with_other_results_is_refused(monkeypatch):
    monkeypatch.setattr("semisup.networks.compiling._compiled_call", lambda: lambda body, rows: body(rows))
    np.testing.assert_array_equal(fitted(True), fitted(False))
    monkeypatch.setattr("semisup.networks.compiling._compiled_call", lambda: lambda body, rows: -body(rows))
    with pytest.raises(InputError, match="Leave compile off"):
        fitted(True)
    with pytest.raises(InputError, match="your own module"):
        fitted(True, network=torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 3)))

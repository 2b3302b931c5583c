"""Fit, save, load and predict on the stand-in for a GPU. Prints where each method's steps wait for the device.

python on_pretend_cuda.py METHOD:KIND:TASK ...
"""

import json
import sys
import tempfile
import warnings

import numpy as np
from pretend_cuda import pretend_cuda, waits

import semisup
from semisup.engine.loop import Loop
from semisup.estimators.catalogue import METHODS
from semisup.testing.checks import Case, outputs_of

advance, found = Loop.advance, {}


def watched(loop, skip_to=0):
    """A round may wait, and so may the step that follows it."""
    rounds = loop.at.rounds_started
    waits.clear()
    advance(loop, skip_to)
    if loop.at.rounds_started == rounds:
        found[wanted] = sorted({*found[wanted], *waits})


Loop.advance = watched
warnings.simplefilter("ignore")
with pretend_cuda(), tempfile.TemporaryDirectory() as folder:
    for wanted in sys.argv[1:]:
        name, kind, task = wanted.split(":")
        case, found[wanted] = Case(METHODS[name](), kind, task), []
        model = case.fit(steps=6, device="cuda", precision="float32")
        model.save(folder)
        X = case.toy()[0]
        there, here = (semisup.load(folder, device=device).predicted(X, **case.links) for device in ("cuda", "cpu"))
        np.testing.assert_allclose(there.values, here.values, atol=1e-3, err_msg=wanted)
        if not case.method.has_steps("raw"):
            np.testing.assert_allclose(outputs_of(model), outputs_of(case.fit(steps=6)), atol=0.02, err_msg=wanted)
print(json.dumps(found))

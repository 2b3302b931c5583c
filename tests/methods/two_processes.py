"""Started by torchrun: fits each method, and saves what this process saw and ended with."""

import os
import sys
from pathlib import Path

import torch

from semisup.engine.loop import Loop
from semisup.estimators.catalogue import METHODS
from semisup.testing.checks import Case

folder, position = Path(sys.argv[1]), int(sys.argv[2])
advance, finish = Loop.advance, Loop.finish
record = {}


def recording_advance(loop, skip_to=0):
    seen["batches"].append(loop.stage.draw(loop.sampler).labeled_index)
    advance(loop, skip_to)


def recording_finish(loop):
    finish(loop)
    seen["stages"].append(loop.stage.state_dict())


Loop.advance, Loop.finish = recording_advance, recording_finish
for name, method in METHODS.items():
    # Images come first, since their networks have batch-norm statistics to agree on, and graphs for graph methods.
    kinds = sorted(method.inputs, key=lambda kind: "z" if kind == "graphs" and method.family != "graph" else kind)
    if position < len(kinds):
        seen = record[name] = {"batches": [], "stages": []}
        case = Case(method(), kinds[position], method.tasks[0])
        predicted = case.fit(steps=8, random_state=None).predicted(case.toy()[0], **case.links)
        seen["probabilities"] = torch.from_numpy(predicted.values)
torch.save(record, folder / f"{os.environ['RANK']}.pt")

"""The estimators by task, and opening a saved one."""

import os
from pathlib import Path
from typing import Any

from torch import nn

from semisup.base.errors import InputError, unknown_name
from semisup.base.placement import choose_placement
from semisup.estimators.catalogue import METHODS
from semisup.estimators.classifier import Classifier
from semisup.estimators.clusterer import Clusterer
from semisup.estimators.estimator import Estimator
from semisup.estimators.model import read_model
from semisup.estimators.regressor import Regressor
from semisup.networks.blueprint import CUSTOM

_ESTIMATORS: dict[str, type[Estimator]] = {own.task: own for own in (Classifier, Regressor, Clusterer)}


def estimator_for(task: str) -> type[Estimator]:
    if task not in _ESTIMATORS:
        raise unknown_name("task", task, _ESTIMATORS)
    return _ESTIMATORS[task]


def load(path: str | os.PathLike[str], network: nn.Module | None = None, *, device: Any = "auto") -> Any:
    """Open a saved estimator. One that was trained with your own module needs a module of that shape as `network`.

    Its parameters are the resolved ones, so fitting it again on the same data repeats the run.
    """
    model = read_model(Path(path), network)
    settings = dict(model.settings)
    if network is not None and settings["network"] != CUSTOM:
        raise InputError(f"This model has its own network, {settings['network']!r}. Load it without one.")
    # bfloat16 is used again only where the processor has it.
    model.place(choose_placement(device, "auto" if settings["precision"] == "bfloat16" else "float32"))
    method_settings = settings.pop("method_settings")
    if settings["method"] in METHODS:
        method = METHODS[settings["method"]]()
        settings["method"] = method.set_params(**{k: v for k, v in method_settings.items() if k in method.get_params()})
    if network is not None:
        settings["network"] = network
    estimator = estimator_for(model.task)(**settings, device=device)
    estimator.adopt(model)
    return estimator

"""`semisup compare`."""

import argparse
import copy
import json
from typing import Any

from semisup.base.errors import InputError, unknown_name
from semisup.base.processes import launched_rank
from semisup.cli.outputs import spare_inputs
from semisup.cli.own_code import named_method, resolved
from semisup.cli.training_data import TrainingData, input_files
from semisup.comparison.comparing import baseline_for, compare
from semisup.comparison.results import FILES, PLOT, RESULTS, check_output_directory
from semisup.methods.method import Method


def run(arguments: argparse.Namespace) -> None:
    folder, methods = arguments.output, dict([baseline_for(arguments.task)])
    for given in arguments.methods:
        method = named_method(given)
        own_name = given.rpartition(":")[2]
        if own_name in methods and own_name != given:
            raise InputError(f"Two methods are called {own_name!r}. Rename one.")
        methods[own_name] = copy.copy(method)
    for key, value in arguments.set:
        _set(methods, key, resolved(value))
    check_output_directory(folder)
    spare_inputs((folder / name for name in FILES), input_files(arguments) + arguments.labels)

    data = TrainingData(arguments)
    protocol = {name: getattr(arguments, name) for name in ("n_labels", "seeds", "folds", "output")}
    extras: dict[str, Any] = data.extras | data.label_files.get_fit_arguments(data.task)
    with data.naming_rows():
        comparison = compare(
            data.source.X, data.source.y, methods, task=data.task, **extras, **protocol, **data.options
        )
    if launched_rank() != 0:
        return
    if arguments.json:
        print(json.dumps(comparison.records()))
        return
    print(comparison, "", f"Table: {folder / RESULTS}", f"Plot: {folder / PLOT}", sep="\n")


def _set(methods: dict[str, Method], key: str, value: Any) -> None:
    """METHOD.KEY is for one method, and KEY alone for each that has it."""
    owner, _, name = key.rpartition(".")
    spellings = {alias.replace("-", "_"): method for own, method in methods.items() for alias in (method.name, own)}
    if owner and owner not in spellings:
        raise unknown_name("method in --methods called", owner.replace("_", "-"), methods)
    chosen = [spellings[owner]] if owner else [method for method in methods.values() if name in method.get_params()]
    if not chosen:
        raise unknown_name("setting", name, dict.fromkeys(n for m in methods.values() for n in m.get_params()))
    for method in chosen:
        method.set_params(**{name: value})

"""`semisup fit`."""

import argparse
import json
from pathlib import Path

from semisup.base.processes import launched_rank
from semisup.cli.fit_outputs import check_entered_cells, check_output_directory, write_results
from semisup.cli.fit_record import LABEL_NEXT, PREDICTIONS, REPORT
from semisup.cli.outputs import describe_scores
from semisup.cli.own_code import named_method, resolved
from semisup.cli.training_data import TrainingData, input_files
from semisup.engine.checkpoint import FILE_NAME
from semisup.estimators.estimator import Estimator
from semisup.estimators.loading import estimator_for
from semisup.report.verdict import describe_class_metrics, verdict_of


def run(arguments: argparse.Namespace) -> None:
    directory = arguments.output
    method = named_method(arguments.method).set_params(**{key: resolved(value) for key, value in arguments.set})
    check_output_directory(directory, input_files(arguments), arguments.labels)
    data = TrainingData(arguments)
    source, layout = data.source, data.layout
    check_entered_cells(directory, data.label_files)

    estimator = estimator_for(data.task)(**data.options, checkpoint_dir=directory).set_params(method=method)
    extras = estimator.checked_extras(data.extras | data.label_files.get_fit_arguments(data.task))
    with data.naming_rows():
        estimator.fit(source.X, source.y, **extras, started=arguments.started)
    if launched_rank() != 0:
        return
    estimator.model_.columns = {"label": layout.label, "id": layout.id, "drop": layout.drop}
    deadline = arguments.time_budget and arguments.started + 1.05 * arguments.time_budget
    write_results(estimator, data.label_files, directory, deadline)
    (directory / FILE_NAME).unlink(missing_ok=True)
    _report(estimator, directory, arguments.json)


def _report(estimator: Estimator, directory: Path, as_json: bool) -> None:
    training, settings, test = estimator.training_, estimator.settings_, estimator.test_scores_
    if as_json:
        counts = {name: training[name] for name in ("n_labeled", "n_unlabeled", "steps", "seconds", "warnings")}
        chosen = {
            "task": estimator.task,
            "method": settings["method"],
            "network": settings["network"],
            "seed": settings["random_state"],
        }
        estimate = {"estimate": training["findings"].get("estimate")}
        estimate |= {name: value for name, value in training["findings"].items() if name in ("pairs", "broken_pairs")}
        print(json.dumps(chosen | counts | estimate | ({"test": test} if test else {})))
        return
    print(
        f"Trained {settings['method']} ({settings['network']}) on {training['n_labeled']:,} labelled and "
        f"{training['n_unlabeled']:,} unlabelled rows in {training['seconds']:.0f} s."
    )
    verdict = verdict_of(estimator) if {"estimate", "pairs"} & training["findings"].keys() else None
    if verdict:
        print(verdict.format_summary())
    if test:
        class_metrics = [] if verdict and verdict.uses_test else describe_class_metrics(test)
        print(f"Test: {describe_scores(test)}", *class_metrics, sep="\n")
    print(
        f"Report: {directory / REPORT}",
        f"A label for every row: {directory / PREDICTIONS}",
        f"Worth labelling next: {directory / LABEL_NEXT}",
        sep="\n",
    )

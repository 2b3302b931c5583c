"""The commands and their options. Nothing heavy is imported, so that `--help` answers at once."""

import argparse
import ast
import json
import re
from pathlib import Path
from typing import Any

import semisup
from semisup.base.settings import declaration
from semisup.estimators.options import CLUSTERS_HELP, Options

_DATA = (
    "a directory of images (a subdirectory per class, optionally under train/, val/ and test/; those in unlabeled/ or "
    "at the top have no label), a CSV, TSV, Parquet, JSON or xlsx file, or an .npz with X and y"
)
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="semisup", description=semisup.__doc__)
    parser.add_argument("--version", action="version", version=f"semisup {semisup.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    demo = command("demo", "Learn digits from 5 labels per class, with and without the unlabelled rows.")
    demo.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("semisup-demo"),
        metavar="DIR",
        help="The folder for the results. Default: semisup-demo.",
    )

    _fit_options(command("fit", "Train a model, and label every row."))
    _compare_options(command("compare", "Compare methods with the same labels, network and budget."))

    predict = command("predict", "Label new data with a saved model.")
    _model_and_data(predict)
    predict.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="A .csv, .tsv, .jsonl or .parquet file. By default, CSV on standard output.",
    )
    predict.add_argument("--proba", action="store_true", help="Add each class's probability.")
    predict.add_argument("--keep-columns", action="store_true", help="Add the input's own columns.")

    evaluate = command("evaluate", "Score a saved model on labelled data.")
    _model_and_data(evaluate)
    _add_unlabeled_value(evaluate)
    _json(evaluate)

    export = command("export", "Write a saved model as an ONNX file.")
    export.add_argument("model", type=Path, metavar="DIR", help="The folder that fit wrote.")
    export.add_argument("-o", "--output", type=Path, required=True, metavar="FILE.onnx", help="The file to write.")

    methods = command("methods", "List the methods, or describe one and its settings.")
    methods.add_argument("name", nargs="?", metavar="NAME")
    _json(methods)
    return parser


def _fit_options(fit: argparse.ArgumentParser) -> None:
    fit.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="The folder for the results.")
    training = _training_options(fit)
    _parameter(training, "--method", "method", metavar="NAME")
    _settings(training, "KEY=VALUE", "One of the method's settings; `semisup methods NAME` lists them.")
    _parameter(training, "--seed", "random_state", type=int, metavar="N")
    _parameter(training, "--tensorboard", "tensorboard", type=Path, metavar="DIR")
    coverage = "For --task regress: the share of the rows that the intervals should hold. Default: 0.9."
    training.add_argument("--coverage", type=float, metavar="SHARE", help=coverage)
    _parameter(training, "--resume", "resume", action="store_true", default=False)


def _compare_options(compare: argparse.ArgumentParser) -> None:
    option = compare.add_argument
    option(
        "--methods",
        type=lambda text: [name.strip() for name in text.split(",") if name.strip()],
        action="extend",
        required=True,
        metavar="A,B",
        help="Names, or my_file.py:MyMethod. A baseline is always included.",
    )
    option(
        "--n-labels",
        type=_totals,
        metavar="TOTAL,...",
        help="The labels to keep, spread over the classes. Default: 10 a class, or all if some rows have none.",
    )
    option("--seeds", type=int, metavar="N", help="The label draws. Default: 3, or 1 when cross-validating.")
    option("--folds", type=int, default=5, metavar="N", help="For partly labelled data with no --test. Default: 5.")
    _settings(compare, "METHOD.KEY=VALUE", "One method's setting; without METHOD, that of each method that has it.")
    option(
        "-o",
        "--output",
        type=Path,
        default=Path("semisup-comparison"),
        metavar="DIR",
        help="The folder for the results. Default: semisup-comparison.",
    )
    option("--seed", dest="random_state", type=int, metavar="N", help="The first draw's seed. Default: 0.")
    option("--resume", action=argparse.BooleanOptionalAction, default=True, help="Reuse the folder's finished runs.")
    _training_options(compare)


def _settings(parser: argparse._ActionsContainer, metavar: str, help: str) -> None:
    help += " May be repeated."
    parser.add_argument("--set", action="append", default=[], type=_assignment, metavar=metavar, help=help)


def _training_options(parser: argparse.ArgumentParser) -> argparse._ActionsContainer:
    parser.add_argument("data", type=Path, metavar="DATA", help=_DATA)
    _json(parser)

    data = parser.add_argument_group("data")
    data.add_argument(
        "--label",
        default="label",
        metavar="COLUMN",
        help="The labels; an empty cell has none. Default: label.",
    )
    data.add_argument("--id", metavar="COLUMN", help="Names the rows in the predictions, and is not learnt from.")
    data.add_argument("--drop", action="append", default=[], metavar="COLUMN", help="Not learnt from. May be repeated.")
    data.add_argument(
        "--group", metavar="COLUMN", help="Rows with one value, such as a patient, never score each other."
    )
    data.add_argument("--unlabeled", type=Path, metavar="DATA", help="More rows, whose labels are not used.")
    data.add_argument(
        "--labels",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="More labels: label_next.csv, filled in. May be repeated.",
    )
    _edges(data)
    _add_unlabeled_value(data)
    data.add_argument("--validation", type=Path, metavar="DATA", help="Labelled rows that choose the best state.")
    data.add_argument("--test", type=Path, metavar="DATA", help="Labelled rows to score once, at the end.")
    _parameter(data, "--class-prior", "class_prior", type=_class_prior, metavar="uniform|A=0.9,B=0.1")
    for flag, which in (("--allowed", "may"), ("--excluded", "may not")):
        data.add_argument(flag, metavar="COLUMN", help=f"Lists, as a|b, the classes that a row {which} have.")
    for flag, which in (("--must-link", "together"), ("--cannot-link", "apart")):
        help = f"For --task cluster: two columns of rows that belong {which}, by --id, path or number from 0."
        data.add_argument(flag, type=Path, metavar="FILE", help=help)
    _encoding(data)

    training = parser.add_argument_group("training")
    training.add_argument(
        "--task",
        choices=["classify", "regress", "cluster"],
        help="What to learn. Default: classify. Naming it accepts labels that look like tags, masks or boxes.",
    )
    training.add_argument("--clusters", dest="n_clusters", type=int, metavar="N", help=CLUSTERS_HELP)
    _parameter(training, "--network", "network", metavar="NAME")
    _parameter(training, "--finetune", "finetune", action="store_true")
    _parameter(training, "--image-size", "image_size", type=int, metavar="N")
    _parameter(training, "--steps", "steps", type=int, metavar="N")
    _parameter(training, "--time", "time_budget", type=_duration, metavar="90s|5m|1h")
    _parameter(training, "--batch-size", "batch_size", type=int, metavar="N")
    _parameter(training, "--device", "device", metavar="D")
    _parameter(training, "--precision", "precision", metavar="P")
    return training


def _model_and_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="DIR", help="The folder that fit wrote.")
    parser.add_argument("data", type=Path, metavar="DATA", help=_DATA)
    parser.add_argument("--label", metavar="COLUMN", help="The labels, if named otherwise than in training.")
    parser.add_argument("--id", metavar="COLUMN", help="The rows' names, if named otherwise than in training.")
    _edges(parser)
    _encoding(parser)
    _parameter(parser, "--device", "device", metavar="D")


def _parameter(parser: argparse._ActionsContainer, flag: str, name: str, **details: Any) -> None:
    """An option for one of the estimator's parameters, with that parameter's default and help."""
    details.setdefault("default", getattr(Options, name))
    parser.add_argument(flag, dest=name, help=declaration(Options, name)["help"], **details)


def _add_unlabeled_value(parser: argparse._ActionsContainer) -> None:
    help = (
        "A label that marks an unlabelled row, besides an empty one. May be repeated. '' says that there is no other."
    )
    parser.add_argument("--unlabeled-value", action="append", metavar="V", help=help)


def _json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="Print the result as JSON.")


def _edges(parser: argparse._ActionsContainer) -> None:
    help = "Makes the rows a graph: a table with the columns source, target and perhaps weight. It names rows by --id."
    parser.add_argument("--edges", type=Path, metavar="FILE", help=help)


def _encoding(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--encoding", metavar="NAME", help="Of a text file, such as cp1250, if it is read wrongly.")


def _duration(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(s|min|m|h|)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is no time. Write it as 90s, 5m or 1.5h.")
    return float(match[1]) * _SECONDS[match[2]]


def _totals(text: str) -> list[int]:
    if not re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is no list of label counts. Write it as 40,250,1000.")
    return [int(part) for part in text.split(",")]


def _assignment(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} has no value. Write KEY=VALUE, such as threshold=0.9.")
    key = key.strip().replace("-", "_")
    try:
        return key, ast.literal_eval({"true": "True", "false": "False", "null": "None"}.get(value, value))
    except (ValueError, SyntaxError):
        return key, value


def _class_prior(text: str) -> Any:
    try:
        if text == "uniform" or text.startswith("{"):
            return text if text == "uniform" else json.loads(text)
        pairs = (part.rpartition("=") for part in text.split(","))
        return {name.strip(): float(share) for name, _, share in pairs}
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither uniform nor shares such as cat=0.7,dog=0.3.") from None

"""The report's page, and the sections that all tasks share."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np
import torch

from semisup.base.errors import InputError
from semisup.data.inputs import Texts
from semisup.data.rows import evenly
from semisup.estimators.estimator import Estimator
from semisup.report import charts
from semisup.report.examples import previews
from semisup.report.html import Markup, joined, section, table, tag
from semisup.report.verdict import describe_baseline_failure, describe_class_metrics, verdict_of

EXAMPLES = 12
_MAP_ROWS, _MAP_LABELED = 700, 150
_SECONDS_FOR_TSNE = 2.5
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


class Report(ABC):
    def __init__(
        self, estimator: Estimator, X: Any, names: Sequence[str] | None, deadline: float | None = None
    ) -> None:
        """Close to `deadline`, a `time.perf_counter()`, the map is a quick projection."""
        self.estimator, self.overview, self.deadline = estimator, estimator.training_overview(), deadline
        # A Series would be looked up by its index, not by position.
        schema, self.names = estimator.model_.schema, None if names is None else list(names)
        # Nodes without features are shown by their names alone.
        self.inputs = Texts([""] * len(self.overview.codes)) if schema.kind == "graphs" else schema.read(X)
        if len(self.inputs) != len(self.overview.codes):
            raise InputError(
                f"X has {len(self.inputs):,} rows, but the estimator was fitted on {len(self.overview.codes):,}."
            )
        if self.names is not None and len(self.names) != len(self.inputs):
            raise InputError(f"X has {len(self.inputs):,} rows but names has {len(self.names):,}. Name every row.")
        self.training, self.findings = estimator.training_, estimator.training_["findings"]
        self.verdict = verdict_of(estimator)

    @abstractmethod
    def colors(self, rows: np.ndarray) -> tuple[list[str], list[str], dict[str, str]]:
        """For the map: each row's colour and description, and the legend's colours by name."""

    @abstractmethod
    def own_sections(self) -> list[Markup]: ...

    def page(self) -> bytes:
        head = tag(
            "head",
            tag("meta", charset="utf-8"),
            tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
            tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
            tag("title", "semisup report"),
            tag("style", Markup(files("semisup.report").joinpath("style.css").read_text(encoding="utf-8"))),
        )
        sections = [
            self._opening(),
            self._choices(),
            self._map(),
            *self.own_sections(),
            self._curves(),
        ]
        return ("<!doctype html>" + tag("html", head, tag("body", *sections), lang="en")).encode(errors="replace")

    def _opening(self) -> Markup:
        verdict = self.verdict
        counts = "semisup · {n_labeled:,} labelled and {n_unlabeled:,} unlabelled rows · {seconds:.0f} s".format_map(
            self.training
        )
        parts = [tag("p", counts, class_="quiet"), tag("h1", verdict.headline)]
        failure = describe_baseline_failure(verdict.class_scores)
        for sentence in [*describe_class_metrics(verdict.class_scores), verdict.details[0]]:
            parts.append(tag("p", sentence, class_="warning") if sentence == failure else tag("p", sentence))
        parts += [charts.interval_chart(verdict.bars, verdict.measure)] if verdict.bars else []
        parts += [tag("p", detail, class_="quiet") for detail in verdict.details[1:]]
        warnings = list(self.training["warnings"])
        if self.findings.get("unlabeled_rows_look_foreign"):
            warnings.append(
                "The unlabelled rows look unlike the labelled ones. Check that they are from the same source."
            )
        return joined([*parts, *(tag("p", warning, class_="warning") for warning in warnings)])

    def _choices(self) -> Markup:
        settings = self.estimator.settings_
        network = "No encoder" if settings["network"] == "raw" else settings["network"]
        network += (
            f" at {settings['image_size']} px" * bool(settings["image_size"]) + ", fine-tuned" * settings["finetune"]
        )
        rows = [("Representation", f"{network}. {self.findings['representation']}"), ("Method", settings["method"])]
        rows += [(f"Weight {model['weight']:.0%}", model["name"]) for model in self.findings.get("models", [])]
        rows += [("Partition", self.findings["partition"])] if "partition" in self.findings else []
        if self.training["steps"]:
            rows.append(
                ("Steps", f"{self.training['steps']:,}, in {settings['precision']} on {self.training['device']}")
            )
        if self.inputs.kind == "images":
            flips = self.findings.get("flips", settings["method_settings"].get("flip"))
            rows.append(("Flips", "used" if flips else "not used"))
        rows.append(("Seed", settings["random_state"]))
        note = "The weights follow from how each model did on held-out labels, and from the shape of the data."
        return section(
            "What was chosen, and why",
            table([], rows),
            tag("p", note, class_="quiet") if "models" in self.findings else "",
        )

    def _map(self) -> Markup:
        labeled = torch.from_numpy(self.overview.labeled)[self.overview.index]
        shown = torch.cat(
            [
                evenly(labeled.nonzero()[:, 0], _MAP_LABELED if not labeled.all() else _MAP_ROWS),
                evenly((~labeled).nonzero()[:, 0], _MAP_ROWS),
            ]
        )
        hurried = self.deadline is not None and time.perf_counter() + _SECONDS_FOR_TSNE > self.deadline
        rows, given = self.overview.index[shown].numpy(), labeled[shown].numpy()
        colors, descriptions, names = self.colors(rows)
        tips = [f"{self.row_name(row)}: {text}" for row, text in zip(rows, descriptions, strict=True)]
        legend = (tag("span", charts.swatch(color), name, " ") for name, color in list(names.items())[:40])
        note = f"{len(rows):,} rows, with similar ones close together. Ringed dots have a given label."
        chart = charts.scatter(_flattened(self.overview.points[shown].numpy(), hurried), colors, given, tips)
        return section("A map of the data", chart, tag("p", *legend, class_="legend"), tag("p", note, class_="quiet"))

    def _curves(self) -> Markup:
        curves = self.estimator.curves_
        if len(curves) < 2:
            return Markup()
        legend = (
            tag("span", charts.swatch(charts.class_color(number)), stage, " ")
            for number, stage in enumerate(curves["stage"].unique())
        )
        figures = (charts.curve(name, curves) for name in curves.columns.drop(["stage", "step"]))
        return section("Training", *figures, tag("p", *legend, class_="legend"))

    def gallery(self, captions: dict[int, str]) -> Markup:
        figures = [
            tag("figure", preview, tag("figcaption", tag("b", caption), tag("small", self.row_name(row))))
            for (row, caption), preview in zip(
                captions.items(), previews(self.inputs, np.array(list(captions), dtype=int)), strict=True
            )
        ]
        return tag("div", *figures, class_=f"examples {self.inputs.kind}")

    def row_name(self, row: int) -> str:
        return f"row {row}" if self.names is None else str(self.names[row])


def _flattened(points: np.ndarray, hurried: bool) -> np.ndarray:
    """Two coordinates a point: by t-SNE, or along the two widest directions."""
    points = np.pad(points - points.mean(0), [(0, 0), (0, 1)])
    flat = points @ np.linalg.eigh(points.T @ points)[1][:, -2:]
    if hurried or len(points) < 50 or points.shape[1] <= 3 or not flat[:, 1].std():
        return flat
    from sklearn.manifold import TSNE

    return TSNE(perplexity=15, max_iter=350, init=flat * (1e-4 / flat[:, 1].std()), random_state=0).fit_transform(
        points
    )

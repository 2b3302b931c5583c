"""The reports on classes and on clusters."""

from functools import cached_property

import numpy as np
import pandas as pd

from semisup.estimators.classifier import Classifier
from semisup.estimators.clusterer import Clusterer
from semisup.report import charts
from semisup.report.html import Markup, joined, section, table, tag
from semisup.report.page import EXAMPLES, Report
from semisup.report.samples import samples_section


class GroupReport(Report):
    estimator: Classifier | Clusterer

    @cached_property
    def classes(self) -> list[str]:
        return [str(name) for name in self.estimator.model_.classes.array]

    @cached_property
    def guess(self) -> np.ndarray:
        return self.estimator.training_guesses()

    @cached_property
    def confidence(self) -> np.ndarray:
        return self.estimator.label_distributions_[np.arange(len(self.guess)), self.guess]

    def colors(self, rows: np.ndarray) -> tuple[list[str], list[str], dict[str, str]]:
        numbers = np.where(self.overview.labeled[rows], self.overview.codes[rows], self.guess[rows])
        legend = {name: charts.class_color(number) for number, name in enumerate(self.classes)}
        return [charts.class_color(number) for number in numbers], [self.classes[n] for n in numbers], legend

    def own_sections(self) -> list[Markup]:
        return [self._counts(), self._examples()]

    def _counts(self) -> Markup:
        codes, rows = self.overview.codes, []
        recalls = [
            "" if entry["recall"] is None else f"{entry['recall']:.0%} of {entry['n']:,}"
            for entry in self.verdict.class_scores.get("classes", [])
        ]
        for number, name in enumerate(self.classes):
            own = (self.guess == number) & (codes < 0)
            shares = (
                [f"{own.sum() / (codes < 0).sum():.1%}", f"{self.confidence[own].mean():.0%}"]
                if own.any()
                else ["", ""]
            )
            rows.append(
                [
                    joined([charts.swatch(charts.class_color(number)), name]),
                    f"{(codes == number).sum():,}",
                    f"{own.sum():,}",
                    *shares,
                    *recalls[number : number + 1],
                ]
            )
        title, column = ("Clusters", "Cluster") if isinstance(self.estimator, Clusterer) else ("Classes", "Class")
        header = [column, "Labelled", "Predicted", "Share", "Mean confidence", *["Recall"] * bool(recalls)]
        return section(title, table(header, rows))

    def _examples(self) -> Markup:
        free = np.flatnonzero(self.overview.codes < 0)
        if not len(free):
            return Markup()
        free = free[np.argsort(-self.confidence[free], kind="stable")]
        in_turn = pd.Series(free).groupby(self.guess[free]).cumcount().to_numpy()  # every class gets its turn
        sections = []
        for title, rows in (
            ("The surest predictions", free[in_turn.argsort(kind="stable")]),
            ("The least sure", free[::-1]),
        ):
            captions = {
                row: f"{self.classes[self.guess[row]]}, {self.confidence[row]:.0%}" for row in rows[:EXAMPLES].tolist()
            }
            sections.append(section(title, self.gallery(captions)))
        return joined(sections)


class ClassReport(GroupReport):
    estimator: Classifier

    def own_sections(self) -> list[Markup]:
        return [*super().own_sections(), self._doubtful(), self._novel(), samples_section(self.estimator.model_)]

    def _doubtful(self) -> Markup:
        labels = {
            entry["row"]: (self.classes[self.overview.codes[entry["row"]]], self.classes[entry["guess"]])
            for entry in self.findings["doubtful_labels"]
        }
        shown, rest = list(labels)[: 2 * EXAMPLES], list(labels)[2 * EXAMPLES :]
        note = "The model disagrees with these labels. Some are only hard cases." if labels else "None stands out."
        return section(
            "Given labels that look wrong",
            tag("p", note, class_="quiet"),
            self.gallery({row: "labelled {}, looks like {}".format(*labels[row]) for row in shown}),
            table(["More rows", "Labelled", "Looks like"], [(self.row_name(row), *labels[row]) for row in rest])
            if rest
            else "",
        )

    def _novel(self) -> Markup:
        """Empty where novelty is only the model's doubt, which the least sure rows already show."""
        novelty, free = self.estimator.novelty_, np.flatnonzero(~self.overview.labeled)
        if not len(free) or np.allclose(novelty, 1 - self.confidence, atol=1e-5):
            return Markup()
        # From all over the top twentieth, since the very top is often one small knot of rows.
        top = free[np.argsort(-novelty[free], kind="stable")][: max(EXAMPLES, len(free) // 20)]
        note = "Every data set has some. If several belong to a class that has no label yet, label those and fit again."
        captions = {row: f"novelty {novelty[row]:.2f}" for row in top[:: max(1, len(top) // EXAMPLES)][:EXAMPLES]}
        return section("Rows least like any labelled class", tag("p", note, class_="quiet"), self.gallery(captions))

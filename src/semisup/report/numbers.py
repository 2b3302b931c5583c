"""The report on a predicted number."""

import numpy as np

from semisup.estimators.regressor import Regressor
from semisup.report import charts
from semisup.report.html import Markup, section, table, tag
from semisup.report.page import EXAMPLES, Report

_SHADES = ("#440154", "#3b528b", "#21918c", "#5ec962", "#e5c415")
_MOST_DOTS = 700


class NumberReport(Report):
    estimator: Regressor

    def colors(self, rows: np.ndarray) -> tuple[list[str], list[str], dict[str, str]]:
        values, edges = (
            self.estimator.transduction_[rows],
            np.quantile(self.estimator.transduction_, np.linspace(0, 1, 6)),
        )
        legend = {f"{edges[i]:.4g} to {edges[i + 1]:.4g}": shade for i, shade in enumerate(_SHADES)}
        return [_SHADES[i] for i in np.searchsorted(edges[1:-1], values)], [f"{value:.4g}" for value in values], legend

    def own_sections(self) -> list[Markup]:
        return [self._against_truth(), self._ranges(), *self._extremes()]

    def _against_truth(self) -> Markup:
        held_out = self.overview.held_out
        if held_out is None or len(held_out) < 2:
            return Markup()
        note = "Each dot is a labelled row, predicted without its label. A perfect model puts all on the line."
        return section(
            "Predictions against labels", charts.against_truth(held_out[:_MOST_DOTS]), tag("p", note, class_="quiet")
        )

    def _ranges(self) -> Markup:
        labeled, values = self.overview.labeled, self.estimator.transduction_
        rows = [
            [name, f"{own.sum():,}", *(f"{value:.4g}" for value in np.quantile(values[own], [0, 0.25, 0.5, 0.75, 1]))]
            for name, own in (("Labels", labeled), ("Predictions for the other rows", ~labeled))
            if own.any()
        ]
        return section(
            "Numbers", table(["", "Rows", "Lowest", "A quarter", "Median", "Three quarters", "Highest"], rows)
        )

    def _extremes(self) -> list[Markup]:
        free, found = np.flatnonzero(~self.overview.labeled), self.estimator.training_table()
        free = free[np.argsort(self.estimator.transduction_[free], kind="stable")]
        caption = "{prediction:.4g}" + " ({lower:.4g} to {upper:.4g})" * ("lower" in found)
        return [
            section(
                title,
                self.gallery({row: caption.format_map(found.iloc[row]) for row in rows[: EXAMPLES // 2].tolist()}),
            )
            for title, rows in (("The highest predictions", free[::-1]), ("The lowest", free))
            if len(free)
        ]

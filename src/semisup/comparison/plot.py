"""A score against the number of labels, as an SVG file."""

import numpy as np
import pandas as pd

from semisup.report.charts import class_color
from semisup.report.html import tag

_LEFT, _RIGHT, _TOP, _LINE = 60, 480, 30, 17


def score_plot(table: pd.DataFrame, measure: str) -> str:
    """A line for each method, with bars of one standard deviation. The legend lists the best first."""
    table = table.dropna(subset="mean").assign(std=table["std"].fillna(0))
    names, sizes = list(table["method"].unique()), sorted(table["n_labels"].unique())
    bottom = _TOP + max(300, _LINE * len(names))
    low, high = (
        max(0 if measure == "Accuracy" else -0.5, (table["mean"] - table["std"]).min() - 0.005),
        np.clip((table["mean"] + table["std"]).max() + 0.005, -0.4, 1),
    )
    tick = next(step for step in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2) if not high - low > 8 * step)

    def x(size: int, name: str | None = None) -> float:
        share = (
            np.log((size + 1) / (sizes[0] + 1)) / np.log((sizes[-1] + 1) / (sizes[0] + 1)) if len(sizes) > 1 else 0.5
        )
        # Methods stand a little apart, so that their bars do not hide each other.
        apart = 0 if name is None else ((names.index(name) + 0.5) / len(names) - 0.5) * (24 if len(sizes) > 1 else 300)
        return round(_LEFT + 30 + share * (_RIGHT - _LEFT - 60) + apart, 1)

    def y(accuracy: float) -> float:
        return round(bottom - (bottom - _TOP) * (np.clip(accuracy, low, high) - low) / (high - low), 1)

    parts = [
        tag("rect", width="100%", height="100%", fill="white"),
        tag("text", measure, x=8, y=16),
        tag("text", "Labels", x=(_LEFT + _RIGHT) / 2, y=bottom + 40, text_anchor="middle"),
        *(tag("text", f"{size:,}", x=x(size), y=bottom + 20, text_anchor="middle") for size in sizes),
    ]
    for level in np.arange(np.ceil(low / tick) * tick, high + 1e-9, tick) if names else ():
        parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y(level), y2=y(level), stroke="#ddd"))
        parts.append(tag("text", f"{100 * level:.3g}%", x=_LEFT - 6, y=y(level) + 4, text_anchor="end"))
    for place, name in enumerate(table.groupby("method")["mean"].last().sort_values(ascending=False).index):
        own, color = table[table["method"] == name], class_color(names.index(name) - 1) if name != names[0] else "#333"
        points = " ".join(f"{x(row.n_labels, name)},{y(row.mean)}" for row in own.itertuples())
        parts.append(tag("polyline", points=points, fill="none", stroke=color, stroke_width=2))
        for size, mean, spread in own[["n_labels", "mean", "std"]].itertuples(index=False):
            at = x(size, name)
            parts.append(tag("line", x1=at, x2=at, y1=y(mean - spread), y2=y(mean + spread), stroke=color))
            parts.append(tag("circle", tag("title", f"{name}: {mean:.2%}"), cx=at, cy=y(mean), r=4, fill=color))
        parts.append(tag("circle", cx=_RIGHT + 22, cy=_TOP + _LINE * place, r=5, fill=color))
        parts.append(tag("text", name, x=_RIGHT + 33, y=_TOP + _LINE * place + 4))
    width = _RIGHT + 45 + 8 * max(map(len, names), default=0)
    size = {"viewBox": f"0 0 {width} {bottom + 50}", "width": width}
    return tag("svg", *parts, xmlns="http://www.w3.org/2000/svg", font_family="sans-serif", font_size=13, **size)

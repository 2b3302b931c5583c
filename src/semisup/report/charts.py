"""Charts as inline SVG."""

import numpy as np
import pandas as pd

from semisup.report.html import Markup, tag

_PALETTE = ("#4269d0", "#efb118", "#ff725c", "#6cc5b0", "#3ca951", "#ff8ab7", "#a463f2", "#97bbf5", "#9c6b4e")


def class_color(number: int) -> str:
    return (
        _PALETTE[number] if number < len(_PALETTE) else f"hsl({number * 137.5 % 360:.0f} 55% {40 + number % 3 * 12}%)"
    )


def swatch(color: str) -> Markup:
    return tag("span", class_="swatch", style=f"background:{color}")


def interval_chart(rows: list[tuple[str, float, list[float]]], measure: str) -> Markup:
    """Accuracies or R² with their intervals, on one axis from 0 at the least."""
    tick_form, form = (".0%", ".1%") if measure == "Accuracy" else (".2f", ".2f")
    start = max(0.0, np.floor(10 * min(interval[0] for _, _, interval in rows) - 0.3) / 10)

    def x(share: float) -> float:
        return round(190 + 440 * (max(share, start) - start) / (1 - start), 1)

    height, parts = 34 * len(rows), []
    for tick in np.arange(start, 1.001, 0.1 if start < 0.75 else 0.05):
        parts.append(tag("line", x1=x(tick), x2=x(tick), y1=0, y2=height, class_="grid"))
        parts.append(tag("text", f"{tick:{tick_form}}", x=x(tick), y=height + 15, text_anchor="middle", class_="tick"))
    for number, (name, accuracy, (low, high)) in enumerate(rows):
        y, color = 17 + 34 * number, "#9498a0" if number else _PALETTE[0]
        parts.append(tag("text", name, x=0, y=y + 5))
        parts.append(tag("text", f"{accuracy:{form}}", x=175, y=y + 5, text_anchor="end", font_weight="bold"))
        parts.append(tag("line", x1=x(low), x2=x(high), y1=y, y2=y, stroke=color, stroke_width=8, opacity=0.45))
        parts.append(tag("circle", cx=x(accuracy), cy=y, r=7, fill=color))
    return _svg(650, height + 22, f"{measure} with its 90% interval", parts)


def scatter(positions: np.ndarray, colors: list[str], labeled: np.ndarray, tips: list[str]) -> Markup:
    low, high = positions.min(0), positions.max(0)
    places = (10 + (positions - low) / np.maximum(high - low, 1e-9) * [630, 400]).round(1)
    dots = []
    for i in labeled.argsort(kind="stable"):  # labelled rows lie on top
        look = {"r": 5, "class_": "given"} if labeled[i] else {"r": 3, "opacity": 0.6}
        dots.append(tag("circle", tag("title", tips[i]), cx=places[i, 0], cy=places[i, 1], fill=colors[i], **look))
    return _svg(650, 420, "A map of the rows", dots)


def against_truth(pairs: np.ndarray) -> Markup:
    """From (rows, 2) labels and predictions."""
    low, high = pairs.min(), pairs.max()
    places = ([70, 290] + (pairs - low) / ((high - low) or 1) * [280, -280]).round(1)
    parts = [tag("path", d="M70 10V290H350M70 290L350 10", class_="grid", fill="none")]
    parts += [tag("circle", cx=x, cy=y, r=3, fill=_PALETTE[0], opacity=0.55) for x, y in places]
    ticks = (
        (f"{high:.4g}", 64, 16),
        ("predicted", 64, 150),
        (f"{low:.4g}", 64, 304),
        ("label", 225, 306),
        (f"{high:.4g}", 355, 306),
    )
    parts += [tag("text", text, x=x, y=y, text_anchor="end", class_="tick") for text, x, y in ticks]
    return _svg(360, 312, "Predictions against labels", parts)


def curve(name: str, curves: pd.DataFrame) -> Markup:
    """One figure over the steps, with the stages end to end."""
    ends = curves.groupby("stage", sort=False)["step"].max()
    steps, values = curves["step"] + curves["stage"].map(ends.cumsum() - ends), curves[name]
    low, high = min(0.0, values.min()), max(values.max(), 1e-9)
    points = (
        pd.DataFrame({"x": 45 + 260 * steps / ends.sum(), "y": 120 - 95 * (values - low) / (high - low)})
        .dropna()
        .round(1)
    )
    parts = [
        tag("text", name.replace("_", " "), x=45, y=14),
        tag("path", d="M45 25V120H305", class_="grid", fill="none"),
    ]
    for text, x, y in ((f"{high:.2g}", 40, 30), (f"{low:.2g}", 40, 122), (f"step {ends.sum():,}", 305, 136)):
        parts.append(tag("text", text, x=x, y=y, text_anchor="end", class_="tick"))
    for number, (stage, own) in enumerate(points.groupby(curves["stage"], sort=False)):
        path = " ".join(f"{x},{y}" for x, y in own.to_numpy())
        parts.append(
            tag("polyline", tag("title", stage), points=path, fill="none", stroke=class_color(number), stroke_width=1.5)
        )
    return _svg(315, 142, f"{name} during training", parts)


def _svg(width: int, height: int, label: str, parts: list[Markup]) -> Markup:
    return tag("svg", *parts, viewBox=f"0 0 {width} {height}", width=width, role="img", aria_label=label)

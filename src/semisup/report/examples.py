"""Rows as a person can read them."""

import numpy as np
import pandas as pd
from PIL import Image

from semisup.base.clock import Clock
from semisup.base.placement import Placement
from semisup.data import cells
from semisup.data.inputs import Images, Inputs, Texts
from semisup.data.pixels import Pixels, typical_size
from semisup.report.html import Markup, picture, tag

_THUMBNAIL = 96
_MOST_CHARACTERS = 280


def previews(inputs: Inputs, rows: np.ndarray) -> list[Markup]:
    some = inputs.take(rows)
    if isinstance(some, Images):
        return _thumbnails(some) if len(rows) else []
    if isinstance(some, Texts):
        texts = some.values
    elif isinstance(some.values, pd.DataFrame):
        shown = some.values.iloc[:, :30].map(
            lambda cell: f"{cell:.4g}" if isinstance(cell, float) else cell, na_action="ignore"
        )
        written = shown.apply(cells.texts).to_numpy()
        texts = [", ".join(f"{name}: {cell}" for name, cell in zip(shown, row, strict=True) if cell) for row in written]
    else:
        texts = [f"{count} values" for count in np.diff(some.values.indptr)]
    return [tag("p", text[:_MOST_CHARACTERS] + "…" * (len(text) > _MOST_CHARACTERS)) for text in texts]


def _thumbnails(images: Images) -> list[Markup]:
    height, width, alike = typical_size(images)
    shrink = max(1, max(height, width) / _THUMBNAIL)
    size = (max(1, round(height / shrink)), max(1, round(width / shrink))) if alike else (_THUMBNAIL, _THUMBNAIL)
    rows = Pixels.for_images(images, *size, channels=3).prepare(images, Placement(), Clock())
    arrays = rows.spread(len(rows)).mul(255).round().byte().permute(0, 2, 3, 1).numpy()
    return [picture(Image.fromarray(pixels), "jpeg" if shrink > 1 else "png") for pixels in arrays]

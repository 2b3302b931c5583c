"""Images that the model made up."""

import numpy as np
from PIL import Image

from semisup.data.pixels import Pixels
from semisup.estimators.model import Model
from semisup.estimators.sampling import sample
from semisup.networks.generative import GenerativePredictor
from semisup.report.html import Markup, picture, section, tag

_COLUMNS, _ROWS_WITHOUT_CLASSES, _MOST_CLASSES = 10, 5, 20
_LARGEST_SIDE = 64


def sample_grid(model: Model) -> Image.Image | None:
    """The same picture every time, with a row for each class if the model is conditional."""
    if not (isinstance(model.predictor, GenerativePredictor) and isinstance(model.preparation, Pixels)):
        return None
    labels = model.classes.array[:_MOST_CLASSES].repeat(_COLUMNS) if model.predictor.conditional else None
    images = sample(model, _COLUMNS * _ROWS_WITHOUT_CLASSES if labels is None else len(labels), labels, random_state=0)
    if model.preparation.from_bytes:
        images = (images * (255 / model.preparation.white)).round().clip(0, 255).astype(np.uint8)
    grid = Image.fromarray(np.vstack([np.hstack(row) for row in images.reshape(-1, _COLUMNS, *images.shape[1:])]))
    grid.thumbnail((_COLUMNS * _LARGEST_SIDE, _MOST_CLASSES * _LARGEST_SIDE))
    return grid


def samples_section(model: Model) -> Markup:
    """Empty unless the model can make images."""
    if (grid := sample_grid(model)) is None:
        return Markup("")
    note = "The generator is not told a class."
    if isinstance(model.predictor, GenerativePredictor) and model.predictor.conditional:
        note = f"A row for each class, from the top: {', '.join(map(str, model.classes.array[:_MOST_CLASSES]))}."
    figure = tag("figure", picture(grid, "png", "A grid of generated images"), tag("figcaption", note))
    return section("Images that the model made up", figure)

"""Made-up inputs of any size, with classes that a model can learn, for benchmarks of time and memory."""

import numpy as np
import pandas as pd
from PIL import Image

CLASSES = 5


def numbers(rows, columns=50, seed=0):
    """Each class is three clusters in ten hidden dimensions, seen through a random map, with noise."""
    shape, rng = np.random.default_rng(100), np.random.default_rng(seed)
    centers, mixing = shape.normal(0, 1.3, (3 * CLASSES, 10)), shape.normal(size=(10, columns))
    cluster = rng.integers(len(centers), size=rows)
    values = ((centers[cluster] + rng.normal(size=(rows, 10))) @ mixing).astype(np.float32)
    values += rng.standard_normal(values.shape, dtype=np.float32)
    return pd.DataFrame(values).add_prefix("x"), cluster % CLASSES


def mixed_table(rows):
    """Numbers with gaps, two kinds of category and a date."""
    (frame, truth), rng = numbers(rows, 16), np.random.default_rng(1)
    frame = frame.round(3).mask(rng.random(frame.shape) < 0.02)
    frame["region"] = np.array(["north", "south", "east", "west"])[(truth + rng.integers(3, size=rows)) % 4]
    frame["shop"] = np.char.add("shop ", rng.integers(60, size=rows).astype(str))
    frame["day"] = np.datetime64("2020-01-01") + rng.integers(1500, size=rows)
    return frame, truth


def texts(rows):
    """Forty words from a Zipf law, of which a quarter are ranked by the class."""
    rng = np.random.default_rng(0)
    words = np.array(["".join(letters) for letters in rng.choice(list("aeioubdgklmnprst"), (20_000, 6))])
    truth, ranks = rng.integers(CLASSES, size=rows), rng.zipf(1.2, (rows, 40))
    chosen = words[(ranks + 997 * (truth[:, None] + 1) * (rng.random(ranks.shape) < 0.25)) % len(words)]
    return [" ".join(row) for row in chosen], truth


def image_files(folder, rows, side, labels_per_class=20):
    """JPEG files of coloured waves, whose length is the class. Returns their paths and classes."""
    rng, truth, paths = np.random.default_rng(0), np.arange(rows) % CLASSES, []
    down, right = np.mgrid[:side, :side].astype(np.float32) / side
    for row, label in enumerate(truth):
        angle, phase, *colour = rng.random(5, dtype=np.float32)
        wave = np.sin(8 * 1.5**label * (np.cos(3 * angle) * down + np.sin(3 * angle) * right) + 6 * phase)
        pixels = 128 + 100 * wave[..., None] * np.array(colour) + rng.integers(-20, 20, (side, side, 1))
        paths.append(folder / (f"class {label}" if row < labels_per_class * CLASSES else "unlabeled") / f"{row}.jpg")
        paths[-1].parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(paths[-1])
    return paths, truth

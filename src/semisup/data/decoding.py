"""Pictures of any size and mode to equal-sized bytes, in parallel."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import torch
from PIL import ExifTags, Image, ImageOps

from semisup.base.errors import InputError, missing_extra
from semisup.data import high_depth
from semisup.data.inputs import Picture

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"),
    *(".ppm", ".pgm", ".pbm", ".jp2", ".heic", ".heif"),
)
# EPS is left out: Pillow would hand it to an outside program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM", "JPEG2000")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
# Both black and white strokes on a transparent ground stay visible on grey.
_BEHIND_TRANSPARENCY = (128, 128, 128, 255)
_QUARTER_TURNS = (5, 6, 7, 8)
# AVIF shares the container, so an HEVC brand has to be among those in the first box.
_HEIC_SIGNATURE = re.compile(rb".{4}ftyp(.{4})*?he(i[cxms]|v[cxms])", re.DOTALL)
_MAX_MEASURED_IMAGE_COUNT = 1000


def are_image_names(cells: pd.Series) -> bool:
    names = cells[cells != ""]
    return bool(len(names) and names.str.lower().str.endswith(IMAGE_SUFFIXES).all())


def decode(
    pictures: Sequence[Picture],
    rows: slice,
    height: int,
    width: int,
    channels: int,
    intensity_range: high_depth.IntensityRange | None = None,
) -> np.ndarray:
    """Some of the pictures as (N, height, width, channels) bytes, upright and stretched to fit.

    `intensity_range` has the values that become 0 and 255 in images of more than 8 bits.
    """

    def pixels(image: Image.Image, own: bool) -> np.ndarray:
        if own:
            image.draft(None, (2 * max(height, width),) * 2)  # JPEG decodes straight to a smaller size
        if _is_high_depth(image, includes_color=own and intensity_range is not None):
            image = high_depth.convert_to_8_bit(image, intensity_range)
        if _orientation(image) != 1:
            image = ImageOps.exif_transpose(image)
        image = _in_mode(image, _MODES[channels])
        return np.asarray(image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3.0))

    return np.stack(_read_all(pixels, pictures[rows], pictures)).reshape(-1, height, width, channels)


def sizes(pictures: Sequence[Picture], most: int = 200) -> np.ndarray:
    """The upright (height, width) of up to `most` pictures spread over the list."""

    def size(image: Image.Image, own: bool) -> tuple[int, int]:
        return image.size if _orientation(image) in _QUARTER_TURNS else image.size[::-1]

    return np.array(_read_all(size, pictures[:: len(pictures) // most + 1], pictures))


def find_intensity_range(pictures: Sequence[Picture]) -> high_depth.IntensityRange | None:
    """Return one range for all images of more than 8 bits, from a sample. None if the sample has no such image."""

    def measure_image(image: Image.Image, own: bool) -> np.ndarray | None:
        return high_depth.measure_intensities(image) if _is_high_depth(image, includes_color=own) else None

    sample = pictures[:: len(pictures) // _MAX_MEASURED_IMAGE_COUNT + 1]
    statistics = [result for result in _read_all(measure_image, sample, pictures) if result is not None]
    return high_depth.choose_intensity_range(np.array(statistics)) if statistics else None


def _is_high_depth(image: Image.Image, includes_color: bool) -> bool:
    return high_depth.is_high_depth_grey(image) or (includes_color and high_depth.is_high_depth_color(image))


def _read_all[T](read: Callable[[Image.Image, bool], T], some: Sequence[Picture], every: Sequence[Picture]) -> list[T]:
    results = _attempt_all(read, some)
    if not any(isinstance(result, Exception) for result in results):
        return results  # type: ignore[return-value]
    # Name all damaged pictures at once, so that the user needs one round of repairs.
    outcomes = _attempt_all(lambda image, own: image.load() and None, every)
    failures = [(p, e) for p, e in zip(every, outcomes, strict=True) if isinstance(e, Exception)] or [
        (p, e) for p, e in zip(some, results, strict=True) if isinstance(e, Exception)
    ]
    lines = [f"  {picture}: {_reason(error)}" for picture, error in failures]
    raise InputError("These images cannot be read. Remove or replace them:\n" + "\n".join(lines))


def _attempt_all[T](read: Callable[[Image.Image, bool], T], pictures: Sequence[Picture]) -> list[T | Exception]:
    def attempt(picture: Picture) -> T | Exception:
        try:
            if not isinstance(picture, Path):
                return read(picture, False)
            with picture.open("rb") as file, _open_image(file, picture) as image:
                return read(image, True)
        except InputError:
            raise
        except Exception as error:  # Pillow's decoders raise many types on damaged files
            return error

    if not all(isinstance(picture, Path) for picture in pictures):  # an open image may be listed twice
        return [attempt(picture) for picture in pictures]
    workers = torch.get_num_threads()
    size = len(pictures) // (4 * workers) + 1
    groups = [pictures[start : start + size] for start in range(0, len(pictures), size)]
    with ThreadPoolExecutor(workers) as pool:
        return [result for group in pool.map(lambda group: list(map(attempt, group)), groups) for result in group]


def _open_image(file: BinaryIO, path: Path) -> Image.Image:
    """Choose the decoder by content, since phones and messengers save HEIC under the suffix .jpg."""
    is_heic = _HEIC_SIGNATURE.match(file.read(40))
    file.seek(0)
    if not is_heic:
        return Image.open(file, formats=_FORMATS)
    try:
        import pillow_heif
    except ImportError:
        raise missing_extra(f"Reading the HEIC image {path}", "heic") from None
    # Not as a plug-in for Pillow, which would change the user's whole process.
    return pillow_heif.open_heif(file).to_pillow()


def _reason(error: Exception) -> str:
    if isinstance(error, Image.UnidentifiedImageError):
        return "damaged, or not in a supported format"
    return getattr(error, "strerror", None) or str(error)


def _orientation(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    if image.has_transparency_data and mode != "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, _BEHIND_TRANSPARENCY), image.convert("RGBA"))
    return image if image.mode == mode else image.convert(mode)

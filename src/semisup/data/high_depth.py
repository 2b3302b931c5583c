"""Images of more than 8 bits per channel, which often use a small part of their range."""

import re
import sys

import numpy as np
from PIL import ExifTags, Image, ImageFile

type IntensityRange = tuple[float, float]

_COLOR_RAW_MODE = re.compile(r"(RGB[AX]?;16)([BLN])")
_OUTLIER_QUANTILE = 0.005
_MAX_OUTLIER_RATIO = 16


def is_high_depth_grey(image: Image.Image) -> bool:
    return image.mode.startswith("I") or image.mode == "F"


def is_high_depth_color(image: Image.Image) -> bool:
    """Pillow reports 16-bit colour as plain RGB. Only a file that is not loaded yet shows its depth."""
    return any(_COLOR_RAW_MODE.fullmatch(str(_get_raw_mode(tile))) for tile in getattr(image, "tile", []))


def measure_intensities(image: Image.Image) -> np.ndarray | None:
    """Return the minimum, a low and a high quantile, and the maximum of the finite values."""
    values = _read_values(image)
    values = values[np.isfinite(values)]
    quantiles = [0, _OUTLIER_QUANTILE, 1 - _OUTLIER_QUANTILE, 1]
    return np.quantile(values, quantiles, method="nearest").astype(float) if len(values) else None


def choose_intensity_range(statistics: np.ndarray) -> IntensityRange:
    """Return the values to map to black and white. `statistics` has a row of `measure_intensities` per image."""
    low, high = statistics[:, 0].min(), statistics[:, 3].max()
    typical_low = np.quantile(statistics[:, 1], 0.02, method="nearest")
    typical_high = np.quantile(statistics[:, 2], 0.98, method="nearest")
    width = typical_high - typical_low
    if 0 < _MAX_OUTLIER_RATIO * width < high - low:  # hot or dead pixels would take up nearly all 256 levels
        low, high = max(low, typical_low - width), min(high, typical_high + width)
    for nominal_white in (1.0, 255.0, 65535.0):  # so that such images agree with 8-bit copies of them
        if low >= 0 and high <= nominal_white and high - low > nominal_white / 2:
            return 0.0, nominal_white
    return float(low), float(high if high > low else low + 1)


def convert_to_8_bit(image: Image.Image, intensity_range: IntensityRange | None) -> Image.Image:
    """Without `intensity_range`, the range is that of the image's data type."""
    values = _read_values(image)
    if intensity_range is None:
        peak = np.nan_to_num(values).max()
        white = 65535 if peak > 255 or image.mode.startswith("I;16") else 1 if image.mode == "F" and peak <= 1 else 255
        intensity_range = 0, white
    black, white_value = intensity_range
    scaled = np.nan_to_num((values - black) * (255 / (white_value - black)))
    converted = Image.fromarray(scaled.round().clip(0, 255).astype(np.uint8))
    if image.mode == "RGBA":
        converted.putalpha(image.getchannel("A"))
    converted.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    return converted


def _get_raw_mode(tile: ImageFile._Tile) -> object:
    return tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args


def _read_values(image: Image.Image) -> np.ndarray:
    if is_high_depth_grey(image):
        return np.asarray(image, dtype=np.float32)
    # Pillow keeps each sample's high byte. Decoding again in the opposite byte order gives the low byte.
    assert isinstance(image, ImageFile.ImageFile) and image.fp is not None and image.format is not None
    swapped = Image.open(image.fp, formats=[image.format])
    swapped.tile = list(map(_swap_byte_order, swapped.tile))
    low_bytes = np.asarray(swapped)
    return (256 * np.asarray(image, dtype=np.float32) + low_bytes)[..., :3]


def _swap_byte_order(tile: ImageFile._Tile) -> ImageFile._Tile:
    raw_mode = str(_get_raw_mode(tile))
    is_big_endian = raw_mode[-1] == "B" or (raw_mode[-1] == "N" and sys.byteorder == "big")
    swapped = raw_mode[:-1] + ("L" if is_big_endian else "B")
    return tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)

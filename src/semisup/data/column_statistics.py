"""The center and scale of a numeric column, robust to sentinel values and revealing no single row."""

from collections.abc import Callable

import numpy as np

from semisup.data.rare_values import MIN_ROW_COUNT

_NINES = [*(10.0**digits - 1 for digits in range(1, 16)), 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.9]
_SENTINELS = np.array([*_NINES, *np.negative(_NINES)])
_SENTINEL_DISTANCE_RATIO = 5
_OUTLIER_DISTANCE_RATIO = 10
_MAX_OUTLIER_FRACTION = 0.25
_MAX_STD_RATIO = 4.0


def match_sentinels(values: np.ndarray, sentinels: list[float] | np.ndarray) -> np.ndarray:
    """Return a mask of the `values` in `sentinels`. They are compared as float32, in which 999999999 equals 1e9."""
    with np.errstate(over="ignore"):
        return np.isin(values.astype(np.float32), np.asarray(sentinels, np.float32))


def find_sentinels(values: np.ndarray) -> list[float]:
    """Return the repeated values, such as -999 or 9999.9, that lie far from all others and so mean "missing"."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    is_candidate = match_sentinels(distinct, _SENTINELS)
    if not is_candidate.any() or len(others := distinct[~is_candidate]) < 2:
        return []
    center = np.median(others)
    is_far = np.abs(distinct - center) > _SENTINEL_DISTANCE_RATIO * np.abs(others - center).max()
    return distinct[is_candidate & is_far & (counts > 1)].tolist()


def suppress_outliers(values: np.ndarray) -> np.ndarray:
    """Return `values` without, or with clipped, extreme values if those would otherwise set the scale."""
    distinct = np.unique(values)
    center = np.median(distinct)
    distances = np.sort(np.abs(distinct - center))
    # Counting distinct values finds a code such as 888888 however often it repeats.
    start = max(2, len(distinct) - max(2, len(distinct) // 10))
    gaps = np.flatnonzero(distances[start:] > _OUTLIER_DISTANCE_RATIO * distances[start - 1 : -1])
    if len(gaps):
        inliers = values[np.abs(values - center) < distances[start + gaps[0]]]
        is_minority = len(values) - len(inliers) <= _MAX_OUTLIER_FRACTION * len(values)
        values = inliers if is_minority and len(inliers) >= MIN_ROW_COUNT else values
    clipped = values.clip(*np.quantile(values, [0.01, 0.99]))
    return clipped if 0 < _MAX_STD_RATIO * clipped.std() < values.std() else values


def reveals_rows(values: np.ndarray, get_row_ids: Callable[[], np.ndarray]) -> bool:
    """Return whether the mean and standard deviation of `values` depend on fewer than `MIN_ROW_COUNT` distinct rows."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) > MIN_ROW_COUNT:
        return False
    row_ids = get_row_ids() if len(distinct) == 1 else get_row_ids()[values != distinct[counts.argmax()]]
    return len(np.unique(row_ids)) < MIN_ROW_COUNT


def coarsen_statistics(mean: np.ndarray, std: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round `std` to a power of two and `mean` to a multiple of that. A constant keeps only its magnitude."""
    is_constant = std <= 1e-12 * np.abs(mean)
    magnitude = np.where(is_constant, np.abs(mean), std)
    scale = 2.0 ** np.round(np.log2(np.where(magnitude > 0, magnitude, 1.0)))
    return np.where(is_constant, 0.0, np.round(mean / scale) * scale), scale

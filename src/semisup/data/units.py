"""Units of measurement in cells such as `12.3 cm`."""

import re

import numpy as np
import pandas as pd

_INCONVERTIBLE_UNITS = "°c °f ° usd eur gbp jpy chf cad aud inr cny px kw kwh hp bpm mmhg kcal"
# Spellings of each unit, and its size in the dimension's base unit. A plural -s is removed before the lookup.
_DIMENSIONS: list[dict[str, float]] = [
    {
        "nm": 1e-9, "μm um": 1e-6, "mm millimeter millimetre": 1e-3, "cm centimeter centimetre": 0.01,
        "m meter metre": 1, "km kilometer kilometre": 1e3, "in inch inches \"": 0.0254, "ft foot feet": 0.3048,
        "yd yard": 0.9144, "mi mile": 1609.344,
    },
    {
        "μg ug mcg": 1e-6, "mg milligram": 1e-3, "g gram": 1, "kg kilo kilogram": 1e3, "t tonne": 1e6,
        "oz ounce": 28.349523125, "lb pound": 453.59237,
    },
    {
        "ns": 1e-9, "μs us": 1e-6, "ms": 1e-3, "s sec second": 1, "m min minute": 60, "h hr hour": 3600,
        "d day": 86_400, "w wk week": 604_800, "mo month": 2_629_746, "y yr year": 31_556_952,
    },
    {"ml cc cm3": 1e-3, "cl": 0.01, "dl": 0.1, "l liter litre": 1, "m3": 1e3},
    {"cm2": 1e-4, "m2 sqm": 1, "ha": 1e4, "km2": 1e6, "ft2 sqft": 0.09290304, "acre": 4046.8564224},
    {"m/s": 1, "km/h kmh kph": 1 / 3.6, "mph": 0.44704},
    {"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9},
    {"b byte": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30},
    {"k thousand": 1e3, "m million": 1e6, "b bn billion": 1e9},
    *({unit: 1.0} for unit in _INCONVERTIBLE_UNITS.split()),
]  # fmt: skip
_UNIT_SIZES = [{name: size for names, size in sizes.items() for name in names.split()} for sizes in _DIMENSIONS]
_KNOWN_UNITS = {name for sizes in _UNIT_SIZES for name in sizes}
_MULTIPLIERS = {"": 1.0} | next(sizes for sizes in _UNIT_SIZES if "thousand" in sizes)
_QUANTITY = re.compile(r'([-+−]?[$€£¥]?[\d.,]*\d)(\s*)((?:°|[^\W\d])(?:[^\W\d]|/){0,11}[23]?|")\.?')
_MAX_CELL_LENGTH = 40


def split_units(texts: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Return `texts` without their units, and the normalized unit of each cell, which is "" if it has none."""
    indices, distinct = pd.factorize(texts.str.normalize("NFKC"))
    parts = np.array([_split_unit(cell) for cell in distinct.tolist()], dtype=object).reshape(-1, 2)[indices]
    return pd.Series(parts[:, 0], texts.index, dtype="str", name=texts.name), parts[:, 1]


def _split_unit(cell: str) -> tuple[str, str]:
    if len(cell) > _MAX_CELL_LENGTH or not (match := _QUANTITY.fullmatch(cell)):
        return cell, ""
    number, space, unit = match.groups()
    if unit.lower() in _KNOWN_UNITS or (len(unit) > 2 and unit.lower().removesuffix("s") in _KNOWN_UNITS):
        if not space and len(unit) == 1 and unit.isupper() and unit not in "KMBL":  # a code, such as 5G or 3D
            return cell, ""
        return number, unit.lower() if unit.lower() in _KNOWN_UNITS else unit.lower().removesuffix("s")
    return (number, unit.removesuffix("s") or unit) if space else (cell, "")


def is_known_unit(unit: str) -> bool:
    return unit in _KNOWN_UNITS


def get_conversion_factors(units: set[str], target_unit: str) -> dict[str, float]:
    """Return the factor from each unit of one dimension to `target_unit`. `m` takes the dimension of most `units`."""
    candidates = [sizes for sizes in [*_UNIT_SIZES, _MULTIPLIERS] if target_unit in sizes]
    sizes = max(candidates, key=lambda sizes: len(units & sizes.keys()), default={target_unit: 1.0})
    return {unit: size / sizes[target_unit] for unit, size in sizes.items()}

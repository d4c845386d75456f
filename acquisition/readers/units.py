"""Voxel sizes and intervals, in whatever unit a file states them."""

import math
from dataclasses import dataclass


def _table(units: dict[str, float]) -> dict[str, float]:
    return {name: factor for names, factor in units.items() for name in names.split()}


# Keys are case-folded, which turns the micro sign into Greek mu. ImageJ escapes it.
MICROMETRES = _table(
    {
        "nm nanometer nanometers nanometre nanometres": 1e-3,
        "um μm \\u00b5m \\u03bcm micron microns micrometer micrometers micrometre micrometres": 1,
        "mm millimeter millimeters millimetre millimetres": 1e3,
        "cm centimeter centimeters centimetre centimetres": 1e4,
        "m meter meters metre metres": 1e6,
        "in inch inches": 25400,
    }
)
SECONDS = _table(
    {
        "ms msec millisecond milliseconds": 1e-3,
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
    }
)


@dataclass(frozen=True)
class Scale:
    """Micrometres per voxel and seconds per frame; None where the file does not say."""

    z: float | None = None
    y: float | None = None
    x: float | None = None
    interval_s: float | None = None
    anisotropy: float | None = None
    """The z step in pixels, where that is all that is known."""


def convert(value: str | float | None, unit: object, factors: dict[str, float]) -> float | None:
    """A size or an interval in the unit of `factors`; None if it or its unit is unknown."""
    factor = factors.get(str(unit).strip().casefold())
    if value is None or factor is None:
        return None
    size = abs(float(value)) * factor  # a stack taken from the top down has a negative step
    return float(f"{size:.9g}") if 0 < size < math.inf else None

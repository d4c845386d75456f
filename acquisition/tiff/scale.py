"""Reads voxel size and frame interval from a TIFF's metadata."""

import math
from dataclasses import dataclass
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile


def _table(units: dict[str, float]) -> dict[str, float]:
    return {name: factor for names, factor in units.items() for name in names.split()}


# Keys are case-folded, which turns the micro sign into Greek mu. ImageJ escapes it.
_MICROMETRES = _table(
    {
        "nm nanometer nanometers nanometre nanometres": 1e-3,
        "um μm \\u00b5m \\u03bcm micron microns micrometer micrometers micrometre micrometres": 1,
        "mm millimeter millimeters millimetre millimetres": 1e3,
        "cm centimeter centimeters centimetre centimetres": 1e4,
        "m meter meters metre metres": 1e6,
        "in inch inches": 25400,
    }
)
_SECONDS = _table(
    {
        "ms msec millisecond milliseconds": 1e-3,
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
    }
)
_TAG_UNITS: dict[int, str] = {RESUNIT.INCH: "in", RESUNIT.CENTIMETER: "cm"}

# No nucleus shows in a pixel this large: it is a print resolution such as 72 or 300 dpi.
_LARGEST_PIXEL_UM = 20.0


@dataclass(frozen=True)
class Scale:
    """Micrometres per voxel and seconds per frame; None where the file does not say."""

    z: float | None = None
    y: float | None = None
    x: float | None = None
    interval_s: float | None = None


def read_scale(tif: TiffFile, series: int) -> Scale:
    """The scale in the OME metadata, or else in ImageJ's, or else in the resolution tags."""
    scale = _from_ome(tif.ome_metadata, series) if tif.ome_metadata else _from_tags(tif)
    if scale.y is None or scale.x is None or max(scale.y, scale.x) > _LARGEST_PIXEL_UM:
        return Scale(interval_s=scale.interval_s)
    return scale


def _from_ome(xml: str, series: int) -> Scale:
    pixels = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")
    if series >= len(pixels):
        return Scale()
    stated = pixels[series].attrib
    z, y, x = (
        _convert(stated.get(key), stated.get(f"{key}Unit", "um"), _MICROMETRES)
        for key in ("PhysicalSizeZ", "PhysicalSizeY", "PhysicalSizeX")
    )
    interval = _convert(stated.get("TimeIncrement"), stated.get("TimeIncrementUnit", "s"), _SECONDS)
    return Scale(z, y, x, interval)


def _from_tags(tif: TiffFile) -> Scale:
    page, stated = tif.pages.first, tif.imagej_metadata or {}
    unit = stated.get("unit", _TAG_UNITS.get(page.resolutionunit))
    x, y = (1 / per_unit if per_unit else None for per_unit in page.resolution)
    return Scale(
        _convert(stated.get("spacing"), stated.get("zunit", unit), _MICROMETRES),
        _convert(y, stated.get("yunit", unit), _MICROMETRES),
        _convert(x, unit, _MICROMETRES),
        _convert(stated.get("finterval"), stated.get("tunit", "s"), _SECONDS),
    )


def _convert(value: str | float | None, unit: object, factors: dict[str, float]) -> float | None:
    factor = factors.get(str(unit).strip().casefold())
    if value is None or factor is None:
        return None
    size = abs(float(value)) * factor  # a stack taken from the top down has a negative step
    return float(f"{size:.9g}") if 0 < size < math.inf else None

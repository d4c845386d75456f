"""Reads voxel size and times from a TIFF's metadata."""

from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile

from livelineage.acquisition.readers.units import MICROMETRES, SECONDS, Scale, convert

_TAG_UNITS: dict[int, str] = {RESUNIT.INCH: "in", RESUNIT.CENTIMETER: "cm"}

# No nucleus shows in a pixel this large: it is a print resolution such as 72 or 300 dpi.
_LARGEST_PIXEL_UM = 20.0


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
        convert(stated.get(key), stated.get(f"{key}Unit", "um"), MICROMETRES)
        for key in ("PhysicalSizeZ", "PhysicalSizeY", "PhysicalSizeX")
    )
    interval = convert(stated.get("TimeIncrement"), stated.get("TimeIncrementUnit", "s"), SECONDS)
    return Scale(z, y, x, interval)


def _from_tags(tif: TiffFile) -> Scale:
    page, stated = tif.pages.first, tif.imagej_metadata or {}
    unit = stated.get("unit", _TAG_UNITS.get(page.resolutionunit))
    x, y = (1 / per_unit if per_unit else None for per_unit in page.resolution)
    return Scale(
        convert(stated.get("spacing"), stated.get("zunit", unit), MICROMETRES),
        convert(y, stated.get("yunit", unit), MICROMETRES),
        convert(x, unit, MICROMETRES),
        convert(stated.get("finterval"), stated.get("tunit", "s"), SECONDS),
    )


def read_times(tif: TiffFile, series: int, channel: int, count: int) -> list[float] | None:
    """When each of a channel's stacks began, if the OME metadata says so for all `count`."""
    if not tif.ome_metadata or "DeltaT" not in tif.ome_metadata:
        return None
    images = ElementTree.fromstring(tif.ome_metadata).findall("{*}Image")
    began: dict[int, float] = {}
    for plane in images[series].iterfind("{*}Pixels/{*}Plane") if series < len(images) else ():
        factor = SECONDS.get(plane.get("DeltaTUnit", "s"))
        if factor and "DeltaT" in plane.attrib and int(plane.get("TheC", 0)) == channel:
            t, seconds = int(plane.get("TheT", 0)), float(plane.attrib["DeltaT"]) * factor
            began[t] = min(seconds, began.get(t, seconds))
    return [began[t] for t in range(count)] if began.keys() == set(range(count)) else None

"""TrackMate's XML, and that of MaMuT, which differs in the images that it names."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO
from xml.sax.saxutils import quoteattr

import numpy as np
import pyarrow as pa
from pyarrow import compute

from livelineage.acquisition.readers import InputError
from livelineage.acquisition.readers.source import Choices
from livelineage.acquisition.updates import places
from livelineage.errors import RunError
from livelineage.export.job import COLUMNS, Job, Linked
from livelineage.export.regions import voxels_of
from livelineage.export.tables import BATCH_ROWS
from livelineage.export.text import Part, attributes, escaped, join, lines, names_of
from livelineage.store import FrameRecord
from livelineage.store.grid import Floats, Grid

_Placer = Callable[[FrameRecord], Floats]
_EDGE = np.dtype([("lineage", "i4"), ("source", "i4"), ("target", "i4"), ("cost", "f4")])
_INTEGER = "an integer"
# Each feature's name and dimension.
_SPOT_FEATURES = {
    "QUALITY": ("Confidence", "QUALITY"),
    **{f"POSITION_{axis}": (axis, "POSITION") for axis in "XYZ"},
    "POSITION_T": ("T", "TIME"),
    "FRAME": ("Frame", _INTEGER),
    "RADIUS": ("Radius", "LENGTH"),
    "VISIBILITY": ("Visibility", _INTEGER),
}
_EDGE_FEATURES = {
    "SPOT_SOURCE_ID": ("Source spot ID", _INTEGER),
    "SPOT_TARGET_ID": ("Target spot ID", _INTEGER),
    "LINK_COST": ("Edge cost", "COST"),
}
_TRACK_FEATURES = {"TRACK_ID": ("Track ID", _INTEGER)}
_CARRIED = {
    "axial_radius": "LENGTH",
    "intensity": "INTENSITY",
    "interpolated": _INTEGER,
    "division_confidence": "NONE",
    "divides_soon": "NONE",
}


def write_trackmate(job: Job, file: Path) -> None:
    """It names the images if they are one TIFF, which TrackMate then opens with it."""
    images = Path(job.info.images or "")
    _write(
        job, file, images if images.suffix.lower().startswith(".tif") else None, _specimen, "7.11.1"
    )


def write_mamut(job: Job, file: Path) -> None:
    """If the run was tracked from BigDataViewer, spots are placed as that viewer shows it."""
    images = Path(job.info.images or "")
    if images.suffix.lower() == ".xml":
        try:
            placer = _viewer(job, images)
        except (InputError, OSError, ValueError, SyntaxError) as error:
            job.notes.append(f"{images} cannot be read, so its registration is not used: {error}")
            placer = _specimen
        _write(job, file, images, placer, "3.6.0")
        return
    job.notes.append("MaMuT shows the images once they are beside this file as dataset.xml.")
    _write(job, file, Path("dataset.xml"), _specimen, "3.6.0")


def _specimen(frame: FrameRecord) -> Floats:
    return places(frame.nuclei)[:, ::-1]


def _viewer(job: Job, images: Path) -> _Placer:
    from livelineage.acquisition.readers.bdv import BdvSource

    channel = job.info.read_as.channel if job.info.read_as else 0
    position = next((frame.position for frame in job.run.frames(0, 1)), 0)
    source = BdvSource(images, Choices(channel=channel, position=position))
    source.close()
    registered = source.registrations()
    if source.count < job.stop or not registered.keys() >= set(source.times):
        raise InputError("it lacks some of the run's time points")

    def place(frame: FrameRecord) -> Floats:
        matrix = registered[source.times[frame.t]]
        moved: Floats = voxels_of(frame.nuclei)[:, ::-1] @ matrix[:3, :3].T + matrix[:3, 3]
        return moved

    return place


def _write(job: Job, file: Path, images: Path | None, placer: _Placer, version: str) -> None:
    info = job.info
    optional = [name for name in job.columns if name not in COLUMNS and name != "name"]
    carried = _CARRIED | {name: "INTENSITY" if "intensity" in name else "NONE" for name in optional}
    keys = _keys(list(carried))
    features = _SPOT_FEATURES | {keys[name]: (name, kind) for name, kind in carried.items()}
    units = _stated(
        spatialunits="micron" if info.length_unit == "um" else "pixel",
        timeunits="sec" if info.time_unit == "s" else "frame",
    )
    edges = [np.empty(0, _EDGE)]
    with file.open("xb") as sink:
        sink.write(
            f'<?xml version="1.0" encoding="UTF-8"?>\n<TrackMate version="{version}">\n'
            f"<Model{units}>\n<FeatureDeclarations>\n{_declared('Spot', features)}"
            f"{_declared('Edge', _EDGE_FEATURES)}{_declared('Track', _TRACK_FEATURES)}"
            f"</FeatureDeclarations>\n"
            f'<AllSpots nspots="{sum(count[0] for count in job.counts.values())}">\n'.encode()
        )
        for linked in job.linked():
            sink.write(_spots(linked, placer(linked.frame), keys))
            edges.append(_edges(linked))
        sink.write(b"</AllSpots>\n")
        # pycellin numbers spots without a link from 0, and would lose a track with such a number.
        roots = sum(nuclei - links for nuclei, links, _ in job.counts.values())
        _write_tracks(np.concatenate(edges), roots, sink)
        sink.write(f"</Model>\n{_settings(job, images)}</TrackMate>\n".encode())


def _keys(columns: list[str]) -> dict[str, str]:
    """A feature's key is an XML name, which a channel's name need not be."""
    keys: dict[str, str] = {}
    for index, name in enumerate(columns):
        key = re.sub(r"[^A-Z0-9]", "_", name.upper())
        keys[name] = f"{key}_{index}" if key in keys.values() else key
    return keys


def _stated(**values: object) -> str:
    clean = (re.sub(r"[\x00-\x1f\ufffe\uffff]", "\ufffd", str(value)) for value in values.values())
    return "".join(f" {key}={quoteattr(text)}" for key, text in zip(values, clean, strict=True))


def _declared(of: str, features: dict[str, tuple[str, str]]) -> str:
    text = ""
    for key, (name, kind) in features.items():
        dimension, whole = ("NONE", "true") if kind == _INTEGER else (kind, "false")
        stated = _stated(feature=key, name=name, shortname=name, dimension=dimension, isint=whole)
        text += f"<Feature{stated} />\n"
    return f"<{of}Features>\n{text}</{of}Features>\n"


def _spots(linked: Linked, xyz: Floats, keys: dict[str, str]) -> bytes:
    frame, nuclei = linked.frame, linked.nuclei
    if len(nuclei) and nuclei["id"].max() >= 2**31:
        raise RunError("TrackMate's ids end at 2³¹, and this run has larger ones")
    values: dict[str, Part] = {
        "ID": nuclei["id"],
        "name": escaped(names_of(nuclei, "ID", "id")),
        "QUALITY": nuclei["confidence"],
        **{f"POSITION_{axis}": column for axis, column in zip("XYZ", xyz.T, strict=True)},
        "POSITION_T": str(float(frame.t) if frame.time_s is None else round(frame.time_s, 6)),
        "FRAME": str(frame.t),
        "RADIUS": nuclei["radius"],
        "VISIBILITY": "1",
        **{key: nuclei[name] for name, key in keys.items()},
    }
    spots = lines("<Spot", *attributes(values), " />\n")
    return b'<SpotsInFrame frame="%d">\n%b</SpotsInFrame>\n' % (frame.t, spots)


def _edges(linked: Linked) -> np.ndarray:
    nuclei = linked.nuclei[linked.parents >= 0]
    edges = np.empty(len(nuclei), _EDGE)
    edges["lineage"], edges["cost"] = linked.lineages[linked.parents >= 0], 1 - nuclei["confidence"]
    edges["source"], edges["target"] = nuclei["parent_id"], nuclei["id"]
    return edges


def _write_tracks(edges: np.ndarray, first_id: int, sink: BinaryIO) -> None:
    """TrackMate's track is a whole lineage, so its edges come from all frames."""
    order = np.argsort(edges["lineage"], kind="stable")
    lineages = edges["lineage"][order]
    bounds = np.diff(lineages, prepend=-1, append=-1) != 0
    roots = lineages[bounds[:-1]]
    sink.write(b"<AllTracks>\n")
    for start in range(0, len(edges), BATCH_ROWS):
        part = edges[order[start : start + BATCH_ROWS]]
        opens, closes = (pa.array(bounds[start + by : start + by + len(part)]) for by in (0, 1))
        ids = first_id + np.searchsorted(roots, part["lineage"])
        track = {"name": join("Track_", part["lineage"]), "TRACK_ID": ids}
        edge = dict(
            zip(_EDGE_FEATURES, (part["source"], part["target"], part["cost"]), strict=True)
        )
        opening = compute.if_else(opens, join("<Track", *attributes(track), ">\n"), "")
        closing = compute.if_else(closes, "</Track>\n", "")
        sink.write(lines(opening, "<Edge", *attributes(edge), " />\n", closing))
    sink.write(b"</AllTracks>\n<FilteredTracks>\n")
    sink.write(lines('<TrackID TRACK_ID="', first_id + np.arange(len(roots)), '" />\n'))
    sink.write(b"</FilteredTracks>\n")


def _settings(job: Job, images: Path | None) -> str:
    planes, rows, columns = (1, 1, 1, *(job.info.shape or ()))[-3:]
    z, y, x = Grid(job.info).spacing.tolist()
    times = [frame.time_s for frame in job.run.timeline() if frame.time_s is not None]
    typical = round(float(np.median(np.diff(times))), 6) if len(times) > 1 else 1.0
    image = _stated(
        filename=images.name if images else "",
        folder=f"{images.parent}/" if images else "",
        width=columns, height=rows, nslices=planes, nframes=job.stop,
        pixelwidth=x, pixelheight=y, voxeldepth=z, timeinterval=job.info.interval_s or typical,
    )  # fmt: skip
    basic = _stated(
        xstart=0, xend=columns - 1, ystart=0, yend=rows - 1,
        zstart=0, zend=planes - 1, tstart=0, tend=job.stop - 1,
    )  # fmt: skip
    return (
        f"<Settings>\n<ImageData{image} />\n<BasicSettings{basic} />\n"
        '<DetectorSettings DETECTOR_NAME="MANUAL_DETECTOR" RADIUS="1.0" />\n'
        '<InitialSpotFilter feature="QUALITY" value="0.0" isabove="true" />\n'
        '<SpotFilterCollection />\n<TrackerSettings TRACKER_NAME="MANUAL_TRACKER" />\n'
        "<TrackFilterCollection />\n<AnalyzerCollection>\n<SpotAnalyzers />\n"
        '<EdgeAnalyzers>\n<Analyzer key="Edge target" />\n</EdgeAnalyzers>\n<TrackAnalyzers />\n'
        '</AnalyzerCollection>\n</Settings>\n<GUIState state="ConfigureViews" />\n'
    )

"""One HTML file that shows a run, and needs nothing else."""

import base64
from importlib.metadata import version
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from livelineage.acquisition.stream import intensity_column
from livelineage.acquisition.updates import places
from livelineage.analysis.evaluation import Evaluation
from livelineage.analysis.features import Measures
from livelineage.analysis.plots import clock, length_unit, plot_course, plot_features
from livelineage.analysis.sample import evaluate_sample
from livelineage.analysis.tree import WIDTH, lay_out
from livelineage.analysis.wording import (
    Lines,
    describe_evaluation,
    describe_measures,
    describe_sample,
)
from livelineage.errors import RunError
from livelineage.picture import PICTURE, TRAIL_FRAMES, draw_over
from livelineage.previews import Album
from livelineage.store import Run, RunInfo
from livelineage.store.edits import MARKS, EditLog
from livelineage.store.grid import Grid
from livelineage.tracker.settings import Settings

MAX_NOTES = 1000
DOUBTFUL = 0.9


def render_report(
    run: Run,
    measures: Measures | None,
    evaluation: Evaluation | None = None,
    channel: str | None = None,
) -> str:
    """`measures` is None for a run without nuclei. `channel` defaults to the first other one."""
    info = run.info
    if channel is not None and channel not in info.channels:
        raise RunError(f"the run has no channel {channel!r}; it has {list(info.channels)}")
    values: dict[str, Any] = {
        "name": run.folder.resolve().name,
        "info": info,
        "software": f"livelineage {version('livelineage')}",
        "imaging": _imaging(info),
        "tracking": _tracking(run),
        "picture": _picture(run, len(measures.forest.times) if measures else 0),
        "triggers": run.triggers(),
        "incidents": run.incidents(),
        "accuracy": describe_evaluation(evaluation, length_unit(info)) if evaluation else {},
    }
    if sample := evaluate_sample(run):
        values["accuracy"] |= describe_sample(sample)
    if measures:
        channel = channel or next(iter(info.channels), None)
        values |= {
            "counts": _counts(measures),
            "quality": _quality(measures),
            "course": _course(run, measures),
            "tree": lay_out(measures, channel and intensity_column(channel)),
            "channel": channel,
            "track_count": len(measures.forest.firsts),
            "features": describe_measures(measures),
            "plots": plot_features(measures),
        }
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["png"] = lambda png: (
        f"data:image/png;base64,{base64.b64encode(png).decode()}"
    )
    template = files("livelineage.analysis").joinpath("report.html").read_text("utf-8")
    return environment.from_string(template).render(values, width=WIDTH, max_notes=MAX_NOTES)


def _picture(run: Run, stop: int) -> bytes | None:
    """The picture saved at the run's end, unless there is none yet or edits have outdated it."""
    saved, album = run.folder / PICTURE, Album(run.folder)
    current = saved.is_file() and run.info.state != "running"
    if not current or _edited(run):
        for t in reversed(range(max(stop - TRAIL_FRAMES, 0), stop)):
            for preview in album.volumes(t, "z"):
                frames, grid = list(run.frames(max(t + 1 - TRAIL_FRAMES, 0), t + 1)), Grid(run.info)
                centres = np.concatenate([places(frame.nuclei) for frame in frames])
                points = (
                    grid.voxels(centres, frames[-1].offset_um) - preview.origin
                ) * grid.spacing
                pixel, in_um = (grid.spacing * preview.step)[1:], run.info.length_unit == "um"
                return draw_over(preview.data, pixel, frames, points[:, 1:], in_um)
    return saved.read_bytes() if saved.is_file() else None


def _edited(run: Run) -> set[int]:
    return {each.id for each in EditLog(run.folder).changes() if each.action not in MARKS}


def _imaging(info: RunInfo) -> Lines:
    def sizes(values: tuple[float, ...]) -> str:
        return " × ".join(f"{value:g}" for value in values)

    lines = [
        ("Images", info.images),
        ("Frame", info.shape and f"{sizes(info.shape)} voxels"),
        ("Voxel size", f"{sizes(info.voxel_size)} µm" if info.voxel_size else None),
        ("Skewed stack", info.affine and "; ".join(sizes(row) for row in info.affine)),
        ("Scale", "unknown, so lengths are in pixels" if info.length_unit == "pixel" else None),
        ("Interval", f"{info.interval_s:g} s" if info.interval_s else "not stated"),
        ("Other channels", ", ".join(info.channels)),
        ("Frames never sent", f"{info.skipped:,}" if info.skipped else None),
    ]
    return [(label, text) for label, text in lines if text]


def _tracking(run: Run) -> Lines:
    info, defaults = run.info, Settings().model_dump(mode="json")
    edited = _edited(run)
    changed = [
        f"{section}.{key} = {value}"
        for section, values in info.settings.items()
        if isinstance(values, dict)
        for key, value in values.items()
        if defaults.get(section, {}).get(key) != value
    ]
    lines = [
        ("Started", info.started.replace("T", " ").replace("+00:00", " UTC")),
        ("Software", info.software),
        ("Device", info.device.upper()),
        ("Preset", info.preset),
        ("Settings", ", ".join(changed) or "the defaults"),
        ("Mask", info.mask),
        ("Edited nuclei", f"{len(edited):,}" if edited else None),
    ]
    return [(label, text) for label, text in lines if text]


def _counts(measures: Measures) -> Lines:
    forest, table = measures.forest, measures.table
    scale, unit = clock(measures.info, forest.times[-1])
    counts = np.bincount(forest.t, minlength=len(forest.times))
    duration = "" if unit == "frames" else f", over {np.ptp(forest.times) / scale:.4g} {unit}"
    return [
        ("Frames", f"{len(forest.times):,}{duration}"),
        ("Nuclei", f"{counts[0]:,} at the start, {counts[-1]:,} at the end"),
        ("In all frames", f"{len(forest):,}"),
        ("Tracks", f"{len(table['fate']):,}"),
        ("Divisions", f"{(table['fate'] == 'divides').sum():,}"),
    ]


def _quality(measures: Measures) -> Lines:
    forest, table = measures.forest, measures.table
    later = forest.t > 0
    doubts = 1 - forest.columns["confidence"][forest.parents >= 0]
    appear = (table["parent_track_id"] < 0) & (table["start_t"] > 0)
    return [
        ("Linked to the frame before", f"{len(doubts) / later.sum():.2%}" if later.any() else "-"),
        ("Tracks that appear", f"{appear.sum():,}"),
        ("Tracks that vanish", f"{(table['fate'] == 'ends').sum():,}"),
        (f"Links under {DOUBTFUL:.0%} confidence", f"{(doubts > 1 - DOUBTFUL).sum():,}"),
        ("Wrong links, by confidence", f"about {doubts.sum(dtype=float):,.0f} of {len(doubts):,}"),
    ]


def _course(run: Run, measures: Measures) -> bytes:
    forest, frames = measures.forest, len(measures.forest.times)
    scale, unit = clock(measures.info, forest.times[-1])
    estimates = [frame.estimates for frame in run.timeline()[:frames]]

    def count(flags: Any) -> Any:
        return np.bincount(forest.t[flags], minlength=frames)

    def estimate(key: str) -> Any:
        return np.array([each[key] for each in estimates], float)

    doubtful = (forest.columns["confidence"] < DOUBTFUL) & (forest.parents >= 0)
    series = [
        ("Nuclei", count(slice(None))),
        ("Divisions so far", count(forest.daughters).cumsum() // 2),
        ("Tracks that appear", count((forest.parents < 0) & (forest.t > 0))),
        (f"Links under {DOUBTFUL:.0%} confidence", count(doubtful)),
        ("Signal to noise", estimate("signal_to_noise")),
        (f"Nuclear radius ({length_unit(measures.info)})", estimate("radius_um")),
    ]
    return plot_course(forest.times / scale, unit, series)

"""Plots of a run's features and of its course."""

import io
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from livelineage.analysis.features import Measures
from livelineage.analysis.forest import Rows, Values
from livelineage.store import RunInfo

_BLUE, _ORANGE = "#2b6cb0", "#c05621"
_MAX_POINTS, _MAX_CURVES = 3000, 40


def clock(info: RunInfo, duration: float) -> tuple[float, str]:
    """A unit that suits the run: its length in the run's own unit of time, and its name."""
    if info.time_unit == "frame":
        return 1, "frames"
    return (3600, "h") if duration > 6 * 3600 else (60, "min") if duration > 300 else (1, "s")


def length_unit(info: RunInfo) -> str:
    """The run's unit of length, for people."""
    return "µm" if info.length_unit == "um" else "pixels"


def plot_features(measures: Measures) -> bytes:
    """A PNG with a panel for each feature."""
    table, forest, um = measures.table, measures.forest, length_unit(measures.info)
    scale, unit = clock(measures.info, forest.times[-1])
    figure, panels = _panels(3, 3)
    span, divided = (forest.times[0] / scale, forest.times[-1] / scale), table["division_time"]
    _histogram(next(panels), divided / scale, f"Time of division ({unit})", "Divisions", span)
    interval = table["division_interval"] / scale
    _scatter(next(panels), divided / scale, interval, f"Time of division ({unit})")
    figure.axes[1].set_ylabel(f"Division interval ({unit})")
    _histogram(next(panels), table["path_length"], f"Path length ({um})", "Tracks")

    sinking = np.flatnonzero(np.isfinite(table["final_depth"]))
    _curves(panel := next(panels), measures, sinking, scale)
    panel.set(xlabel=f"Time ({unit})", ylabel=f"Depth, if internalising ({um})")
    when = table["internalisation_time"] / scale
    _scatter(panel := next(panels), when, table["final_depth"], f"Internalisation time ({unit})")
    panel.set_ylabel(f"Final depth ({um})")
    _histogram(next(panels), table["depth_at_division"], f"Depth at division ({um})", "Divisions")

    label = "η, from the surface's normal (°)"
    _histogram(next(panels), table["division_eta"], label, "Divisions", (0, 90))
    most = 360 if np.nan_to_num(table["division_axis_z"]).any() else 180
    _histogram(next(panels), table["division_psi"], "ψ, from anterior (°)", "Divisions", (0, most))
    _histogram(next(panels), table["speed"] * scale, f"Speed ({um}/{unit.rstrip('s') or unit})")
    return _png(figure)


def plot_course(times: Values, unit: str, series: Sequence[tuple[str, Values]]) -> bytes:
    """A PNG with a panel for each named series over time."""
    figure, panels = _panels(-(-len(series) // 3), 3)
    for (label, values), panel in zip(series, panels, strict=False):
        panel.plot(times, values, color=_BLUE, marker="." if len(times) < 30 else "")
        panel.set(xlabel=f"Time ({unit})", ylabel=label)
        panel.set_ylim(0, 1.05 * float(np.nanmax(values, initial=1)))
        panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    return _png(figure)


def _panels(rows: int, columns: int) -> tuple[Figure, Iterator[Axes]]:
    figure = Figure((3.7 * columns, 2.7 * rows), layout="constrained")
    figure.subplots(rows, columns)
    for panel in figure.axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, iter(figure.axes)


def _histogram(
    panel: Axes,
    values: Values,
    label: str,
    counted: str = "Tracks",
    span: tuple[float, float] | None = None,
) -> None:
    values = values[np.isfinite(values)]
    panel.set(xlabel=label, ylabel=counted)
    if _has(panel, len(values)):
        bins = int(np.clip(2 * len(values) ** 0.5, 9, 45))
        panel.stairs(*np.histogram(values, bins, span), fill=True, color=_BLUE)
        panel.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _scatter(panel: Axes, x: Values, y: Values, label: str) -> None:
    rows = _spread(np.flatnonzero(np.isfinite(x + y)), _MAX_POINTS)
    panel.set_xlabel(label)
    if _has(panel, len(rows)):
        panel.plot(x[rows], y[rows], ".", color=_BLUE, alpha=0.6 if len(rows) < 500 else 0.2)
        panel.set_ylim(0, 1.08 * y[rows].max() or 1)


def _curves(panel: Axes, measures: Measures, tracks: Rows, scale: float) -> None:
    forest, tracks = measures.forest, _spread(tracks, _MAX_CURVES)
    if _has(panel, len(tracks)):
        members = np.flatnonzero(np.isin(forest.tracks, tracks))
        for track in tracks:
            rows = members[forest.tracks[members] == track]
            times = forest.times[forest.t[rows]] / scale
            panel.plot(times, measures.depths[rows], color=_ORANGE, alpha=0.6, linewidth=1)


def _spread(rows: Rows, most: int) -> Rows:
    return rows[:: max(-(-len(rows) // most), 1)]


def _has(panel: Axes, count: int) -> bool:
    if not count:
        panel.text(0.5, 0.5, "none", color="grey", ha="center", transform=panel.transAxes)
        panel.set(xticks=[], yticks=[])
    return count > 0


def _png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", dpi=130)
    return file.getvalue()

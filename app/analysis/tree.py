"""Lays out the lineage tree for drawing: time runs to the right, and each leaf has a line."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.ticker import MaxNLocator

from livelineage.analysis.features import Measures, ancestry
from livelineage.analysis.forest import Forest, Rows, Values, at
from livelineage.analysis.plots import clock

MAX_TRACKS = 1500
WIDTH = 960
_MAX_PIECES = 30  # of one colour each, in a track
_RAMP = LinearSegmentedColormap.from_list("", ["#b8c0cc", "#f59e0b", "#dc2626", "#5b0a3c"])
_SHADES = [to_hex(colour) for colour in _RAMP(np.linspace(0, 1, 16))]
_FAMILIES = [to_hex(colormaps["Dark2"](i)) for i in range(8)]
_UNMEASURED = "#cfe8ff"


@dataclass(frozen=True)
class Branch:
    """A track, in the drawing's pixels."""

    title: str
    label: str
    y: float
    fork: float
    """The y of its mother, or its own."""
    pieces: list[tuple[float, float, str]]
    """From x, to x, and colour."""


@dataclass(frozen=True)
class Tree:
    """The largest families of a run."""

    branches: list[Branch]
    height: float
    ticks: list[tuple[float, str]]
    unit: str

    limits: tuple[float, float]
    """The levels of the first and the last shade."""
    shades: list[str]


def lay_out(measures: Measures, channel: str | None) -> Tree:
    """Colour by the named column of the nuclei, or else by family."""
    forest, table = measures.forest, measures.table
    roots = ancestry(forest)[0]
    sizes = np.bincount(roots, np.bincount(forest.tracks))[roots]
    # Tracks are numbered by their start, so a family that is cut short keeps its oldest ones.
    shown = np.sort(np.lexsort((roots, -sizes))[:MAX_TRACKS])
    labels = table.get("name", np.full(len(roots), ""))
    mothers = at(forest.tracks, forest.parents[forest.firsts])
    lines = _lines(shown[np.lexsort((-sizes[shown], labels[shown]))], mothers)
    named = bool((labels[shown] != "").any())
    pitch = 11 if named else float(np.clip(700 / (max(lines.values()) + 1), 2.5, 11))

    begin, span = forest.times[0], float(np.ptp(forest.times)) or 1
    xs = np.round(WIDTH * (forest.times - begin) / span, 1)
    members = np.flatnonzero(np.isin(forest.tracks, shown))
    members = members[np.argsort(forest.tracks[members], kind="stable")]
    levels = forest.columns[channel][members] if channel else np.empty(0)
    levels = levels[np.isfinite(levels)]
    low, high = np.percentile(levels, (1, 99.5)).tolist() if len(levels) else (0, 1)
    branches, with_children = [], set(mothers[shown].tolist())
    groups = np.split(members, np.flatnonzero(np.diff(forest.tracks[members])) + 1)
    for track, rows in zip(shown.tolist(), groups, strict=True):
        origin = forest.parents[rows[0]]
        edges = xs[forest.t[np.append(rows[0] if origin < 0 else origin, rows)]]
        if channel:
            pieces = _pieces(edges, (forest.columns[channel][rows] - low) / (high - low or 1))
        else:
            pieces = [(edges[0], edges[-1], _FAMILIES[roots[track] % len(_FAMILIES)])]
        title = f"{labels[track]} track {table['track_id'][track]}, frames {_frames(forest, rows)}"
        y, fork = (pitch * (lines.get(each, lines[track]) + 1) for each in (track, mothers[track]))
        label = "" if track in with_children else str(labels[track])
        branches.append(Branch(title.strip(), label, round(y, 1), round(fork, 1), pieces))

    scale, unit = clock(measures.info, forest.times[-1])
    marks = MaxNLocator(10).tick_values(begin / scale, (begin + span) / scale)
    ticks = [(WIDTH * (mark * scale - begin) / span, f"{mark:g}") for mark in marks]
    ticks = [tick for tick in ticks if 0 <= tick[0] <= WIDTH]
    height = pitch * (max(lines.values()) + 2)
    return Tree(branches, height, ticks, unit, (low, high), _SHADES)


def _lines(tracks: Rows, mothers: Rows) -> dict[int, float]:
    """Leaves get successive lines, depth first, and a mother lies midway between her daughters."""
    children: dict[int, list[int]] = {}
    for track in tracks.tolist():
        children.setdefault(int(mothers[track]), []).append(track)
    lines: dict[int, float] = {}
    pending = children[-1][::-1]
    while pending:
        if (track := pending.pop()) in children:
            pending += children[track][::-1]
        else:
            lines[track] = len(lines)
    for track in sorted(children.keys() - {-1}, reverse=True):
        lines[track] = sum(lines[child] for child in children[track]) / len(children[track])
    return lines


def _pieces(edges: Values, levels: Values) -> list[tuple[float, float, str]]:
    pieces: list[tuple[float, float, str]] = []
    cuts = np.linspace(0, len(levels), min(len(levels), _MAX_PIECES) + 1).astype(int)
    known = np.isfinite(levels)
    counts = np.add.reduceat(known.astype(int), cuts[:-1])
    means = np.add.reduceat(np.where(known, levels, 0), cuts[:-1]) / counts.clip(1)
    shades = (means * len(_SHADES)).clip(0, len(_SHADES) - 1).astype(int)
    for (start, end), count, shade in zip(pairwise(edges[cuts]), counts, shades, strict=True):
        colour = _SHADES[shade] if count else _UNMEASURED
        if pieces and pieces[-1][2] == colour:
            start = pieces.pop()[0]
        pieces.append((start, end, colour))
    return pieces


def _frames(forest: Forest, rows: Rows) -> str:
    return f"{forest.t[rows[0]]} to {forest.t[rows[-1]]}"

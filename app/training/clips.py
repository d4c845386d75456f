"""Short recordings of curated lineages: cut from their own images, or else rendered."""

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.readers import Movie
from livelineage.acquisition.simulation.movie import TRUTH
from livelineage.acquisition.simulation.variety import reenacted_movie
from livelineage.acquisition.updates import places
from livelineage.curated import Lineage, parent_rows
from livelineage.images import RunImages
from livelineage.tracker.neighbours import nearest_others
from livelineage.training.episodes import Recording
from livelineage.training.sources import Source

FRAMES = 36
_MOST_NUCLEI = 500  # in a rendered frame
_MOST_VOXELS = 2**22  # in a frame that is cut from images
_PACKING = 0.4  # a radius in distances between neighbours, where the lineage states none


def clip_of(source: Source, seed: int) -> Recording:
    """Some of its frames. Late, crowded stages are drawn most, since errors gather there."""
    rng, rows = np.random.default_rng([seed, 2]), source.lineage
    first = int(np.clip(rng.choice(rows["t"]) - FRAMES // 2, None, rows["t"][-1] - FRAMES + 1))
    first = max(
        first if rng.random() < 0.85 else int(rng.integers(max(first, 0) + 1)), int(rows["t"][0])
    )
    rows = rows[(rows["t"] >= first) & (rows["t"] < first + FRAMES)]
    if not (sized := rows["radius"] > 0).all():
        guess = (
            np.median(rows["radius"][sized]) if sized.any() else _PACKING * _spacing(source.lineage)
        )
        rows["radius"][~sized] = guess
    if source.images is None:
        return _rendered(_truth(_patch(rows, rng), first), rng, seed)
    with source.images() as movie:
        return _cut(movie, rows, rng)


def _spacing(rows: Lineage) -> float:
    """The usual distance between neighbours in the fullest frame."""
    times, counts = np.unique(rows["t"], return_counts=True)
    fullest = rows[rows["t"] == times[counts.argmax()]]
    return float(np.median(nearest_others(places(fullest), 1)[0]))


def _cut(movie: Movie | RunImages, rows: Lineage, rng: np.random.Generator) -> Recording:
    """Of large frames, a box around one nucleus."""
    voxel_size = movie.info.voxel_size or (1.0, 1.0)
    size, shape = movie.info.matrix.diagonal(), np.array((1, *movie.shape)[-3:])
    span = shape.copy()
    while span.prod() > _MOST_VOXELS:
        longest = (span * size * (span > 1)).argmax()
        span[longest] = span[longest] * 0.9
    low = (places(rows)[rng.choice(len(rows))] / size - span / 2).clip(0, shape - span).astype(int)
    box = tuple(map(slice, low, low + span))[-len(movie.shape) :]
    times = range(rows["t"][0], rows["t"][-1] + 1)
    images = np.stack([movie[t].image[box].copy() for t in times])
    for axis, corner in zip("zyx", low * size, strict=True):
        rows[axis] = rows[axis] - corner if axis in "zyx"[-len(movie.shape) :] else 0
    inside = (np.abs(places(rows) / size - (span - 1) / 2) <= span / 2).all(axis=1)
    return Recording(images, _truth(rows[inside], times[0]), voxel_size)


def _patch(rows: Lineage, rng: np.random.Generator) -> Lineage:
    """In a large specimen, the lineages that start in one neighbourhood."""
    centres, parents = places(rows), parent_rows(rows)
    distances = np.linalg.norm(centres - centres[rng.choice(len(rows))], axis=1)
    share = min(_MOST_NUCLEI / np.bincount(rows["t"] - rows["t"][0]).max(), 1)
    kept = np.append((parents < 0) & (distances <= np.quantile(distances, share)), False)
    for _ in range(FRAMES):
        kept[:-1] |= kept[parents]
    return np.asarray(rows[kept[:-1]])


def _truth(rows: Lineage, first: int) -> NDArray[np.void]:
    truth = np.zeros(len(rows), TRUTH)
    truth[["z", "y", "x", "radius"]] = rows[["z", "y", "x", "radius"]]
    truth["id"], truth["parent_id"] = np.arange(len(rows)), parent_rows(rows)
    truth["t"] = rows["t"] - first
    return truth


def _rendered(truth: NDArray[np.void], rng: np.random.Generator, seed: int) -> Recording:
    """Curators draw radii generously or tightly, and later stages are more crowded: vary that."""
    last = truth[truth["t"] == truth["t"][-1]]
    room = rng.uniform(0.35, 0.6) * _spacing(last)
    truth["radius"] *= np.clip(room / np.median(last["radius"]), 0.3, 1.4)
    unit = float(np.median(truth["radius"]))
    corner = np.where(np.ptp(places(truth), axis=0) > 0, places(truth).min(axis=0) - 2 * unit, 0)
    for axis, low in zip(("z", "y", "x", "radius"), (*corner, 0), strict=True):
        truth[axis] = (truth[axis] - low) / unit
    movie = reenacted_movie(truth, seed)
    images, rows = zip(*movie, strict=True)
    truth = np.concatenate(rows)
    for axis in ("z", "y", "x", "radius"):
        truth[axis] *= unit
    return Recording(np.stack(images), truth, tuple(unit * size for size in movie.voxel_size))

"""Short recordings of curated lineages: cut from their own images, or else rendered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.readers import Movie
from livelineage.acquisition.simulation.movie import TRUTH
from livelineage.acquisition.simulation.variety import reenacted_movie
from livelineage.acquisition.updates import places
from livelineage.curated import Lineage, parent_rows
from livelineage.tracker.neighbours import nearest_others
from livelineage.training.episodes import Recording

FRAMES = 36
_MOST_NUCLEI = 500  # in a rendered frame


@dataclass(frozen=True)
class Source:
    """A curated lineage, and how to open its images if it has any."""

    lineage: Lineage
    images: Callable[[], Movie] | None = None


def clip_of(sources: Sequence[Source], seed: int) -> Recording:
    """Some frames of one source. Late, crowded stages are drawn most, since errors gather there."""
    rng, source = np.random.default_rng([seed, 2]), sources[seed % len(sources)]
    rows = source.lineage
    first = int(np.clip(rng.choice(rows["t"]) - FRAMES // 2, None, rows["t"][-1] - FRAMES + 1))
    first = max(
        first if rng.random() < 0.85 else int(rng.integers(max(first, 0) + 1)), rows["t"][0]
    )
    rows = rows[(rows["t"] >= first) & (rows["t"] < first + FRAMES)]
    if source.images is None:
        return _rendered(_truth(_patch(rows, rng), first), rng, seed)
    with source.images() as movie:
        images = np.stack([movie[t].image for t in range(first, rows["t"][-1] + 1)])
        return Recording(images, _truth(rows, first), movie.info.voxel_size or (1.0, 1.0))


def _patch(rows: Lineage, rng: np.random.Generator) -> Lineage:
    """In a large specimen, the lineages that start in one neighbourhood."""
    centres, parents = places(rows), parent_rows(rows)
    distances = np.linalg.norm(centres - centres[rng.choice(len(rows))], axis=1)
    share = min(_MOST_NUCLEI / np.bincount(rows["t"]).max(), 1)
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
    """Curators draw radii generously or tightly, so shrink them to how the nuclei are packed."""
    last = truth[truth["t"] == truth["t"][-1]]
    room = rng.uniform(0.34, 0.55) * float(np.median(nearest_others(places(last), 1)[0]))
    truth["radius"] *= np.clip(room / np.median(last["radius"]), 0.3, 1)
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

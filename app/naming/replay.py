"""Names a lineage that is already complete."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livelineage.naming.namer import Namer
from livelineage.tracker.results import Nuclei

_FACTS = [(key, "i8") for key in ("id", "parent_id", "t")] + [(key, "f8") for key in "zyx"]
_CONFIDENCES = ("confidence", "division_confidence")


def name_lineage(lineage: Nuclei, atlas: Mapping[str, NDArray[Any]], lag: int = 5) -> Nuclei:
    """The `name` and `name_confidence` of each row of a table that is sorted by `t`.

    They are those of a live run with this `lag`. Links without a confidence are taken as right.
    """
    namer, stated = Namer(atlas), lineage.dtype.names or ()
    rows = np.zeros(len(lineage), [*_FACTS, *((key, "f8") for key in _CONFIDENCES), *namer.fields])
    for key, _ in _FACTS:
        rows[key] = lineage[key]
    for key in _CONFIDENCES:
        rows[key] = np.nan_to_num(lineage[key], nan=1) if key in stated else 1
    starts = np.flatnonzero(np.diff(rows["t"], prepend=np.inf))
    times = lineage["time_s"][starts] if "time_s" in stated else np.full(len(starts), np.nan)
    seconds = [None if np.isnan(each) else each for each in times.tolist()]
    list(named(np.split(rows, starts)[1:], seconds, namer, lag))
    return rows[[key for key, _ in namer.fields]]


def named(
    frames: Iterable[Nuclei], times_s: Iterable[float | None], namer: Namer, lag: int = 5
) -> Iterator[Nuclei]:
    """The same frames, each once the namer has filled in its `fields`."""
    waiting: list[Nuclei] = []
    for nuclei, time_s in zip(frames, times_s, strict=True):
        waiting.append(nuclei)
        final = [waiting.pop(0)] if len(waiting) > lag else []
        namer.step(nuclei, final, time_s)
        yield from final
    namer.finish(waiting)
    yield from waiting

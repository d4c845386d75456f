"""Scores a run against a reference lineage."""

from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np
from numpy.typing import NDArray

from livelineage.analysis.challenge import ChallengeScore, score_challenge
from livelineage.analysis.divisions import EARLY_FRAMES, DivisionScore, score_divisions
from livelineage.analysis.edits import Edits, count_edits
from livelineage.analysis.forest import Flags, Forest, at
from livelineage.analysis.intervals import Estimate, mean, share
from livelineage.analysis.matching import Matching, match
from livelineage.errors import RunError
from livelineage.store import Run


@dataclass(frozen=True)
class Evaluation:
    """`docs/analysis.md` defines each figure."""

    first_frame: int
    last_frame: int
    partial: bool
    reference_nuclei: int
    linkage: Estimate
    distance: Estimate
    normalised_distance: Estimate
    one_centre: Estimate
    several_centres: Estimate
    no_centre: Estimate
    recall: Estimate
    precision: Estimate | None
    whole_tracks: Estimate
    missed_nuclei: int
    false_nuclei: int | None
    missed_links: int
    false_links: int
    errors_per_1000: float
    divisions: DivisionScore
    edits: Edits
    challenge: ChallengeScore | None


def evaluate(
    run: Run | Forest | NDArray[np.void],
    reference: Forest | NDArray[np.void],
    *,
    up_to_cells: int | None = None,
    partial: bool | None = None,
    start: int = 0,
    challenge: bool = True,
) -> Evaluation:
    """Compare the frames that both have.

    Parameters
    ----------
    run
        A stored run, or rows such as the tracker's final nuclei.
    reference
        Rows from `livelineage.curated.read_lineage`.
    up_to_cells
        Stop at the first frame in which the reference has this many nuclei.
    partial
        Whether the reference follows only some cells. By default it is taken to if it has under
        half as many nuclei as the run.
    start
        The run's frame that is the reference's frame 0.
    challenge
        Whether to compute the Cell Tracking Challenge's measures, if traccuracy is installed.
    """
    found = Forest.read(run) if isinstance(run, Run) else run
    found = found if isinstance(found, Forest) else Forest.of(found)
    true = reference if isinstance(reference, Forest) else Forest.of(reference, ["scored"])
    true = replace(true, t=true.t + start)
    first, last = _shared_frames(true, found, up_to_cells)
    # Later frames still tell whether the last divisions are right.
    end = min(last + EARLY_FRAMES + 1, int(true.t[-1]), len(found.times) - 1)
    true, found = true.between(first, end), found.between(first, end)
    found = found.only(np.isin(found.t, list(true.frames)))
    if partial is None:
        partial = 2 * len(true) < len(found)
    strict = match(true, found, partial=partial)
    strict = replace(
        strict,
        scored=strict.scored & (true.t <= last),
        counted=strict.counted & (found.t <= last),
    )
    if not strict.scored.any():
        raise RunError(f"the reference has no nucleus to score in frames {first} to {last}")
    if partial:
        strict = _without_open_links(strict)
    wanted = challenge and not partial and find_spec("traccuracy")
    return _score(strict, first, last, partial, score_challenge(strict) if wanted else None)


def _shared_frames(true: Forest, found: Forest, cells: int | None) -> tuple[int, int]:
    if not len(true):
        raise RunError("the reference has no nuclei")
    if not len(found.times):
        raise RunError("the run has no final frame yet")
    first, last = max(int(true.t[0]), 0), min(int(true.t[-1]), len(found.times) - 1)
    if first > last:
        raise RunError(
            f"the reference has frames {true.t[0]} to {true.t[-1]} and the run 0 to "
            f"{len(found.times) - 1}; give the run's frame at which the reference starts (--start)"
        )
    if cells is None:
        return first, last
    counts = {t: rows.stop - rows.start for t, rows in true.between(first, last).frames.items()}
    if (most := max(counts.values(), default=0)) < cells:
        raise RunError(f"the reference reaches {most} nuclei in the run's frames, not {cells}")
    return first, next(t for t, count in counts.items() if count >= cells)


def _without_open_links(matching: Matching) -> Matching:
    """Cut the run's links that a partial reference neither confirms nor contradicts."""
    true, found, owners = matching.true, matching.found, matching.owners
    open_start = at(true.parents < 0, owners, False)
    open_end = at(true.children == 0, at(owners, found.parents), False)
    found = replace(found, parents=np.where(open_start & open_end, -1, found.parents))
    return replace(matching, found=found)


def _score(
    strict: Matching, first: int, last: int, partial: bool, challenge: ChallengeScore | None
) -> Evaluation:
    divisions, matching = score_divisions(strict)
    true, found, scored, links = matching.true, matching.found, matching.scored, matching.true_links
    missed, false = scored & (matching.matches < 0), matching.counted & (matching.owners < 0)
    lost = links & ~matching.kept
    counts = [int(flags.sum()) for flags in (missed, false, lost, matching.false_links)]
    tracks, total = true.tracks[scored], int(scored.sum())
    faults = np.bincount(tracks, (missed | lost)[scored])[np.bincount(tracks) > 0]

    def of_nuclei(hits: Flags) -> Estimate:
        return share(hits[scored], tracks)

    precision = share(~false[matching.counted], found.tracks[matching.counted])
    return Evaluation(
        first_frame=first,
        last_frame=last,
        partial=partial,
        reference_nuclei=total,
        linkage=share(matching.linked(matching.nearest)[links], true.tracks[links]),
        distance=mean(matching.distances[scored], tracks),
        normalised_distance=mean(np.nan_to_num(matching.relative_distances[scored], nan=1), tracks),
        one_centre=of_nuclei(matching.within_radius == 1),
        several_centres=of_nuclei(matching.within_radius > 1),
        no_centre=of_nuclei(matching.within_radius == 0),
        recall=of_nuclei(~missed),
        precision=None if partial else precision,
        whole_tracks=share(faults == 0),
        missed_nuclei=counts[0],
        false_nuclei=None if partial else counts[1],
        missed_links=counts[2],
        false_links=counts[3],
        errors_per_1000=1000 * sum(counts) / max(total, 1),
        divisions=divisions,
        edits=count_edits(matching, partial=partial),
        challenge=challenge,
    )

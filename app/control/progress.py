"""Where an acquisition stands, kept in its journal so that a restart goes on from there."""

import logging
import math
import time
from collections.abc import Iterable, Sequence
from itertools import chain, count
from pathlib import Path

import numpy as np

from livelineage.acquisition.microscope.calibration import Calibration, Floats
from livelineage.acquisition.microscope.clock import Clock
from livelineage.acquisition.microscope.feed import Feed
from livelineage.acquisition.microscope.journal import Journal
from livelineage.acquisition.notes import GAP
from livelineage.control.plan import Plan
from livelineage.control.site import Site

_PAGE = "progress"
_log = logging.getLogger(__name__)


def save(journal: Journal, sites: Iterable[Site], clock: Clock, reason: str | None) -> None:
    """Write it down. `reason` is why the acquisition was ended early, if it was."""
    state = {"clock_s": clock.now(), "date_s": time.time(), "reason": reason}
    journal.write(_PAGE, state | {"sites": [site.checkpoint() for site in sites]})


def first_place(journal: Journal) -> Floats | None:
    """Where the first position was when the acquisition began, if it has."""
    state = journal.read(_PAGE)
    return np.array(state["sites"][0]["places"][0]) if state else None


def places(journal: Journal) -> list[Floats]:
    """Where rules have moved the positions to; none before the acquisition has begun."""
    state = journal.read(_PAGE)
    return [np.array(site["places"][1]) for site in state["sites"]] if state else []


def image_folder(journal: Journal, plan: Plan) -> Path:
    """A folder for this acquisition's data sets alone, so that they open as one movie."""
    name: str | None = journal.read("images")
    if name is None:
        names = chain([plan.name], (f"{plan.name}-{number}" for number in count(2)))
        name = next(each for each in names if not (plan.images / each).exists())
        journal.write("images", name, durably=True)
    return (plan.images / name).absolute()


def keep_calibration(journal: Journal, calibration: Calibration | None) -> Calibration | None:
    """The plan's, or else the one that placed earlier moves: without it the tracks would jump."""
    if calibration:
        journal.write("calibration", calibration.model_dump(), durably=True)
        return calibration
    earlier = journal.read("calibration")
    return Calibration.model_validate(earlier) if earlier else None


def set_clock(journal: Journal, clock: Clock) -> None:
    """Let the time go on as if the acquisition had never stopped."""
    if state := journal.read(_PAGE):
        clock.set(state["clock_s"] + max(time.time() - state["date_s"], 0))


def begin(journal: Journal, sites: Sequence[Site], feed: Feed) -> str | None:
    """Start the schedules, or restore them and record the gap. Returns the saved `reason`."""
    now = feed.clock.now()
    if not (state := journal.read(_PAGE)):
        for site in sites:
            site.schedule.start_s = now
        return None
    for site, checkpoint in zip(sites, state["sites"], strict=True):
        position = feed.positions[site.name]
        site.restore(checkpoint, position)
        if not site.stopped:
            whole = position.last.time + 1 if position.last else 0
            missed = site.schedule.skip(now) + (whole < site.stacks)
            position.report(
                f"{GAP} the acquisition was down from {state['clock_s']:.0f} s to {now:.0f} s, "
                f"and missed {missed} stack(s)"
            )
    if all(site.schedule.planned_due == math.inf for site in sites):
        _log.warning("This plan's imaging is over: its saved stacks are only being tracked.")
    reason: str | None = state["reason"]
    return reason

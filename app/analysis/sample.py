"""A run's accuracy from the links that were drawn at random and marked in the page."""

from dataclasses import dataclass

import numpy as np

from livelineage.analysis.intervals import Estimate, share
from livelineage.curation import Sample, marked_sample
from livelineage.store import Run


@dataclass(frozen=True)
class SampleEvaluation:
    """It describes the automatic result, from which the links were drawn."""

    links: int
    """In the whole run."""
    right_links: Estimate
    unsure: int
    """Links that were drawn but could not be judged."""
    right_if_unsure_are_wrong: Estimate
    last_frame: int
    """The latest frame with a marked link."""


def evaluate_sample(run: Run) -> SampleEvaluation | None:
    """None if no link has been marked right or wrong."""
    marks, unsure = marked_sample(run), Sample(run.folder).tally()["unsure"]
    if not len(marks):
        return None
    return SampleEvaluation(
        Run(run.folder, edits=False).summary().linked,
        share(marks["right"]),
        unsure,
        share(np.append(marks["right"], np.zeros(unsure, bool))),
        int(marks["t"].max()),
    )

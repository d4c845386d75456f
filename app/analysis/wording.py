"""Figures as labelled lines of text, for the terminal and the report."""

import numpy as np

from livelineage.analysis.evaluation import Evaluation
from livelineage.analysis.features import Measures
from livelineage.analysis.intervals import Estimate
from livelineage.analysis.plots import clock, length_unit
from livelineage.analysis.sample import SampleEvaluation

Lines = list[tuple[str, str]]
Sections = dict[str, Lines]
_SURFACES = {
    "all": "the hull of the nuclei",
    "low-z": "the side of the tissue at low z",
    "high-z": "the side of the tissue at high z",
    None: "unknown, since the tissue is flat and fills the view: pass --surface to get depths",
}


def describe_evaluation(result: Evaluation, unit: str) -> Sections:
    """All figures against a reference."""
    kind = "partial, so false nuclei are not counted" if result.partial else "complete"
    about = [
        ("Frames", f"{result.first_frame} to {result.last_frame}"),
        ("Reference", f"{result.reference_nuclei:,} nuclei, taken as {kind}"),
    ]
    if (result.recall.value or 0) < 0.5:
        about.append(("Check", "most nuclei match none; do the scale, origin and frames agree?"))
    divisions, edits, ctc = result.divisions, result.edits, result.challenge
    causes = divisions.false_splitting_a_merger, divisions.false_in_background
    false = f"{sum(causes) + divisions.false_other:,}"
    false_nuclei = "" if result.false_nuclei is None else f", {result.false_nuclei:,} false"
    reason = "a complete reference" if result.partial else 'traccuracy: install the "ctc" extra'
    return {
        "Compared": about,
        "Accuracy (95% confidence interval)": [
            ("Linkage", _percent(result.linkage)),
            ("Distance", _figure(result.distance, 1, f" {unit}")),
            ("Normalised distance", _percent(result.normalised_distance)),
            ("Nuclei with one centre", _percent(result.one_centre)),
            ("  with several", _percent(result.several_centres)),
            ("  with none", _percent(result.no_centre)),
            ("Recall", _percent(result.recall)),
            ("Precision", _percent(result.precision)),
            ("Faultless tracks", _percent(result.whole_tracks)),
        ],
        "Divisions": [
            ("Found", f"{divisions.right:,} right, {divisions.missed:,} missed, {false} false"),
            ("Of the false", "{:,} split merged nuclei, {:,} in background".format(*causes)),
            ("Recall", _percent(divisions.recall)),
            ("Precision", _percent(divisions.precision)),
            ("F1", _plain(divisions.f1)),
        ],
        "Errors": [
            ("Nuclei", f"{result.missed_nuclei:,} missed{false_nuclei}"),
            ("Links", f"{result.missed_links:,} missed, {result.false_links:,} false"),
            ("Per 1,000 nuclei", f"{result.errors_per_1000:.1f}"),
            ("Edits to correct them", f"{edits.detection:,} detection, {edits.linking:,} linking"),
        ],
        "Cell Tracking Challenge": (
            [("DET", _plain(ctc.det)), ("LNK", _plain(ctc.lnk)), ("TRA", _plain(ctc.tra))]
            if ctc
            else [("Not computed", f"it needs {reason}")]
        ),
    }


def describe_sample(result: SampleEvaluation) -> Sections:
    """The figures from marked links."""
    right = result.right_links
    fewest, most = (round(result.links * (1 - (end or 0))) for end in (right.high, right.low))
    lines = [
        ("Marked", f"{right.n:,} of {result.links:,} links, up to frame {result.last_frame}"),
        ("Right", _percent(right)),
        ("Wrong links in the run", f"{fewest:,} to {most:,}, before any edits"),
    ]
    if result.unsure:
        worst = _percent(result.right_if_unsure_are_wrong)
        lines.append(("Unsure", f"{result.unsure:,} more; if they are wrong, {worst} are right"))
    return {"Random sample (95% confidence interval)": lines}


def describe_measures(measures: Measures) -> Sections:
    """How the features were taken, and their medians and quartiles."""
    table, um = measures.table, length_unit(measures.info)
    scale, unit = clock(measures.info, measures.forest.times[-1])
    fates = (f"{(table['fate'] == f'{f}s').sum():,} {f}" for f in ("divide", "end", "continue"))
    about = [
        ("Tracks", f"{len(table['fate']):,}: {', '.join(fates)}"),
        ("Surface", _SURFACES[measures.surface]),
        ("Anterior (z, y, x)", ", ".join(f"{v + 0:.2f}" for v in measures.anterior.round(2))),
    ]
    lines = []
    for label, values, suffix in (
        ("Division interval", table["division_interval"] / scale, f" {unit}"),
        ("Depth at division", table["depth_at_division"], f" {um}"),
        ("Division angle η", table["division_eta"], "°"),
        ("Internalisation time", table["internalisation_time"] / scale, f" {unit}"),
        ("Final depth", table["final_depth"], f" {um}"),
        ("Path length", table["path_length"], f" {um}"),
    ):
        text = "in no track"
        if len(values := values[np.isfinite(values)]):
            low, middle, high = np.percentile(values, (25, 50, 75))
            text = f"{middle:.1f}{suffix} ({low:.1f} to {high:.1f}), n = {len(values):,}"
        lines.append((label, text))
    return {"Measured": about, "Median (quartiles)": lines}


def _percent(estimate: Estimate | None) -> str:
    return _figure(estimate, 100, "%")


def _figure(estimate: Estimate | None, scale: float, unit: str) -> str:
    if estimate is None or estimate.value is None:
        return "-"
    text = f"{scale * estimate.value:.2f}{unit}"
    if estimate.low is not None and estimate.high is not None:
        text += f" ({scale * estimate.low:.2f} to {scale * estimate.high:.2f})"
    return text


def _plain(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"

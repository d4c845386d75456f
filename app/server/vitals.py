"""Running figures of one run, cheap to keep and readable from any thread."""

import time
from bisect import bisect_left
from collections import deque
from typing import get_args

import numpy as np

from livelineage.acquisition.notes import Note, Outcome, Trigger
from livelineage.acquisition.updates import Update
from livelineage.tracker.results import Estimates

LATENCY_BOUNDS_S = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0)
TOTALS = {
    "divisions": "Divisions in final frames.",
    "deaths": "Tracks that ended away from the image's edges, in final frames.",
    "births": "Tracks that began without a mother after the first frame, in final frames.",
    "final_nuclei": "Nuclei in final frames, each counted in every frame that it is in.",
    "flow_fallbacks": "Frames that needed optical flow.",
    "background_removals": "Nuclei that the background classifier removed.",
    "corrections": "Provisional nuclei that were withdrawn or got another parent.",
    "fit_iterations": "Iterations of the mixture fit.",
    "incidents": "Faults at the microscope.",
}
LEVELS = {
    "nuclei": "Nuclei in the newest frame.",
    "confidence_ratio": "Mean confidence of the newest frame's links.",
    "signal_to_noise_ratio": "A typical nucleus's peak over the noise.",
    "drift_meters": "How far the specimen has moved within the image; a pixel counts as 1 um.",
    "frame_interval_seconds": "The planned time between frames, or else the latest.",
    "last_frame_timestamp_seconds": "When the newest frame arrived, or else the run was opened.",
}


class Vitals:
    """Only the run's own thread changes them. They begin anew when the run is opened again."""

    def __init__(self, interval_s: float | None) -> None:
        self._interval_s = interval_s
        self.totals = dict.fromkeys(TOTALS, 0)
        self.levels = {"frame_interval_seconds": interval_s or 0.0}
        self.triggers = dict.fromkeys(get_args(Outcome), 0)
        self.stage_seconds: dict[str, float] = {}
        self.latencies = [0] * (len(LATENCY_BOUNDS_S) + 1)
        self.latency_sum_s = 0.0
        self._numbers: deque[int] = deque(maxlen=4096)
        self.arrived()

    def arrived(self) -> None:
        """Note that a frame has come in."""
        self.levels["last_frame_timestamp_seconds"] = time.time()

    def see(self, update: Update) -> None:
        """Take in what subscribers are told."""
        totals = self.totals
        for frame in update.final:
            kinds = frame.events["kind"]
            totals["divisions"] += int((kinds == "division").sum())
            totals["deaths"] += int((kinds == "death").sum())
            totals["births"] += int((frame.nuclei["parent_id"] < 0).sum()) if frame.t else 0
            totals["final_nuclei"] += len(frame.nuclei)
        if newest := update.provisional:
            sure = newest.nuclei["confidence"][newest.nuclei["parent_id"] >= 0]
            self.levels["nuclei"] = len(newest.nuclei)
            self.levels["drift_meters"] = 1e-6 * float(np.linalg.norm(newest.drift_um))
            self.levels["frame_interval_seconds"] = self._interval_s or newest.interval_s or 0.0
            if newest.t:
                self.levels["confidence_ratio"] = float(sure.mean()) if len(sure) else 0.0

    def tracked(self, estimates: Estimates, latency_s: float) -> None:
        """Take in what tracking a frame took."""
        self.totals["flow_fallbacks"] += int(estimates.flow_used)
        self.totals["background_removals"] += int(estimates.background_removed)
        self.totals["corrections"] += int(estimates.corrections)
        self.totals["fit_iterations"] += int(estimates.fit_iterations)
        self.levels["signal_to_noise_ratio"] = float(estimates.signal_to_noise)
        self.latencies[bisect_left(LATENCY_BOUNDS_S, latency_s)] += 1
        self.latency_sum_s += latency_s

    def noted(self, note: Note) -> None:
        """Count an incident, or a trigger by its first outcome."""
        if not isinstance(note, Trigger):
            self.totals["incidents"] += 1
        elif note.number not in self._numbers:
            self._numbers.append(note.number)
            self.triggers[note.outcome] += 1

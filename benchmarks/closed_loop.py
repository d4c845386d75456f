"""Close the loop through pycromanager's engine, with the demo devices and a simulated specimen.

The server is a process of its own, on loopback. Imaging and tracking take their real time, and the
clock skips the idle time between stacks. The last line printed is JSON.
"""

import argparse
import json
import multiprocessing
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from livelineage import Hook, Run, Subscription, acquire, open_rig
from livelineage.acquisition.microscope.clock import Clock
from livelineage.acquisition.microscope.demo import NUCLEI_CHANNEL, DemoCamera, Simulation
from livelineage.control.plan import Channel, Plan, Stack
from livelineage.rules import DivisionImminent, Drift, Interval, Rule

BASE_S, FAST_S, DURATION_S = 300.0, 20.0, 12 * 3600.0
JITTER_S = 1.0  # by which two fast stacks may be further apart than planned
LARGE = Stack(planes=32, step_um=2.0)
LARGE_PIXELS, LARGE_PIXEL_UM = 512, 0.4
Figures = dict[str, float]


@dataclass(frozen=True)
class Setup:
    """What every part of the benchmark shares."""

    folder: Path
    endpoint: str
    seed: int
    stacks: int

    def plan(self, name: str, stack: Stack, simulation: Simulation, **more: object) -> Plan:
        """A plan with one channel, at the base interval."""
        return Plan(
            name=name,
            images=self.folder / "images",
            server=self.endpoint,
            interval_s=BASE_S,
            duration_s=DURATION_S,
            stack=stack,
            channels=[Channel(name=NUCLEI_CHANNEL, exposure_ms=1.0)],
            simulation=simulation,
        ).changed(**more)

    @property
    def large_field(self) -> Simulation:
        """The specimen under a camera of 512 × 512 pixels."""
        return Simulation(seed=self.seed, pixels=LARGE_PIXELS, pixel_size_um=LARGE_PIXEL_UM)


def film(plan: Plan, rule: Rule) -> DemoCamera:
    """Run a plan, and return the camera, which knows what really happened."""
    with open_rig(plan) as rig:
        report = acquire(plan, [rule], rig=rig)
    if report.problems or report.missing_planes or rig.camera is None:
        raise RuntimeError(f"the acquisition went wrong: {report}")
    return rig.camera


def caught(stacks_s: ArrayLike, separations_s: ArrayLike) -> float:
    """The share of separations that lie between two stacks one fast interval apart."""
    times = np.concatenate([[-np.inf], np.asarray(stacks_s), [np.inf]])
    gaps = np.diff(times)[np.searchsorted(times, separations_s) - 1]
    return float(np.mean(gaps <= FAST_S + JITTER_S))


def mitoses(setup: Setup) -> Figures:
    """Image adaptively for 12 hours, with the rule's defaults and a budget that never binds."""
    stack, simulation = Stack(planes=20, step_um=2.0), Simulation(seed=setup.seed)
    plan = setup.plan("mitoses", stack, simulation, light_budget=BASE_S / FAST_S)
    camera = film(
        plan, Rule(name="mitosis", when=DivisionImminent(), do=Interval(interval_s=FAST_S))
    )
    times = np.array([sighting.time_s for sighting in camera.sightings])
    separations = np.array([at for at, _ in camera.specimen.divisions if at > times[0]])
    run = Run(setup.folder / "runs" / plan.name)
    # The same light without a tracker: spread evenly, or as a fast burst after each base stack.
    even = np.linspace(times[0], times[-1], len(times))
    per_burst = len(times) / plan.time_points
    fast = np.arange(DURATION_S / FAST_S + 1)
    bursts = times[0] + FAST_S * fast[fast % (BASE_S / FAST_S) < np.ceil(per_burst)]
    return {
        "divisions": len(separations),
        "divisions_tracked": run.summary().divisions,
        "stacks": len(times),
        "triggers": len(run.triggers()),
        "mitoses_caught": caught(times, separations),
        "light_used": len(times) / len(fast),
        "fixed_interval_s": even[1] - even[0],
        "fixed_mitoses_caught": caught(even, separations),
        "fixed_bursts_mitoses_caught": caught(bursts, separations),
    }


def latency(setup: Setup) -> Figures:
    """Time a rule that fires on every stack after the first."""
    plan = setup.plan("latency", LARGE, setup.large_field, duration_s=setup.stacks * BASE_S)
    camera = film(plan, Rule(name="always", when=Drift(xy_um=1e-9), do=lambda _: None))
    run = Run(setup.folder / "runs" / plan.name)
    delays = [1000 * (each.time_s - camera.sightings[each.t].read_s) for each in run.triggers()]
    if len(delays) != setup.stacks:
        raise RuntimeError(f"{len(delays)} of {setup.stacks} stacks fired the rule")
    return {
        "latency_median_ms": float(np.median(delays)),
        "latency_p99_ms": float(np.percentile(delays, 99)),
        "server_ms_per_stack": 1000 * sum(run.info.stage_seconds.values()) / plan.time_points,
    }


def hook(setup: Setup) -> Figures:
    """Time the hook over 22,400 planes, while the server tracks them."""
    camera = DemoCamera(setup.large_field, LARGE.planes, 2.0, Clock())
    heights = 2.0 * np.arange(LARGE.planes) - LARGE.planes
    planes = [camera.plane((0, 0, z), NUCLEI_CHANNEL) for z in heights]
    events = [{"axes": {"time": 0, "z": i}, "z": z} for i, z in enumerate(heights)]
    costs = []
    with (
        Hook(events, name="hook", endpoint=setup.endpoint, pixel_size_um=LARGE_PIXEL_UM) as hooked,
        Subscription(setup.endpoint, name="hook") as updates,
    ):
        for t in range(700):
            for z, plane in enumerate(planes):
                metadata = {"Axes": {"time": t, "z": z}, "ZPosition_um_Intended": heights[z]}
                began = time.perf_counter()
                hooked.process(plane, metadata)
                costs.append(1000 * (time.perf_counter() - began))
            updates.get(600)
    return {
        "hook_first_mean_ms": float(np.mean(costs[:2400])),
        "hook_last_mean_ms": float(np.mean(costs[20_000:])),
        "hook_p99_ms": float(np.percentile(costs, 99)),
    }


PARTS: dict[str, Callable[[Setup], Figures]] = {
    "mitoses": mitoses,
    "latency": latency,
    "hook": hook,
}


@contextmanager
def server(out: Path, device: str) -> Iterator[str]:
    """Run `livelineage serve`, and yield its endpoint once it is ready."""
    log = out.with_suffix(".log")
    command = [sys.executable, "-m", "livelineage", "serve", "--listen", "tcp://127.0.0.1:*"]
    command += ["--out", str(out), "--device", device]
    with log.open("w") as sink, subprocess.Popen(command, stdout=sink, stderr=sink) as process:
        try:
            while not (ready := re.search(r"Listening on (\S+).*Ready", log.read_text(), re.S)):
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            yield ready[1]
        finally:
            process.terminate()


def main() -> None:
    """Run the parts, each in a process of its own, since the engine cannot restart."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--stacks", type=int, default=200, help="timed for the latency")
    parser.add_argument("--device", default="auto", choices=["auto", "cpu", "cuda"])
    parser.add_argument("--keep", type=Path, help="a new folder for the runs and images")
    arguments = parser.parse_args()
    figures: Figures = {"seed": arguments.seed}
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        with server(folder / "runs", arguments.device) as endpoint:
            setup = Setup(folder, endpoint, arguments.seed, arguments.stacks)
            for name in arguments.parts:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    part = pool.submit(PARTS[name], setup).result()
                print(f"{name}: " + ", ".join(f"{key} {value:.4g}" for key, value in part.items()))
                figures |= part
    print(json.dumps(figures))


if __name__ == "__main__":
    main()

"""The server's figures for Prometheus. They are gathered when asked for, never by the tracker."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily as Histogram
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from livelineage.errors import RunError
from livelineage.server.server import Server
from livelineage.server.sessions import RunStatus
from livelineage.server.vitals import LATENCY_BOUNDS_S, LEVELS, TOTALS

MAX_SHOWN_RUNS = 256
_SHOWN_AFTER_END_S, _SHOWN_PAUSED_S = 900, 86_400
_STATUS: list[tuple[type[Counter | Gauge], str, str, Callable[[RunStatus], float]]] = [
    (Gauge, "run_open", "1 while more frames are expected.", lambda run: run.open),
    (Gauge, "run_paused", "1 while the run waits to be resumed.", lambda run: run.paused),
    (Gauge, "run_failed", "1 if the run has failed for good.", lambda run: run.failed),
    (Counter, "frames_received", "Frames that have arrived.", lambda run: run.received),
    (Counter, "frames_tracked", "Frames tracked and stored.", lambda run: run.tracked),
    (Counter, "frames_lost", "Frames that will never be tracked.", lambda run: run.lost),
    (Gauge, "frames_waiting", "Frames to track, here and at the sender.", lambda run: run.waiting),
]


@contextmanager
def serve_metrics(server: Server, port: int) -> Iterator[str]:
    """Answer on loopback within the block, and yield the address. Port 0 takes a free one."""
    registry = CollectorRegistry()
    ProcessCollector("livelineage", registry=registry)
    registry.register(_Figures(server))
    try:
        web, _ = start_http_server(port, "127.0.0.1", registry)
    except OSError as error:
        raise RunError(
            f"cannot serve metrics on port {port}: {error.strerror}; pass another --metrics-port"
        ) from None
    with web:
        try:
            yield f"http://127.0.0.1:{web.server_port}/metrics"
        finally:
            web.shutdown()


class _Figures(Collector):
    def __init__(self, server: Server) -> None:
        self._server = server

    def collect(self) -> Iterator[Metric]:
        recent = (
            run
            for run in self._server.statuses()
            if run.closed_s < (_SHOWN_PAUSED_S if run.paused else _SHOWN_AFTER_END_S)
        )
        runs = sorted(recent, key=lambda run: run.closed_s)[:MAX_SHOWN_RUNS]
        yield from self._machine()
        yield from _by_run(runs)
        yield from _by_run_and_label(runs)

    def _machine(self) -> Iterator[Metric]:
        server = self._server
        held = sum(device.held_bytes for device in server.devices)
        yield Gauge("livelineage_gpu_memory_bytes", "GPU memory held; 0 on the CPU.", held)
        yield Gauge("livelineage_stalled_seconds", "Longest step under way.", server.stalled_s)
        yield Counter("livelineage_messages_rejected", "Bad or refused messages.", server.rejected)
        with suppress(OSError):  # a disk that is gone shows as a paused run
            free = shutil.disk_usage(server.out).free
            yield Gauge("livelineage_disk_free_bytes", "Free space where the runs are.", free)


def _by_run(runs: list[RunStatus]) -> Iterator[Metric]:
    def family(kind: type[Counter | Gauge], name: str, text: str, of: dict[str, float]) -> Metric:
        metric = kind(f"livelineage_{name}", text, labels=["run"])
        for run, value in of.items():
            metric.add_metric([run], value)
        return metric

    for kind, name, text, read in _STATUS:
        yield family(kind, name, text, {run.name: read(run) for run in runs})
    for name, text in TOTALS.items():
        yield family(Counter, name, text, {run.name: run.vitals.totals[name] for run in runs})
    for name, text in LEVELS.items():
        known = {run.name: run.vitals.levels[name] for run in runs if name in run.vitals.levels}
        yield family(Gauge, name, text, known)


def _by_run_and_label(runs: list[RunStatus]) -> Iterator[Metric]:
    stages = Counter("livelineage_stage_seconds", "Time in each stage.", labels=["run", "stage"])
    triggers = Counter("livelineage_triggers", "Firings of rules.", labels=["run", "outcome"])
    latency = Histogram(
        "livelineage_frame_latency_seconds",
        "From the sender's queue to the published result, without the time on the wire.",
        labels=["run"],
    )
    for run in runs:
        vitals = run.vitals
        for stage, seconds in vitals.stage_seconds.items():
            stages.add_metric([run.name, stage], seconds)
        for outcome, count in vitals.triggers.items():
            triggers.add_metric([run.name, outcome], count)
        bounds = [*map(str, LATENCY_BOUNDS_S), "+Inf"]
        buckets = list(zip(bounds, accumulate(vitals.latencies), strict=True))
        latency.add_metric([run.name], buckets, vitals.latency_sum_s)
    yield from (stages, triggers, latency)

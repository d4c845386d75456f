"""Rewrite the Grafana dashboard in `dashboards/` with Grafana's Foundation SDK."""

from collections.abc import Callable
from pathlib import Path

from grafana_foundation_sdk.builders import dashboard, prometheus, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DataSourceRef,
    VariableOption,
    VariableRefresh,
)

FILE = Path(__file__).parents[1] / "dashboards/grafana/dashboards/livelineage.json"
SOURCE = DataSourceRef(type_val="prometheus", uid="livelineage")
RUN = "{{run}}"


def level(name: str) -> str:
    """A metric of the chosen runs."""
    return f'livelineage_{name}{{run=~"$run"}}'


def rise(name: str) -> str:
    """A counter's increase over the chosen window, which must span a few frames."""
    return f"increase({level(name)}[$window])"


def per_frame(name: str) -> str:
    """A counter's increase for each tracked frame."""
    frames = f"({rise('frames_tracked_total')} > 0)"
    return f"{rise(name)} / on (instance, run) group_left () {frames}"


def latency(share: float) -> str:
    """A quantile of the time from the sender to the result."""
    return f"histogram_quantile({share}, {rise('frame_latency_seconds_bucket')})"


def each(query: Callable[[str], str], *names: str) -> dict[str, str]:
    """Queries of several counters, by their legends."""
    return {f"{RUN} {name.replace('_', ' ')}": query(f"{name}_total") for name in names}


# For each question, its panels: the title, the unit, how to read it, and queries by legend.
ROWS: dict[str, list[tuple[str, str, str, dict[str, str]]]] = {
    "Is it keeping up?": [
        ("Frames waiting", "short", "It should stay under 4.", {RUN: level("frames_waiting")}),
        (
            "Frames",
            "short",
            "Tracked follows received, and none is lost.",
            each(level, "frames_received", "frames_tracked", "frames_lost"),
        ),
        (
            "From camera to result",
            "s",
            "It should stay under the interval.",
            {
                f"{RUN} median": latency(0.5),
                f"{RUN} 95%": latency(0.95),
                f"{RUN} interval": level("frame_interval_seconds"),
            },
        ),
        (
            "Time per frame",
            "s",
            "By stage.",
            {RUN + " {{stage}}": per_frame("stage_seconds_total")},
        ),
        (
            "Memory",
            "bytes",
            "It grows with the nuclei, not with time.",
            {
                "server": "livelineage_process_resident_memory_bytes",
                "GPU": "livelineage_gpu_memory_bytes",
            },
        ),
        ("Free disk", "bytes", "Where the runs are.", {"free": "livelineage_disk_free_bytes"}),
    ],
    "Is the tracking good?": [
        (
            "Confidence",
            "percentunit",
            "The mean over the newest links. If it falls, shorten the interval.",
            {RUN: level("confidence_ratio")},
        ),
        (
            "Broken tracks per frame",
            "short",
            "Births and deaths that rise together are tracks that break.",
            each(per_frame, "births", "deaths"),
        ),
        (
            "Repairs per frame",
            "short",
            "Flow fallbacks mean that the specimen jumps.",
            each(per_frame, "corrections", "background_removals", "flow_fallbacks"),
        ),
        (
            "Fit iterations per frame",
            "short",
            "They rise when nuclei are not where they were expected.",
            {RUN: per_frame("fit_iterations_total")},
        ),
    ],
    "Is the specimen well?": [
        ("Nuclei", "short", "In the newest frame.", {RUN: level("nuclei")}),
        (
            "Divisions and deaths",
            "short",
            "Within the window. Too much light stops divisions.",
            each(rise, "divisions", "deaths"),
        ),
        (
            "Signal to noise",
            "short",
            "It falls with bleaching and loss of focus.",
            {RUN: level("signal_to_noise_ratio")},
        ),
        ("Drift", "lengthm", "Within the image.", {RUN: level("drift_meters")}),
        (
            "Triggers and incidents",
            "short",
            "Within the window. The run's record has the details.",
            {RUN + " {{outcome}}": rise("triggers_total")} | each(rise, "incidents"),
        ),
    ],
}


def render() -> str:
    """The dashboard as JSON."""
    board = (
        dashboard.Dashboard("livelineage")
        .uid("livelineage")
        .refresh("10s")
        .time("now-6h", "now")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.QueryVariable("run")
            .datasource(SOURCE)
            .query("label_values(livelineage_run_open, run)")
            .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
            .current(VariableOption(text="All", value="$__all"))
            .multi(True)
            .include_all(True)
        )
        .with_variable(
            dashboard.IntervalVariable("window")
            .values("1m,5m,15m,1h")
            .current(VariableOption(text="15m", value="15m"))
        )
    )
    for question, panels in ROWS.items():
        board.with_row(dashboard.Row(question))
        for title, unit, description, queries in panels:
            panel = timeseries.Panel().title(title).description(description).unit(unit).min(0)
            for letter, (legend, query) in zip("ABC", queries.items(), strict=False):
                target = prometheus.Dataquery().expr(query).legend_format(legend).ref_id(letter)
                panel.with_target(target)
            board.with_panel(panel.datasource(SOURCE).span(12 if len(panels) == 4 else 8).height(8))
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


if __name__ == "__main__":
    FILE.write_text(render(), encoding="utf-8")

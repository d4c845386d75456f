"""`livelineage acquire`."""

import signal
from typing import Annotated

import typer

from livelineage.cli import options
from livelineage.cli.console import say, show_log, warn
from livelineage.cli.signals import INTERRUPTED, stop_requests

UNTRACKED = 3
"""The exit status when every image is saved, but not all were tracked."""


def acquire(
    file: options.PlanPath,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Take the plan's stacks, but obey no trigger.")
    ] = False,
    once: Annotated[
        bool, typer.Option("--once", help="Do nothing if the plan has ended before under --once.")
    ] = False,
) -> None:
    """Run a time-lapse through pycromanager, save it, track it and obey its rules."""
    from livelineage.control import acquisition
    from livelineage.control.plan import load_plan

    plan = load_plan(file)
    plan = plan.changed(dry_run=plan.dry_run or dry_run)
    mark = plan.images / f"{plan.name}.ended"
    if once and mark.exists():
        say(f"Plan {plan.name} has ended before, as {mark} shows.")
        return
    show_log()
    say(f"Plan {plan.name}: {plan.time_points} time points, every {plan.interval_s:g} s", "bold")
    if plan.dry_run:
        warn("Dry run: triggers are recorded, and none is obeyed.")
    with stop_requests() as stop:
        report = acquisition.acquire(
            plan, stop_requested=stop, pause_requested=lambda: stop.signal == signal.SIGTERM
        )
    if once and not report.resumable:
        mark.touch()
    say(f"Took {report.stacks} stack(s) and {report.extra_stacks} extra one(s)", "bold")
    say(f"  Images: {', '.join(map(str, report.data_sets))}")
    say(f"  Runs:   {', '.join(report.runs)}")
    if report.missing_planes:
        warn(f"{report.missing_planes} plane(s) were not saved.")
    if report.resumable:
        warn("Run the same command again to go on.")
    if report.stopped or report.missing_planes or report.problems:
        raise typer.Exit(
            INTERRUPTED if report.stopped else 1 if report.missing_planes else UNTRACKED
        )

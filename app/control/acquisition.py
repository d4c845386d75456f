"""Runs a plan from start to end."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext

from livelineage.acquisition.microscope.calibration import Calibration
from livelineage.acquisition.microscope.journal import FolderJournal
from livelineage.control import progress
from livelineage.control.conductor import Conductor, Report
from livelineage.control.plan import Plan, moves_stage
from livelineage.control.rig import Rig, open_rig
from livelineage.control.site import depth_of
from livelineage.control.stage import Stage
from livelineage.errors import ConfigError
from livelineage.rules import Rule
from livelineage.toml_file import load_toml

_FIXED = {"interval_s", "stack", "channels", "positions", "dry_run"}  # within one acquisition


def acquire(
    plan: Plan,
    rules: Sequence[Rule] = (),
    *,
    rig: Rig | None = None,
    stop_requested: Callable[[], bool] = lambda: False,
    pause_requested: Callable[[], bool] = lambda: False,
) -> Report:
    """Take a time-lapse through pycromanager, save it as NDTiff, track it and obey triggers.

    If an acquisition of this plan was killed or paused, it is carried on.

    Parameters
    ----------
    plan
        From `load_plan`.
    rules
        Followed in addition to the plan's.
    rig
        From `open_rig`, if the microscope is open already.
    stop_requested
        Asked between stacks. It ends the acquisition for good.
    pause_requested
        Likewise, but the next call with this plan carries it on.

    Raises
    ------
    ConfigError, MicroscopeError
        Before the first exposure if the plan cannot be run; later only if no image arrives.
    """
    plan = plan.changed(rules=[*plan.rules, *rules])
    calibration = _calibration(plan)
    fixed = plan.model_dump(mode="json", include=_FIXED)
    journal, conductor = FolderJournal(plan.images / f"{plan.name}.resume", fixed), None
    try:
        stage = Stage(plan.stage, progress.keep_calibration(journal, calibration))
        if not all(stage.allows(place, depth_of(plan)) for place in progress.places(journal)):
            raise ConfigError("a position now lies beyond the limits in [stage]; widen them again")
        with nullcontext(rig) if rig else open_rig(plan) as opened:
            sites = opened.sites(plan, progress.first_place(journal))
            if not journal.resumed:
                opened.check_disk(plan)
            conductor = Conductor(plan, opened, stage, sites, journal)
            return conductor.run(stop_requested, pause_requested)
    finally:
        journal.close(keep=conductor.unfinished if conductor else journal.resumed)


def _calibration(plan: Plan) -> Calibration | None:
    if plan.stage is None or not any(map(moves_stage, plan.rules)):
        return None
    if plan.stage.calibration.exists():
        return load_toml(plan.stage.calibration, Calibration)
    if plan.dry_run:
        return None
    raise ConfigError(
        f"a rule moves the stage, but there is no {plan.stage.calibration}; "
        "run `livelineage calibrate` on the plan first"
    )

"""`livelineage calibrate`."""

from typing import Annotated

import typer

from livelineage.cli import options
from livelineage.cli.console import say
from livelineage.errors import ConfigError


def calibrate(
    file: options.PlanPath,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a calibration.")] = False,
) -> None:
    """Measure how the image moves with the stage. It takes five stacks of the specimen."""
    from livelineage.control import calibrate as measurement
    from livelineage.control.plan import load_plan
    from livelineage.control.rig import open_rig

    plan = load_plan(file)
    if plan.stage is None:
        raise ConfigError(f"{file}: calibrating moves the stage, so [stage] must limit it")
    target = plan.stage.calibration
    if target.exists() and not overwrite:
        raise ConfigError(f"{target} already exists; pass --overwrite to replace it")
    target.parent.mkdir(parents=True, exist_ok=True)
    with open_rig(plan) as rig:
        calibration = measurement.calibrate(plan, rig)
    calibration.save(target)
    mirrored = "mirrored" if calibration.mirrored else "not mirrored"
    say(f"Stage x runs at {calibration.rotation_deg:.1f} degrees to the image's x, {mirrored}.")
    say(f"Wrote {target}", "bold")

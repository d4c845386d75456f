"""`livelineage refine`."""

from pathlib import Path
from typing import Annotated

import typer

from livelineage.archive import key_of
from livelineage.classifiers.preset import PresetError
from livelineage.cli import options
from livelineage.cli.console import say, show_run, warn
from livelineage.cli.recording import record_with_progress
from livelineage.cli.signals import stop_requests
from livelineage.errors import RunError
from livelineage.images import ImageSource, RunImages
from livelineage.recorder import Recorder
from livelineage.refinement.mending import mend
from livelineage.refinement.retake import MOVES, Retake, thorough
from livelineage.store import Run


def refine(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The run's folder, which is kept.")],
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The new run; by default RUN-refined.")
    ] = None,
    images: options.MovedImages = None,
    axes: options.Axes = None,
    channel: options.Channel = None,
    position: options.Position = None,
    preset: options.PresetName = None,
    moves: Annotated[
        int, typer.Option(metavar="N", min=0, max=1_000_000, help="Sampler moves for each frame.")
    ] = MOVES,
    device: options.DeviceOption = options.DeviceName.AUTO,
) -> None:
    """Track a finished run again with more hindsight, into a new run."""
    original, whole = Run(run), run.resolve()
    out = out or whole.with_name(f"{whole.name}-refined")
    if out.resolve().is_relative_to(whole):
        raise RunError(f"{run} is kept as it is; choose an --out that lies outside it")
    try:
        config = thorough(original, options.read_config(None, preset).preset, moves)
    except PresetError as error:
        raise RunError(str(error)) from None
    named = ImageSource([images] if images else [], axes, channel, position)
    with RunImages(original, named) as saved, stop_requests() as stop_requested:
        retake, chosen = Retake(original, saved), options.open_device(device)
        recorder = Recorder(out, retake.info, config, chosen, key=key_of(retake))
        record_with_progress(retake, recorder, stop_requested)
        say(f"Joined {mend(Run(out), config.preset)} track(s) across long gaps.")
    show_run(Run(out))
    if original.overlay().reshaped:
        warn(f"Your edits stay with {run}: the new run is automatic.")

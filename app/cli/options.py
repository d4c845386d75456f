"""Options that several commands share."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from livelineage import tracker
from livelineage.classifiers.preset import PresetError, load_preset
from livelineage.cli.console import say
from livelineage.config import Config, load_config
from livelineage.errors import ConfigError, RunError

if TYPE_CHECKING:
    from livelineage.tracker import Device


class DeviceName(StrEnum):
    """Where the kernels run."""

    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT", help="A TIFF hyperstack, or a folder or glob of one TIFF per time point."
    ),
]
VoxelSize = Annotated[
    tuple[float, float, float] | None,
    typer.Option(metavar="Z Y X", help="In micrometres; Z is ignored in 2D. Overrides the file."),
]
Interval = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help="Time between frames. Overrides the file."),
]
Axes = Annotated[
    str | None,
    typer.Option(metavar="TZYX", help="A file's axes, from T, Z, C (channel), P (position), Y, X."),
]
Channel = Annotated[int | None, typer.Option(metavar="N", help="The nuclei's channel, from 0.")]
Position = Annotated[int | None, typer.Option(metavar="N", help="The stage position, from 0.")]
ConfigPath = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="A TOML file of settings.")
]
PresetName = Annotated[
    str | None,
    typer.Option("--preset", metavar="NAME", help="The organism: c-elegans, or a file from train."),
]
PlanPath = Annotated[Path, typer.Argument(metavar="PLAN.toml", help="The plan of the time-lapse.")]
DeviceOption = Annotated[
    DeviceName, typer.Option("--device", help="auto takes a GPU if it agrees with the CPU.")
]


def read_config(file: Path | None, preset: str | None = None) -> Config:
    """The settings in a file, or the defaults, with a preset if one is named."""
    config = Config() if file is None else load_config(file)
    try:
        return config if preset is None else replace(config, preset=load_preset(preset))
    except PresetError as error:
        raise ConfigError(str(error)) from None


def open_device(name: DeviceName) -> "Device":
    """Choose the device and say which one runs."""
    say("Loading kernels. The first time, compiling them takes up to a minute.", "dim", error=True)
    try:
        device = tracker.select_device(name.value)
    except tracker.DeviceError as error:
        raise RunError(str(error)) from error
    say(f"Device: {device.description}", "bold")
    return device

"""Options that several commands share."""

from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from livelineage import tracker
from livelineage.acquisition.readers import Watch
from livelineage.acquisition.readers.tgmm import is_tgmm_config
from livelineage.classifiers.preset import PresetError, load_preset
from livelineage.cli.console import say, show_notes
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
        metavar="INPUT",
        help="A file, folder or glob: TIFF, NDTiff, OME-Zarr, BigDataViewer XML, "
        "KLB or TGMM_configFile.txt.",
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
Watching = Annotated[
    bool, typer.Option("--watch", help="Go on as files are added to the folder, until Ctrl-C.")
]
Idle = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", min=1, help="Watch, and end once nothing is added this long."),
]
Masks = Annotated[
    bool, typer.Option("--masks", help="Keep each nucleus's voxels too, as OME-Zarr labels.")
]
ConfigPath = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Settings, as TOML or TGMM's .txt.")
]
PresetName = Annotated[
    str | None,
    typer.Option("--preset", metavar="NAME", help="The organism: c-elegans, or a file from train."),
]
MovedImages = Annotated[
    str | None, typer.Option(metavar="INPUT", help="The run's images, if they have moved.")
]
PlanPath = Annotated[Path, typer.Argument(metavar="PLAN.toml", help="The plan of the time-lapse.")]
DeviceOption = Annotated[
    DeviceName, typer.Option("--device", help="auto takes a GPU if it agrees with the CPU.")
]


def read_config(file: Path | None, preset: str | None = None, *, masks: bool = False) -> Config:
    """The settings in a file, or the defaults, with a preset if one is named."""
    config = replace(Config() if file is None else load_config(file), masks=masks)
    show_notes([*config.notes])
    try:
        return config if preset is None else replace(config, preset=load_preset(preset))
    except PresetError as error:
        raise ConfigError(str(error)) from None


def watch_for(watch: bool, idle: float | None) -> Watch | None:
    """What `--watch` and `--idle` ask for."""
    if not watch and idle is None:
        return None
    say("Watching. The first time point is read once the second has begun.", "dim", error=True)
    return Watch(idle_s=idle)


def tgmm_input(inputs: list[str]) -> Path | None:
    """The input, if it is TGMM's configuration file, which has settings too."""
    path = Path(inputs[0]).expanduser()
    return path if len(inputs) == 1 and is_tgmm_config(path) else None


def open_device(name: DeviceName) -> "Device":
    """Choose the device and say which one runs."""
    say("Loading kernels. The first time, compiling them takes up to a minute.", "dim", error=True)
    try:
        device = tracker.select_device(name.value)
    except tracker.DeviceError as error:
        raise RunError(str(error)) from error
    say(f"Device: {device.description}", "bold")
    return device

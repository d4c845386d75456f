"""The plan of a time-lapse, as `livelineage acquire` reads it."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Self, cast

from pydantic import AfterValidator, Field, ValidationInfo, model_validator

from livelineage.acquisition import protocol
from livelineage.acquisition.microscope.demo import Simulation
from livelineage.acquisition.stream import MAX_CHANNELS, ChannelName, explain
from livelineage.errors import ConfigError
from livelineage.rules import ExtraStack, Recentre, Rule
from livelineage.rules.fields import NonNegative, Planes, Positive, Seconds, Span, Table
from livelineage.rules.rule import MAX_RULES
from livelineage.toml_file import load_toml

EXTRA = "-extra"
"""Ends the position under which extra stacks are saved."""


def _beside_plan(path: Path, info: ValidationInfo) -> Path:
    if not str(path).isprintable():
        raise ValueError("a backslash in \"double quotes\" is an escape; use 'single quotes'")
    return Path(info.context or "") / path.expanduser()


File = Annotated[Path, Field(strict=False), AfterValidator(_beside_plan)]
Coordinate = Annotated[float, Field(ge=-1e7, le=1e7)]


class Microscope(Table):
    """Without `micro_manager`, the running Micro-Manager program is used."""

    micro_manager: File | None = None
    """Micro-Manager's folder, to start it without its window, on the Python backend."""
    config: File | None = None
    """Its hardware configuration."""
    channel_group: str = "Channel"
    """The configuration group whose presets are the channels."""
    pixel_size_um: Positive | None = None
    """Micro-Manager's if unset."""
    timeout_s: Seconds = 30.0
    """A plane counts as missing after this long without an image, plus its exposure."""

    @model_validator(mode="after")
    def _both(self) -> Self:
        if (self.micro_manager is None) != (self.config is None):
            raise ValueError("give micro_manager and config together")
        return self


class Stack(Table):
    """The planes, upwards and centred on each position's z."""

    planes: Planes
    """1 is a 2D movie."""
    step_um: Positive | None = None
    """Between planes."""

    @model_validator(mode="after")
    def _spaced(self) -> Self:
        if self.planes > 1 and self.step_um is None:
            raise ValueError("several planes need step_um")
        return self


class Channel(Table):
    """The first shows the nuclei. Each nucleus is measured in the others."""

    name: ChannelName
    """A preset of the channel group."""
    exposure_ms: Seconds
    """For each plane."""


class Position(Table):
    """Without any, the stage stays where it is at the start."""

    name: protocol.RunName
    """With several positions, its run is `<plan's name>-<name>`."""
    x_um: Coordinate
    """Stage x."""
    y_um: Coordinate
    """Stage y."""
    z_um: Coordinate
    """Focus at the middle of the stack."""


class StageLimits(Table):
    """Rules can move the stage only if this table is there."""

    x_um: Span
    """Lowest and highest stage x."""
    y_um: Span
    """Likewise for y."""
    z_um: Span
    """Likewise for the focus. Every plane stays within it."""
    max_step_um: Positive = 20.0
    """Longest move in x and y that triggers cause at a time."""
    max_z_step_um: Positive = 5.0
    """Likewise for the focus."""
    calibration: File = Field(cast(Path, "calibration.toml"), validate_default=True)
    """The file that `livelineage calibrate` writes."""


class Waiting(Table):
    """Stacks that wait for the server. What fits nowhere is sent later from the saved images."""

    memory_gb: Positive = 4.0
    """In memory, for all positions together."""
    spill_gb: NonNegative = 256.0
    """On disk, likewise."""
    reserve_gb: NonNegative = 5.0
    """This much stays free on that disk."""
    folder: File | None = None
    """Where; the user's cache folder if unset."""


class Plan(Table):
    """Paths are relative to the plan's file."""

    name: protocol.RunName
    """Of the run and of the image data set."""
    images: File
    """The NDTiff data sets go to `<images>/<name>`, or `<name>-2` if that exists."""
    interval_s: Seconds
    """Between the plan's own stacks."""
    duration_s: Annotated[NonNegative, Field(le=1e8)]
    """From the first stack to the last."""
    server: str = protocol.DEFAULT_ENDPOINT
    """Where `livelineage serve` listens."""
    key: File | None = None
    """This computer's file from `livelineage keys`, for a server on another."""
    server_timeout_s: Seconds = 30.0
    """After the last stack, how long to put up with a silent server."""
    light_budget: NonNegative = 1.0
    """Exposure time that rules may add at a position, as a multiple of the whole plan's there."""
    dry_run: bool = False
    """Take the plan's stacks and record the triggers, but obey none."""
    microscope: Microscope = Microscope()
    waiting: Waiting = Waiting()
    stack: Stack
    channels: Annotated[list[Channel], Field(min_length=1, max_length=MAX_CHANNELS + 1)]
    positions: list[Position] = Field([], max_length=protocol.MAX_OPEN_RUNS)
    stage: StageLimits | None = None
    rules: list[Rule] = Field([], max_length=MAX_RULES)
    simulation: Simulation | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for kind in ("channels", "positions", "rules"):
            names = [each.name for each in getattr(self, kind)]
            if len(set(names)) < len(names):
                raise ValueError(f"two {kind} have the same name")
        if any(position.name.endswith(EXTRA) for position in self.positions):
            raise ValueError(f"a position's name may not end in {EXTRA}")
        if self.simulation and self.microscope.micro_manager:
            raise ValueError("give either a simulation or microscope.micro_manager")
        for rule in self.rules:
            if moves_stage(rule) and self.stage is None:
                raise ValueError(f"rule {rule.name!r} moves the stage, so [stage] must limit it")
            if (
                isinstance(rule.do, ExtraStack)
                and (rule.do.planes or 1) > 1
                and not self.stack.step_um
            ):
                raise ValueError(f"rule {rule.name!r} takes several planes, so give stack.step_um")
        return self

    def changed(self, **changes: object) -> "Plan":
        """A copy with other values, checked like a file. Raises ConfigError."""
        try:
            return Plan.model_validate(dict(self) | changes)
        except ValueError as error:
            raise ConfigError(explain(error)) from None

    @property
    def time_points(self) -> int:
        """Stacks at each position, if no rule fires."""
        return int(self.duration_s / self.interval_s + 1e-9) + 1


def moves_stage(rule: Rule) -> bool:
    """Whether a rule can send the stage where the plan's own stacks do not."""
    if isinstance(rule.do, ExtraStack):
        return rule.do.centre or rule.do.planes is not None
    return isinstance(rule.do, Recentre)


def load_plan(file: str | PathLike[str]) -> Plan:
    """Read a plan, or raise ConfigError saying what is wrong."""
    return load_toml(Path(file), Plan)

"""The microscope that a plan names, checked against the plan before any light is spent."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from livelineage.acquisition.microscope.calibration import Floats
from livelineage.acquisition.microscope.clock import Clock, SkippingClock
from livelineage.acquisition.microscope.demo import DemoCamera, demo_core
from livelineage.acquisition.microscope.engine import Core, open_core
from livelineage.acquisition.microscope.errors import MicroscopeError
from livelineage.control.plan import Plan
from livelineage.control.site import Site, depth_of
from livelineage.control.stage import Stage
from livelineage.rules import ExtraStack


@dataclass(frozen=True)
class Rig:
    """An open microscope."""

    core: Core
    clock: Clock
    camera: DemoCamera | None = None
    """Knows the truth, if the specimen is simulated."""

    def pixel_size_um(self, plan: Plan) -> float:
        """The plan's, or else Micro-Manager's."""
        if size := plan.microscope.pixel_size_um or self.core.get_pixel_size_um():
            return float(size)
        raise MicroscopeError("Micro-Manager knows no pixel size; give microscope.pixel_size_um")

    def sites(self, plan: Plan, start: Floats | None = None) -> list[Site]:
        """The plan's positions, once it is clear that the microscope can image them.

        A plan that has none is imaged at `start`, or else where the stage is.
        """
        self._check_channels(plan)
        here = self.stage_position()
        if np.isnan(here[0]) and (plan.positions or plan.stage):
            raise MicroscopeError("the plan has positions or [stage], but there is no XY stage")
        if np.isnan(here[2]) and (plan.positions or plan.stack.planes > 1):
            raise MicroscopeError("the plan has positions or planes, but there is no focus drive")
        places = {each.name: np.array([each.x_um, each.y_um, each.z_um]) for each in plan.positions}
        for name, place in (places := places or {"0": here if start is None else start}).items():
            if not Stage(plan.stage, None).allows(place, depth_of(plan)):
                raise MicroscopeError(
                    f"the stack of position {name!r}, {depth_of(plan):g} um deep around "
                    f"x, y, z = {place.round(1).tolist()}, is not within the limits in [stage]"
                )
        return [Site(name, place, plan) for name, place in places.items()]

    def check_disk(self, plan: Plan) -> None:
        """Refuse a plan whose own images would not fit."""
        core = self.core
        plane = core.get_image_width() * core.get_image_height() * core.get_bytes_per_pixel()
        stacks = plan.time_points * max(len(plan.positions), 1) * len(plan.channels)
        plan.images.mkdir(parents=True, exist_ok=True)
        needed, free = plane * plan.stack.planes * stacks, shutil.disk_usage(plan.images).free
        if needed > free:
            raise MicroscopeError(
                f"the plan's images take {needed / 1e9:.1f} GB, and {plan.images} has only "
                f"{free / 1e9:.1f} GB free"
            )

    def move(self, place: Floats) -> None:
        """Move the stage while the engine is idle, and wait for it."""
        x, y, z = place.tolist()
        if not np.isnan(x):
            self.core.set_xy_position(x, y)
            self.core.wait_for_device(self.core.get_xy_stage_device())
        if not np.isnan(z):
            self.core.set_position(z)
            self.core.wait_for_device(self.core.get_focus_device())

    def stage_position(self) -> Floats:
        """The x, y and z that the stages report; NaN for one that is absent."""
        core, place = self.core, np.full(3, np.nan)
        if core.get_xy_stage_device():
            place[:2] = core.get_x_position(), core.get_y_position()
        if core.get_focus_device():
            place[2] = core.get_position()
        return place

    def _check_channels(self, plan: Plan) -> None:
        group = plan.microscope.channel_group
        extras = [rule.do.channel for rule in plan.rules if isinstance(rule.do, ExtraStack)]
        for name in filter(None, [*(channel.name for channel in plan.channels), *extras]):
            if not self.core.is_config_defined(group, name):
                raise MicroscopeError(f"Micro-Manager has no preset {name!r} in group {group!r}")


@contextmanager
def open_rig(plan: Plan) -> Iterator[Rig]:
    """Open the plan's microscope. pycromanager can start only one in the life of a process."""
    if plan.simulation is None:
        with open_core(plan.microscope.micro_manager, plan.microscope.config) as core:
            yield Rig(core, Clock())
        return
    clock = SkippingClock()
    camera = DemoCamera(plan.simulation, plan.stack.planes, plan.stack.step_um or 1.0, clock)
    with demo_core(camera) as core:
        yield Rig(core, clock, camera)

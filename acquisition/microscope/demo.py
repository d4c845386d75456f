"""Micro-Manager's demo devices, imaging a simulated specimen wherever their stages really are."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from livelineage.acquisition.microscope.calibration import Floats
from livelineage.acquisition.microscope.clock import Clock
from livelineage.acquisition.microscope.engine import Core, open_core, require
from livelineage.acquisition.stream import Image, Offset

NUCLEI_CHANNEL = "DAPI"
_STACK_S = 10.0  # a longer pause between planes begins a new stack


class Simulation(BaseModel):
    """A specimen around the stage's origin. DAPI shows its nuclei, other channels their age."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    seed: Annotated[int, Field(ge=0)] = 0
    """Another seed gives another specimen."""
    nuclei: Annotated[int, Field(ge=1, le=1000)] = 12
    """How many there are at the start."""
    cycle_s: Annotated[float, Field(ge=600)] = 43200.0
    """Mean time between divisions. Chromatin condenses for the last sixtieth of it."""
    drift_um_per_s: Offset = (0.0, 0.0, 0.0)
    """Velocity of the specimen along the stage's x, y and z."""
    pixels: Annotated[int, Field(ge=64, le=2048)] = 160
    """Width and height of the camera."""
    pixel_size_um: Annotated[float, Field(ge=0.1, le=2)] = 0.6
    """The nuclei have a radius of 4 µm."""
    mirrored: bool = False
    """The camera sees the specimen in a mirror."""
    rotation_deg: float = 0.0
    """The camera is turned by this angle."""


@dataclass
class Sighting:
    """The truth about one stack."""

    time_s: float
    channel: str
    stage: Offset
    labels: Any
    """Of each cell; it changes at division."""
    places: Floats
    """Each cell's z, y and x in the stack, in micrometres from its first voxel."""
    reporter: Floats
    """Each cell's brightness in the other channels, from 0 at birth to 1 at division."""
    read_s: float = 0.0
    """When its latest plane left the camera."""


class DemoCamera:
    """Stands behind the demo camera. A stack is rendered when its first plane is read."""

    def __init__(self, simulation: Simulation, planes: int, step_um: float, clock: Clock) -> None:
        from livelineage.acquisition import simulation as parts

        self.simulation, self.clock = simulation, clock
        self._rng = np.random.default_rng([simulation.seed, 1])
        size, cycle = simulation.pixel_size_um, simulation.cycle_s
        shape = planes, simulation.pixels, simulation.pixels
        self._optics, self._marker = parts.Optics(shape, (step_um, size, size)), parts.Marker()
        self._extent = np.multiply(np.subtract(shape, 1), self._optics.voxel_size)
        depth, width = max(0.2 * self._extent[0], 1), 0.3 * self._extent[1]
        x, y, z = simulation.drift_um_per_s
        biology = parts.Biology(
            parts.Habitat("solid" if planes > 1 else "dish", (0, 0, 0), (depth, width, width)),
            simulation.nuclei,
            radius=4.0,
            cycle=cycle,
            prophase=cycle / 60,
            anaphase=60.0,
            telophase=cycle / 100,
            regrowth=cycle / 10,
            flow=0.001,
            wander=0.001,
            persistence=600.0,
            restlessness=cycle / 6,
            drift=(z, y, x),
        )
        self.specimen = parts.Specimen(biology, np.random.default_rng(simulation.seed))
        angle, flip = np.radians(simulation.rotation_deg), 1 - 2 * simulation.mirrored
        sin, cos = np.sin(angle), np.cos(angle)
        self._turn = np.array([[1, 0, 0], [0, cos, sin], [0, -sin * flip, cos * flip]])
        self.sightings: list[Sighting] = []
        self._stack: Image = np.zeros(0)
        self._next = 0

    def plane(self, stage: Offset, channel: str) -> Image:
        """What the camera sees now, with the stage at x, y and z."""
        if not self._continues(stage, channel):
            self._stack, self._next = self._render(stage, channel), 0
        self._next += 1
        self.sightings[-1].read_s = self.clock.now()
        return np.asarray(self._stack[self._next - 1])

    def _continues(self, stage: Offset, channel: str) -> bool:
        if self._next == len(self._stack):
            return False
        last, rise = self.sightings[-1], self._next * self._optics.voxel_size[0]
        moved = np.subtract(stage, last.stage) - (0, 0, rise)
        recent = self.clock.now() - last.read_s < _STACK_S
        return recent and channel == last.channel and bool(np.abs(moved).max() < 0.05)

    def _render(self, stage: Offset, channel: str) -> Image:
        from livelineage.acquisition.simulation.chromatin import nuclei, paint

        specimen, voxel = self.specimen, np.array(self._optics.voxel_size)
        specimen.advance(self.clock.now() - specimen.time)
        places = (specimen.positions - stage[::-1]) @ self._turn.T + self._extent * (0, 0.5, 0.5)
        ages = specimen.cells["age"] / specimen.cells["lifetime"]
        light = np.zeros(self._optics.shape, np.float32)
        for body, age in zip(nuclei(specimen, self._marker, places), ages, strict=True):
            brightness = body.brightness if channel == NUCLEI_CHANNEL else age
            seen = replace(body, axis=self._turn @ body.axis, brightness=brightness)
            paint(light, voxel, seen, self._marker)
        labels = specimen.cells["label"].copy()
        self.sightings.append(Sighting(specimen.time, channel, stage, labels, places, ages))
        return self._optics.record(light, self._rng)


@contextmanager
def demo_core(camera: DemoCamera) -> Iterator[Core]:
    """Start the demo devices under pycromanager's Python backend, with the camera's pixels."""
    require("mm_test_adapters", "demo")
    from mm_test_adapters import device_adapter_path

    folder = Path(device_adapter_path())
    with open_core(folder, folder / "MMConfig_demo.cfg") as core:
        for axis in "XY":
            core.set_property("Camera", f"OnCameraCCD{axis}Size", camera.simulation.pixels)
        core.set_property("Camera", "FastImage", 1)  # its own pattern would be thrown away
        core.set_pixel_size_um(
            core.get_current_pixel_size_config(), camera.simulation.pixel_size_um
        )
        core.set_config("Channel", NUCLEI_CHANNEL)
        read = core.get_tagged_image

        def read_specimen(*arguments: object) -> object:
            image = read(*arguments)
            stage = core.get_x_position(), core.get_y_position(), core.get_position()
            image.pix = camera.plane(stage, core.get_current_config("Channel"))
            return image

        core.get_tagged_image = read_specimen
        yield core

"""Measures how the image moves with the stage, on the specimen itself."""

import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from livelineage.acquisition.microscope.calibration import Calibration, Floats
from livelineage.acquisition.microscope.engine import Engine
from livelineage.acquisition.microscope.errors import MicroscopeError
from livelineage.acquisition.microscope.registration import register
from livelineage.acquisition.stream import Image, explain
from livelineage.control.plan import Plan
from livelineage.control.rig import Rig
from livelineage.control.site import depth_of, stack_events
from livelineage.control.stage import Stage

_STEP = 0.15  # of the field of view
_LEAST_STEP_PIXELS = 4
_LEAST_CORRELATION = 0.6
_MOST_ERROR = 0.1  # of a step
# Once round a square. Three steps would fix the transform; the fourth checks it.
_PATH = np.array([(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 0)])


def calibrate(plan: Plan, rig: Rig) -> Calibration:
    """Take five stacks of the nuclei around the first position, or raise MicroscopeError."""
    if plan.stage is None:
        raise MicroscopeError("calibrating moves the stage, so the plan's [stage] must limit it")
    home, pixel = rig.sites(plan)[0].start, rig.pixel_size_um(plan)
    field = pixel * min(rig.core.get_image_width(), rig.core.get_image_height())
    step = min(_STEP * field, plan.stage.max_step_um)
    if step < _LEAST_STEP_PIXELS * pixel:
        raise MicroscopeError(f"a step of {step:g} um is too few pixels; raise stage.max_step_um")
    path = _path(plan, home, step)
    try:
        images = _projections(plan, path)
    finally:
        rig.move(home)

    shifts, correlations = zip(*map(register, images, images[1:]), strict=False)
    if min(correlations) < _LEAST_CORRELATION:
        raise MicroscopeError(
            f"the images do not show the same specimen (correlation {min(correlations):.2f}); "
            "bring nuclei into view and focus"
        )
    moves, seen = np.diff(path[:, :2], axis=0), -np.array(shifts)  # the field moves the other way
    x, y = np.linalg.lstsq(moves, seen)[0]
    if (error := np.abs(moves @ [x, y] - seen).max() * pixel) > _MOST_ERROR * step:
        raise MicroscopeError(
            f"moves there and back differ by {2 * error:.1f} um: the specimen moves too fast, or "
            "the stage has backlash"
        )
    try:
        return Calibration(pixel_size_um=pixel, x=x.round(5).tolist(), y=y.round(5).tolist())
    except ValueError as fault:
        raise MicroscopeError(explain(fault)) from None


def _path(plan: Plan, home: Floats, step: float) -> Floats:
    stage = Stage(plan.stage, None)
    for x, y in ((1, 1), (-1, 1), (1, -1), (-1, -1)):
        path: Floats = home + step * _PATH * (x, y, 0)
        if all(stage.allows(place, depth_of(plan)) for place in path):
            return path
    raise MicroscopeError(f"the limits in [stage] leave no room for steps of {step:g} um")


def _projections(plan: Plan, path: Floats) -> list[Image]:
    planes: list[Image] = []
    images = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        timeout_s = plan.microscope.timeout_s
        engine = Engine(
            Path(folder), "calibration", lambda image, _: planes.append(image), timeout_s
        )
        with closing(engine):
            for time, place in enumerate(path):
                channel, count = plan.channels[:1], plan.stack.planes
                if missing := engine.take(
                    stack_events(plan, {"time": time}, place, channel, count)
                ):
                    raise MicroscopeError(f"{missing} plane(s) of a stack did not arrive")
                images.append(np.max(planes, axis=0))
                planes.clear()
    return images

"""Draws the latest tracks over the last image, for checking a run by eye."""

import colorsys
import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from livelineage.acquisition.updates import places
from livelineage.deskew import Deskew
from livelineage.store import FrameRecord, Run

PICTURE = "tracks.png"
TRAIL_FRAMES = 20
_LONG_SIDE = 1200
_CAPTION_HEIGHT = 36
# A palette of greys and then hues, which leaves a third as many bytes to compress.
_WHITE, _HUES = 194, 61
_PALETTE = [
    *[(grey / _WHITE,) * 3 for grey in range(_WHITE + 1)],
    *[colorsys.hsv_to_rgb(i * 0.618 % 1, 0.75, 1) for i in range(_HUES)],
]


def draw_tracks(run: Run, image: NDArray[np.generic], t: int, deskew: Deskew | None = None) -> Path:
    """Save, in the run's folder, frame `t` seen along z with each nucleus and its trail."""
    frames = list(run.frames(max(t + 1 - TRAIL_FRAMES, 0)))
    nuclei = np.concatenate([frame.nuclei for frame in frames])
    voxel_size, points = run.info.voxel_size, places(nuclei) - frames[-1].offset_um
    if deskew:
        voxel_size, image, points = deskew.voxel_size, deskew(image), deskew.upright(points)
    pixel = np.array(voxel_size[-2:] if voxel_size else (1.0, 1.0))
    file = run.folder / PICTURE
    file.write_bytes(draw_over(image, pixel, frames, points[:, 1:], bool(voxel_size)))
    return file


def draw_over(
    image: NDArray[np.generic],
    pixel: NDArray[np.float64],
    frames: Sequence[FrameRecord],
    points: NDArray[np.float64],
    calibrated: bool,
) -> bytes:
    """A PNG of the frames' nuclei, whose `points` are y and x from the image's first pixel."""
    nuclei, t = np.concatenate([frame.nuclei for frame in frames]), frames[-1].t
    extent = pixel * image.shape[-2:]
    zoom = _LONG_SIDE / extent.max()
    height, width = (max(round(side), 1) for side in zoom * extent)

    canvas = Image.new("L", (max(width, 720), height + _CAPTION_HEIGHT))
    canvas.paste(_project(image).resize((width, height), Image.Resampling.BILINEAR))
    draw = ImageDraw.Draw(canvas)
    _draw_nuclei(draw, frames, nuclei, (points + pixel / 2)[:, ::-1] * zoom, zoom)

    draw.rectangle((0, height, canvas.width, canvas.height), fill="black")
    middle, font = height + _CAPTION_HEIGHT // 2, ImageFont.load_default(15)
    caption = (
        f"Frame {t}: {len(frames[-1].nuclei)} nuclei. Trails cover {len(frames)} frames; "
        "white dots are divisions."
    )
    draw.text((10, middle), caption, _WHITE, font=font, anchor="lm")
    length = 10.0 ** math.floor(math.log10(extent.max() / 8))
    left = canvas.width - 10 - length * zoom
    draw.line((left, middle, canvas.width - 10, middle), _WHITE, width=4)
    label = f"{length:g} {'um' if calibrated else 'px'}"
    draw.text((left - 8, middle), label, _WHITE, font=font, anchor="rm")
    canvas.putpalette([round(255 * part) for colour in _PALETTE for part in colour])
    canvas.save(png := io.BytesIO(), "PNG", compress_level=1)
    return png.getvalue()


def _project(image: NDArray[np.generic]) -> Image.Image:
    plane = np.asarray(np.fmax.reduce(image) if image.ndim == 3 else image, np.float64)
    finite = plane[np.isfinite(plane)]
    low, high = np.percentile(finite, (1, 99.9)) if finite.size else (0, 1)
    grey = np.nan_to_num((plane - low) / ((high - low) or 1)).clip(0, 1)
    return Image.fromarray((0.86 * _WHITE * grey**0.8).astype(np.uint8))


def _draw_nuclei(
    draw: ImageDraw.ImageDraw,
    frames: Sequence[FrameRecord],
    nuclei: NDArray[np.void],
    points: NDArray[np.float64],
    zoom: float,
) -> None:
    if not len(nuclei):
        return
    order = np.argsort(nuclei["id"])
    slot = np.searchsorted(nuclei["id"], nuclei["parent_id"], sorter=order)
    parent = order[slot.clip(max=len(order) - 1)]
    linked = nuclei["id"][parent] == nuclei["parent_id"]
    parent = np.where(linked, parent, np.arange(len(nuclei)))

    trails = [np.flatnonzero(nuclei["t"] == frames[-1].t)]
    for _ in frames[1:]:
        trails.append(parent[trails[-1]])
    width = 2 if len(trails[0]) < 1000 else 1
    paths = points[np.column_stack(trails)].reshape(len(trails[0]), 2 * len(frames)).tolist()
    radii = np.nan_to_num(nuclei["radius"][trails[0]] * zoom).clip(2, _LONG_SIDE).tolist()
    # Sisters share the colour of their oldest ancestor in view.
    colours = (_WHITE + 1 + nuclei["track_id"][trails[-1]] % _HUES).tolist()
    for path, radius, colour in zip(paths, radii, colours, strict=True):
        draw.line(path, fill=colour, width=width)
        draw.circle(path[:2], radius, outline=colour, width=width)
    for mother in points[np.bincount(parent[linked], minlength=len(nuclei)) > 1].tolist():
        draw.circle(mother, 2 * width, fill=_WHITE, outline="black")

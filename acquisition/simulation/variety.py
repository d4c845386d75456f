"""Random specimens and microscopes, spanning the recordings that the models must handle."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from livelineage.acquisition.simulation.chromatin import Marker
from livelineage.acquisition.simulation.debris import Clutter
from livelineage.acquisition.simulation.habitat import Habitat
from livelineage.acquisition.simulation.movie import Mishaps, Movie
from livelineage.acquisition.simulation.optics import Optics
from livelineage.acquisition.simulation.reenactment import Reenactment
from livelineage.acquisition.simulation.specimen import Biology

# The nuclear radius is 1 µm and the interval 1 s, so every range below is free of scale.
_KINDS = ("dish", "solid", "sheet", "solid", "dish", "shell", "solid", "sheet")


class _Dice:
    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng([seed, 1])

    def even(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def wide(self, low: float, high: float) -> float:
        return float(np.exp(self.even(np.log(low), np.log(high))))

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)


def random_movie(seed: int, frames: int = 24) -> Movie:
    """Draw a movie; consecutive seeds go through cultures, solid embryos, sheets and shells."""
    dice = _Dice(seed)
    habitat, extent = _habitat(dice, _KINDS[seed % len(_KINDS)])
    biology = _biology(dice, habitat)
    return Movie(
        biology,
        _optics(dice, extent),
        frames,
        interval_s=1.0,
        marker=_marker(dice),
        clutter=_clutter(dice, biology),
        mishaps=_mishaps(dice, frames),
        seed=seed,
    )


def reenacted_movie(script: NDArray[np.void], seed: int) -> Movie:
    """Draw a microscope and a label for a lineage of `TRUTH` rows, in typical radii from 0.

    Some movies get more deaths and closer encounters than the lineage has, as later stages and
    mutants do.
    """
    dice = _Dice(seed)
    z, y, x = (float(np.ptp(script[axis]) and script[axis].max() + 2) for axis in "zyx")
    habitat = Habitat("solid" if z else "dish", (z / 2, y / 2, x / 2), (z / 2 or 1, y / 2, x / 2))
    biology = replace(_biology(dice, habitat), latecomers=0, leavers=0, giants=0, clumps=0)
    marker = _marker(dice)
    jostle, deaths = (
        dice.even(0.2, 0.8) * dice.chance(0.7),
        dice.wide(3e-4, 3e-3) * dice.chance(0.6),
    )
    return Movie(
        replace(
            biology,
            count=int((script["t"] == 0).sum()),
            shrink=1.0,
            newborn=0.88,
            prophase=dice.wide(1, 4),
            telophase=dice.wide(0.8, 3),
            elongation=dice.wide(1.05, 1.4),
            drift=(0, 0, 0),
        ),
        _optics(dice, (z, y, x)),
        int(script["t"][-1]) + 1,
        interval_s=1.0,
        marker=replace(marker, fade=min(marker.fade, 0.3)),
        clutter=Clutter(specks=int(dice.chance(0.3) * dice.wide(1, 10))),
        mishaps=Mishaps(flicker=dice.wide(0.005, 0.1), bleaching=dice.wide(0.001, 0.01)),
        seed=seed,
        cast=partial(Reenactment, script=script, jostle=jostle, deaths=deaths),
    )


def _habitat(dice: _Dice, kind: str) -> tuple[Habitat, tuple[float, float, float]]:
    """A habitat, and the size of the field of view."""
    if kind == "dish":
        width = dice.even(18, 44)
        reach = width * dice.even(0.3, 0.75)
        return Habitat("dish", (0, width / 2, width / 2), (1, reach, reach)), (0, width, width)
    if kind == "sheet" and dice.chance(0.15):  # a culture, in a stack hardly deeper than it is
        width, top = dice.even(18, 30), dice.wide(0.3, 2)
        semi_axes = (0.3, 0.6 * width, 0.6 * width)
        return Habitat("sheet", (top, width / 2, width / 2), semi_axes), (
            2 * top + 0.4,
            width,
            width,
        )
    if kind == "sheet":
        width, top = dice.even(20, 30), dice.even(1.5, 4)
        semi_axes = (dice.even(0.5, 6), 0.75 * width, 0.75 * width)
        extent = (top + dice.even(7, 11), width, width)
        return Habitat("sheet", (top, width / 2, width / 2), semi_axes), extent
    size = dice.even(3.5, 9.5) if kind == "solid" else dice.even(3, 9)
    semi_axes = (size * dice.even(0.6, 1), size, size * dice.even(1, 1.3))
    margin = dice.even(-1.5, 1) if size > 7 else dice.even(0.8, 3.5 if size > 5 else 7)
    z, y, x = (axis + margin for axis in semi_axes)
    habitat = Habitat("solid" if kind == "solid" else "shell", (z, y, x), semi_axes)
    return habitat, (2 * z, 2 * y, 2 * x)


def _biology(dice: _Dice, habitat: Habitat) -> Biology:
    flat, (c, b, a) = habitat.kind == "dish", habitat.semi_axes
    spacing = dice.wide(1.0, 1.6)
    columnar = habitat.kind in ("sheet", "shell") and dice.chance(0.5)
    tall = dice.even(1.3, 2.8) if dice.chance(0.7) else dice.even(0.5, 0.85)
    elongation = tall if columnar else dice.wide(1.05, 1.7)
    pitch = 2 * spacing * (elongation ** (-1 / 3) if columnar else 1)
    if habitat.kind == "solid":
        room = 4.2 * (a + 1) * (b + 1) * (c + 1) / pitch**3
    else:
        room = (
            12.6 * (a * b * c) ** (2 / 3) if habitat.kind == "shell" else 3.1 * a * b
        ) / pitch**2
    cleavage = dice.chance(0.35)
    cycle = dice.wide(16, 60) if cleavage else dice.wide(35, 300)
    shrink = dice.even(0.76, 0.88) if cleavage else 1.0
    fill = dice.even(0.6, 0.95) if dice.chance(0.6) else dice.wide(0.04, 0.6)
    fill /= (2 * shrink ** (3 if habitat.kind == "solid" else 2)) ** (24 / cycle)
    calm = dice.wide(0.15, 1) if dice.chance(0.85) else dice.even(1, 1.8)
    clumps = int(dice.wide(1, 6)) if fill < 0.45 and dice.chance(0.7 if flat else 0.3) else 0
    if clumps:
        spacing = dice.wide(0.95, 1.2)
    onset = dice.even(1, 18)
    telophase = dice.wide(0.8, min(6, cycle / 8))
    drift = dice.rng.normal(0, 0.1 * dice.chance(0.3), 3) * (0.3 * (not flat), 1, 1)
    return Biology(
        habitat,
        count=max(int(room * fill), 2),
        radius=1.0,
        size_spread=dice.wide(0.05, 0.22),
        giants=dice.wide(0.02, 0.3) * dice.chance(0.5),
        glow_spread=dice.wide(0.08, 0.9 if flat else 0.55),
        latecomers=dice.wide(0.02, 0.8) * dice.chance(0.45),
        onset=(onset, onset + 2) if dice.chance(0.25) else (0, 24),
        leavers=dice.wide(0.01, 0.15) * dice.chance(0.3),
        elongation=elongation,
        clumps=clumps,
        columnar=columnar,
        spacing=spacing,
        cycle=cycle,
        synchrony=dice.even(0.5, 0.85) if cleavage and dice.chance(0.4) else 0.0,
        prophase=dice.wide(1.0, min(9 if dice.chance(0.8) else 30, cycle / 4)),
        anaphase=dice.wide(0.1, 1.6),
        telophase=telophase,
        separation=dice.even(0.95, 2.2),
        shrink=shrink,
        newborn=dice.even(0.62, 0.82),
        regrowth=dice.wide(2 * telophase, cycle / 2),
        doomed=dice.even(0, 0.15) * dice.chance(0.5),
        flow=calm * dice.wide(0.1, 0.7),
        wavelength=dice.wide(20, 120),
        wander=calm * dice.wide(0.08, 0.55),
        wander_spread=dice.even(0, 0.5),
        hops=dice.wide(0.001, 0.02) * dice.chance(0.4),
        persistence=dice.wide(0.4, 4),
        restlessness=dice.wide(5, 100),
        drift=(drift[0], drift[1], drift[2]),
    )


def _marker(dice: _Dice) -> Marker:
    nucleoli = dice.even(-0.9, -0.3) if dice.chance(0.7) else dice.even(0.4, 2)
    return Marker(
        texture=dice.wide(0.06, 0.5),
        grain=dice.wide(0.2, 0.9),
        lumpiness=dice.wide(0.015, 0.13),
        nucleoli=nucleoli * dice.chance(0.45),
        nucleolus_size=dice.even(0.15, 0.4),
        dome=dice.even(-0.5, 0.9),
        plate=dice.even(0.35, 0.7) if dice.chance(0.85) else dice.even(0.05, 0.3),
        plate_width=dice.even(0.65, 1.1) if dice.chance(0.7) else dice.even(1.1, 1.4),
        chromosome=dice.wide(0.2, 0.55),
        fade=dice.even(0, 0.3) if dice.chance(0.75) else min(dice.even(0.5, 1.2), 1),
        packing=dice.even(0.5, 1.15),
        density=dice.even(0, 1.5),
        ragged=min(dice.even(0, 1.2), 1) * dice.chance(0.75),
    )


def _clutter(dice: _Dice, biology: Biology) -> Clutter:
    layered = biology.habitat.kind == "sheet"
    grainy = dice.chance(0.75 if layered else 0.3) and biology.habitat.kind != "solid"
    # Debris that is steady, as large and as bright as a nucleus could not be told from one.
    restless = dice.chance(0.75)
    return Clutter(
        granules=int(grainy * biology.count * dice.even(0.1, 0.7)),
        size=dice.even(0.6, 1.15) if restless else dice.even(0.3, 0.55),
        brightness=dice.even(0.2, 0.85),
        depth=dice.even(3, 5.5),
        jitter=dice.even(0.15, 0.8) if restless else dice.even(0.05, 0.4),
        flicker=dice.even(0.15, 0.5) if restless else dice.even(0.05, 0.3),
        memory=dice.even(0, 0.5) if restless else dice.even(0.6, 0.95),
        turnover=dice.wide(0.01, 0.4),
        texture=dice.wide(0.08, 0.5),
        smears=int(dice.chance(0.45) * dice.wide(1, 12)),
        smear_brightness=dice.wide(0.02, 0.25),
        specks=int(dice.chance(0.4) * dice.wide(1, 20)),
        yolk=dice.chance(0.5 if layered else 0.25) * dice.wide(0.08, 0.7 if layered else 0.35),
        mottle=dice.wide(0.04, 0.2),
    )


def _optics(dice: _Dice, extent: tuple[float, float, float]) -> Optics:
    flat = extent[0] == 0
    pixel = 1 / (dice.wide(2.5, 14) if flat else dice.wide(2.2, 7 if extent[1] < 20 else 5))
    step = min(max(dice.wide(0.2, 0.85), pixel), extent[0] / 3 or 1)
    lateral = max(dice.wide(0.05, 0.25), 0.5 * pixel)
    axial = max(lateral, dice.wide(0.2, 0.65) if dice.chance(0.8) else dice.even(0.6, 1.1))
    shape = (max(round(extent[0] / step), 1), round(extent[1] / pixel), round(extent[2] / pixel))
    # What counts is the light of a whole nucleus, however many voxels it is spread over.
    voxels = 3.1 / pixel**2 * (1 if flat else 1.3 / step)
    photons = dice.wide(3e3, 4e5) / voxels * (0.7 if flat else 1)
    stray = photons * dice.wide(0.01, 1.5 if flat else 0.3)
    gain = dice.wide(60, 4000) / (photons + stray)
    denoised = dice.chance(0.2)
    clipped = denoised and dice.chance(0.5)
    offset = -gain * (stray + 0.03 * photons) if clipped else 100 + 3 * gain * photons**0.5
    return Optics(
        shape,
        (step, pixel, pixel),
        blur=(0 if flat else axial, lateral, lateral),
        scatter=0 if flat else dice.even(0, 0.8) * dice.chance(0.4),
        haze=dice.wide(0.03, 0.7),
        haze_width=dice.even(1.5, 4),
        attenuation=(dice.even(0, 1.8) * (not flat), dice.even(-0.4, 0.4), dice.wide(0.02, 1)),
        photons=photons,
        stray=stray,
        read_noise=dice.wide(0.02, 0.6) * photons**0.5,
        smoothing=dice.even(0.6, 1.5) * denoised,
        gain=gain,
        offset=offset,
        saturation=int(offset + gain * (stray + photons * 1.8)) if dice.chance(0.1) else 65535,
    )


def _mishaps(dice: _Dice, frames: int) -> Mishaps:
    jump, blank = dice.rng.integers(1, max(frames - 1, 2), 2).tolist()
    return Mishaps(
        jumps=(jump,) * dice.chance(0.2),
        jump_um=dice.even(1, 6),
        bend_um=dice.even(0, 1.2),
        blanks=tuple(range(blank, blank + int(dice.wide(1, 6)))) * dice.chance(0.1),
        shake_um=dice.wide(0.03, 0.4) * dice.chance(0.3),
        flicker=dice.wide(0.005, 0.1),
        bleaching=dice.wide(0.001, 0.02),
    )

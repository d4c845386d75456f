"""Carries the parameters of a TGMM configuration file over to the tracker's settings."""

import math
from pathlib import Path

from livelineage.acquisition.readers.tgmm import ANISOTROPY, PATTERN, TgmmConfig
from livelineage.acquisition.stream import explain
from livelineage.errors import ConfigError
from livelineage.tracker.settings import Settings

_ECCENTRICITY = "regularizePrecisionMatrixConstants_maxExcentricity"
_HIGH, _LOW = "thrBackgroundDetectorHigh", "thrBackgroundDetectorLow"
_DEATHS = "deathThrOpticalFlow"
EQUIVALENTS = {
    "alphaPercentage": "mixture.alpha",
    "betaPercentageOfN_k": "mixture.beta",
    "nuPercentageOfN_k": "mixture.nu",
    "maxIterEM": "mixture.max_iterations",
    _ECCENTRICITY: "mixture.max_eccentricity",
    "temporalWindowForLogicalRules": "window.lag",
    _HIGH: "debris.high",
    _LOW: "debris.low",
    _DEATHS: "flow.deaths",
}


def read_tgmm_settings(path: Path) -> tuple[Settings, list[str]]:
    """The settings, and notes that name the keys that have no effect."""
    config = TgmmConfig(path)
    stated = {key: value for key in EQUIVALENTS if (value := config.number(key)) is not None}
    tables: dict[str, dict[str, float]] = {}
    if stated.get(_DEATHS, 0) < 0:  # TGMM's "never"; here a poor fit always brings the flow in
        del stated[_DEATHS]
    if stated.get(_HIGH, 0) >= 1:  # TGMM's way to switch the classifier off
        tables["debris"], stated[_HIGH] = {"enabled": False}, 1
    for key, value in stated.items():
        table, name = EQUIVALENTS[key].split(".")
        # TGMM bounds the ratio of two variances.
        tables.setdefault(table, {})[name] = (
            math.sqrt(max(value, 0)) if key == _ECCENTRICITY else value
        )
    try:
        settings = Settings.model_validate(tables)
    except ValueError as error:
        reason = explain(error)
        for key, name in EQUIVALENTS.items():
            reason = reason.replace(f"{name}:", f"{key}:")
        raise ConfigError(f"{path}: {reason}") from None
    used = {key.lower() for key in (*stated, PATTERN, ANISOTROPY)}
    idle = ", ".join(name for key, name in config.names.items() if key not in used)
    return settings, [f"These settings of {path.name} have no effect here: {idle}."] * bool(idle)

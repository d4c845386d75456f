"""The part of a preset that the tracker uses."""

from dataclasses import dataclass

from livelineage.classifiers.arrays import from_arrays, to_arrays
from livelineage.classifiers.network import Network
from livelineage.classifiers.preset import Preset, PresetError
from livelineage.classifiers.priors import Priors
from livelineage.classifiers.store import Models

_PART = "organism"


@dataclass(frozen=True)
class Organism:
    """Priors, and the weight that they and the bottom-up evidence have in the window's score."""

    priors: Priors
    weighers: tuple[Network, ...]
    """What to add to each term of the score; none until they have been trained."""
    models: Models | None = None
    """Classifiers tuned to the organism's own images."""

    @classmethod
    def of(cls, preset: Preset) -> "Organism | None":
        """What a preset holds, if it has this part."""
        arrays = preset.part(_PART)
        try:
            return from_arrays(cls, arrays) if arrays else None
        except KeyError as error:
            raise PresetError(f"the preset {preset.name} is damaged: it lacks {error}") from None

    def added_to(self, preset: Preset) -> Preset:
        """A copy of a preset, with this in it."""
        return preset.with_part(_PART, to_arrays(self))

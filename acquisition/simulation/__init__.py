"""A simulated specimen with a known lineage, and a microscope to image it."""

from livelineage.acquisition.simulation.chromatin import Marker
from livelineage.acquisition.simulation.debris import Clutter
from livelineage.acquisition.simulation.habitat import Habitat
from livelineage.acquisition.simulation.movie import TRUTH, Mishaps, Movie, demo_movie
from livelineage.acquisition.simulation.optics import Optics
from livelineage.acquisition.simulation.specimen import Biology, Specimen
from livelineage.acquisition.simulation.variety import random_movie

__all__ = [
    "TRUTH",
    "Biology",
    "Clutter",
    "Habitat",
    "Marker",
    "Mishaps",
    "Movie",
    "Optics",
    "Specimen",
    "demo_movie",
    "random_movie",
]

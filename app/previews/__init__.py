"""Small pictures that a run keeps of itself, so that it can be checked without its images."""

from livelineage.previews.album import PREVIEWS, Album
from livelineage.previews.previewer import Previewer
from livelineage.previews.volume import Volume

__all__ = ["PREVIEWS", "Album", "Previewer", "Volume"]

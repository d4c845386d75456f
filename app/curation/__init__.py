"""Checking and correcting a run. Edits are stored beside the tracker's result."""

from livelineage.curation.editor import Editor
from livelineage.curation.index import Index
from livelineage.curation.sample import Sample, marked_sample

__all__ = ["Editor", "Index", "Sample", "marked_sample"]

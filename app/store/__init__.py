"""A run on disk: a folder with one SQLite database that can be read while it grows."""

from livelineage.store.reader import FrameRecord, Run, Summary
from livelineage.store.schema import RunInfo, State
from livelineage.store.writer import RunWriter

__all__ = ["FrameRecord", "Run", "RunInfo", "RunWriter", "State", "Summary"]

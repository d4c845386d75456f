"""Decides when the files of a time point in a growing folder are whole."""

from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from livelineage.acquisition.readers.errors import InputError, NotYetError, reading
from livelineage.acquisition.readers.naming import Naming, Stacks, arrange
from livelineage.acquisition.readers.series import Series, folder_of
from livelineage.acquisition.readers.source import Choices, GrowingSource
from livelineage.acquisition.readers.watch import Watch
from livelineage.acquisition.stream import Frame

_Signature = tuple[tuple[int, int], ...]


class Folder:
    """Lists the files, and remembers for how long each has been unchanged."""

    def __init__(self, find: Callable[[], list[Path]], choices: Choices, watch: Watch) -> None:
        self.watch, self._find, self._choices = watch, find, choices
        self.changes = 0
        """Counts the new and changed files that were seen."""
        self._files: set[Path] = set()
        self._noted: list[str] = []
        self._naming: Naming | None = None
        self._seen: dict[Path, tuple[_Signature, float]] = {}

    def naming(self) -> Naming:
        """The files as they are now."""
        files = set(self._find())
        if self._naming is None or files != self._files:
            self.changes += files != self._files
            self._files, self._naming, notes = files, None, self._choices.notes
            fresh: list[str] = []
            self._naming = arrange(list(files), self._choices.axes, fresh)
            notes += (note for note in fresh if note not in self._noted)
            self._noted = fresh
        return self._naming

    def quiet_s(self, files: list[Path]) -> float:
        """By this computer's clock, since a file server's may differ."""
        now, signature = self.watch.clock(), _signature(files)
        if files[0] not in self._seen or self._seen[files[0]][0] != signature:
            self._seen[files[0]] = signature, now
            self.changes += 1
        return now - self._seen[files[0]][1]

    def open(self, ended: bool) -> "GrowingSeries":
        """Only a second time point shows that the first has all its planes."""
        try:
            naming = self.naming()
        except InputError as error:
            if len(self._files) > 1 and (ended or not self._choices.axes):
                raise
            raise NotYetError(str(error), self.changes) from None
        quiet_s = [self.quiet_s(_files(point)) for point in naming.points.values()]
        if not ended and (len(quiet_s) < 2 or quiet_s[0] < self.watch.settle_s):
            raise NotYetError("its first time point is not whole", self.changes)
        try:
            series = GrowingSeries(self, naming, self._choices)
        except InputError as error:
            if ended or quiet_s[0] >= self.watch.doubt_s:
                raise
            raise NotYetError(str(error), self.changes) from None
        series.grow(ended=ended)
        if not series.count:
            raise NotYetError("its first time point is not whole", self.changes)
        self._choices.notes.extend(series.notes)
        return series


class GrowingSeries(Series, GrowingSource):
    """Takes in one time point at a time, when it has been read whole and has not changed."""

    def __init__(self, folder: Folder, naming: Naming, choices: Choices) -> None:
        self.notes: list[str] = []
        first = dict([next(iter(naming.points.items()))])
        begun = Naming(first, naming.roles, {}, naming.uses_axes)
        within = Choices(choices.axes, choices.channel, choices.position, notes=self.notes)
        super().__init__(begun, within)
        self._folder, self._user_notes = folder, choices.notes
        self.path = folder_of(naming)
        self._points, self.count = [], 0
        self._newest: Frame | None = None
        self._waiting: deque[tuple[Stacks, bool]] = deque()  # each with whether a gap precedes it
        self._taken: set[Path] = set()
        self._doubted: _Signature | None = None

    def read(self, t: int) -> Frame:
        """The newest time point is given as it was when it was found whole."""
        if t == self.count - 1 and self._newest is not None:
            return self._newest
        return super().read(t)

    def grow(self, *, ended: bool = False) -> bool:
        """Take in the next time point if it is whole, and say if any file has changed."""
        changes, count = self._folder.changes, self.count
        # A backlog is worked off without listing the folder for each time point.
        if ended or len(self._waiting) < 2 or self._lacking(self._waiting[0][0]) or not self._try():
            self._list()
            if ended:
                self._take_rest()
            elif self._waiting:
                self._try()
        return self._folder.changes != changes or self.count > count

    def _list(self) -> None:
        naming = self._folder.naming()
        if naming.roles != self._roles:
            raise InputError("new files are numbered in another way than the first ones")
        gaps, self._waiting = naming.gap_before(), deque()
        for key, point in naming.points.items():
            if not self._taken.isdisjoint(files := self._files(point)):
                while self._waiting:
                    self._taken.update(late := self._files(self._waiting.popleft()[0]))
                    self._user_notes.append(f"Left out {late[0].name}: it came after later files.")
            elif files:
                self._folder.quiet_s(_files(point))
                self._waiting.append((point, key in gaps))

    def _try(self) -> bool:
        point, skips = self._waiting[0]
        quiet_s, followed = self._folder.quiet_s(_files(point)), len(self._waiting) > 1
        if frame := self._whole(point, quiet_s, followed=followed, skips=skips):
            self._take(frame)
        return frame is not None

    def _take_rest(self) -> None:
        if self._waiting and (fault := self._unfinished(self._waiting[-1][0])):
            self._user_notes.append(f"Left out the last time point: {fault}.")
            self._waiting.pop()
        while self._waiting:
            self._take(None)

    def _unfinished(self, point: Stacks) -> str | None:
        """What shows that the writer stopped within a time point."""
        if lack := self._lack(point):
            return lack
        with suppress(InputError), reading("", self.kind):  # a damaged file is named when read
            if self._newest and _written(self._newest) and not _written(self._read(point)):
                return "it ends in zeros, unlike the one before"
        return None

    def _lacking(self, point: Stacks) -> bool:
        return any(self._lack(point, channel) for channel in range(len(self._channels)))

    def _whole(self, point: Stacks, quiet_s: float, *, followed: bool, skips: bool) -> Frame | None:
        watch, files = self._folder.watch, _files(point)
        patient = quiet_s >= watch.doubt_s
        settled = followed and patient  # the writer has moved on, and left it as it is
        lacking = self._lacking(point)
        if quiet_s < watch.settle_s or (skips and not patient) or (lacking and not settled):
            return None
        before = _signature(files)
        if before == self._doubted and not settled:
            return None
        self._doubted = before
        try:
            with reading(f"frame {self.count} ({files[0]})", self.kind):
                frame = self._read(point)
        except InputError:
            if settled:
                raise
            return None
        return frame if (_written(frame) or settled) and _signature(files) == before else None

    def _take(self, frame: Frame | None) -> None:
        point, skips = self._waiting.popleft()
        if skips:
            self._user_notes.append(f"The numbering has a gap before {self._files(point)[0].name}.")
        self._points.append(point)
        self._taken.update(self._files(point))
        self._newest, self._doubted, self.count = frame, None, self.count + 1


def _written(frame: Frame) -> bool:
    """A file that was given its full size in advance is 0 where it is not yet written."""
    images = frame.image, *frame.channels.values()
    return all(image[..., -1, :].any(axis=-1).all() for image in images)


def _files(point: Stacks) -> list[Path]:
    stacks = (planes for channels in point.values() for planes in channels.values())
    return [file for planes in stacks for file in planes.values()]


def _signature(files: Iterable[Path]) -> _Signature:
    return tuple((stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files))

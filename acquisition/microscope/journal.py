"""What an acquisition must remember if it is killed."""

import json
import logging
import os
import secrets
import shutil
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from livelineage.acquisition.lock import Lock
from livelineage.acquisition.microscope.errors import MicroscopeError

_log = logging.getLogger(__name__)


class Journal:
    """Pages, which are replaced whole, and lists, which grow. This one remembers nothing."""

    key: str | None = None
    """Lets the server know a restarted acquisition."""
    resumed = False

    def read(self, page: str) -> Any:
        """What was last written; None if nothing."""
        return None

    def write(self, page: str, value: object, *, durably: bool = False) -> bool:
        """Replace a page, `durably` against a power cut. Returns whether that worked."""
        return True

    def items(self, name: str) -> list[Any]:
        """What was appended."""
        return []

    def append(self, name: str, value: object) -> None:
        """Add to a list."""


class FolderJournal(Journal):
    """JSON files in a folder. It never raises once it is open: the recording matters more.

    `plan` is what must be the same for an earlier acquisition to be carried on.
    """

    def __init__(self, folder: Path, plan: Mapping[str, object]) -> None:
        self.folder, self._complained = folder, False
        self._copier = ThreadPoolExecutor(1, "livelineage-journal")
        self._copying: dict[str, Future[bool]] = {}
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock = Lock(folder / "lock")
        except BlockingIOError:
            raise MicroscopeError(f"this plan is running already, with {folder}") from None
        try:
            earlier = self.read("plan")
            self.resumed = earlier is not None
            if earlier and (changed := [key for key in plan if earlier.get(key) != plan[key]]):
                raise MicroscopeError(
                    f"an unfinished acquisition of this name exists, with another "
                    f"{' and '.join(changed)}; choose another name, or remove {folder}"
                )
            self.key = earlier["key"] if earlier else secrets.token_hex(16)
            if not earlier and not self.write("plan", {**plan, "key": self.key}, durably=True):
                raise MicroscopeError(f"cannot write to {folder}")
        except BaseException:
            self._lock.release()
            raise

    def read(self, page: str) -> Any:
        """What was last written; None if nothing."""
        file = self.folder / f"{page}.json"
        try:
            return json.loads(file.read_bytes())
        except FileNotFoundError:
            return None
        except ValueError:
            with suppress(OSError, ValueError):
                return json.loads(file.with_suffix(".spare").read_bytes())
            raise MicroscopeError(
                f"{file} is damaged, so the acquisition cannot be resumed; choose another name"
            ) from None

    def write(self, page: str, value: object, *, durably: bool = False) -> bool:
        """Replace a page, `durably` against a power cut. Returns whether that worked."""
        text = json.dumps(value)
        # A busy disk may take seconds to sync, so every page has a copy that nobody waits for.
        if earlier := self._copying.get(page):
            earlier.cancel()
        with suppress(RuntimeError):  # closed, or the interpreter is ending
            self._copying[page] = self._copier.submit(self._put, f"{page}.spare", text, True)
        return self._put(f"{page}.json", text, durably)

    def _put(self, name: str, text: str, durably: bool) -> bool:
        partial = self.folder / f"{name}.partial"
        try:
            with partial.open("w", encoding="ascii") as file:
                file.write(text)
                if durably:
                    file.flush()
                    os.fsync(file.fileno())
            partial.replace(self.folder / name)
        except OSError as error:
            self._complain(error)
            return False
        return True

    def items(self, name: str) -> list[Any]:
        """What was appended, but for a line that was cut short."""
        found = []
        with suppress(FileNotFoundError), (self.folder / f"{name}.jsonl").open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    found.append(json.loads(line))
        return found

    def append(self, name: str, value: object) -> None:
        """Add to a list."""
        try:
            with (self.folder / f"{name}.jsonl").open("a", encoding="ascii") as file:
                file.write(f"\n{json.dumps(value)}")
        except OSError as error:
            self._complain(error)

    def close(self, *, keep: bool) -> None:
        """Leave it for a restart, or else remove it."""
        self._copier.shutdown()
        self._lock.release()
        if not keep:
            ended = self.folder.with_name(f".{self.folder.name}.{self.key}")
            with suppress(OSError):  # in one step, since half a journal would be believed
                shutil.rmtree(self.folder.rename(ended))

    def _complain(self, error: OSError) -> None:
        if not self._complained:
            self._complained = True
            _log.error("Cannot write to %s: %s", self.folder, error.strerror)

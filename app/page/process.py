"""Runs the page in a process of its own, at low priority, so that it cannot hold up a tracker."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from livelineage.errors import RunError

_REPORT_S = 0.5


@contextmanager
def live_page(
    folder: Path, address: str | None, backlogs: Callable[[], Mapping[str, int]]
) -> Iterator[str]:
    """Serve the runs in a folder, and yield the page's URL."""
    command = [sys.executable, "-P", "-m", __name__, str(folder.absolute()), address or ""]
    child = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # Ctrl-C is for the parent
        creationflags=getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0)
        | getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    done = threading.Event()

    def report() -> None:
        with suppress(OSError, ValueError):  # the tracker outlives its page
            while child.stdin and not done.wait(_REPORT_S):
                child.stdin.write(f"{json.dumps(backlogs())}\n".encode())

    with child:
        try:
            news = json.loads((child.stdout and child.stdout.readline()) or "{}")
            if "url" not in news:
                raise RunError(news.get("error", "the page did not start"))
            threading.Thread(target=report, name="livelineage-backlog", daemon=True).start()
            yield news["url"]
        finally:
            done.set()
            child.terminate()


def _serve(folder: str, address: str) -> None:
    from livelineage.page.api import Api
    from livelineage.page.server import PageServer

    api = Api(Path(folder))
    try:
        server = PageServer(api, address or None)
    except RunError as error:
        print(json.dumps({"error": str(error)}), flush=True)
        return
    if sys.platform != "win32":
        os.nice(10)
    with server:
        print(json.dumps({"url": server.url}), flush=True)
        for line in sys.stdin:  # which ends with the parent, even if that is killed
            api.backlogs = json.loads(line)


if __name__ == "__main__":
    _serve(*sys.argv[1:])

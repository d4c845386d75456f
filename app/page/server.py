"""Serves the page's files, and passes its requests for data on."""

import logging
import secrets
import socket
import threading
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from pathlib import PurePath
from socketserver import ThreadingTCPServer
from types import TracebackType
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

from livelineage.acquisition.addresses import is_loopback
from livelineage.acquisition.stream import explain
from livelineage.errors import RunError
from livelineage.page import guard
from livelineage.page.address import listen
from livelineage.page.api import Api
from livelineage.page.wire import Answer, as_json

MAX_BODY_BYTES = 4096
MAX_CONNECTIONS = 64
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_log = logging.getLogger(__name__)


class PageServer(ThreadingTCPServer):
    """Listens from construction, and serves on threads of its own within a `with` block."""

    daemon_threads = True

    def __init__(self, api: Api, address: str | None = None) -> None:
        listener = listen(address)
        host, port = listener.getsockname()[:2]
        super().__init__((host, port), _Handler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.api = listener, api
        self.token = None if is_loopback(host) else secrets.token_urlsafe(24)
        host = socket.gethostname() if host in ("0.0.0.0", "::") else host
        # A fragment is never sent, so the token stays out of logs and Referer headers.
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
        self.url += f"#token={self.token}" if self.token else ""
        self.files = {
            f"/{file.name}": Answer(f"{_TYPES[suffix]}; charset=utf-8", file.read_bytes())
            for file in (files("livelineage.dashboards") / "page").iterdir()
            if (suffix := PurePath(file.name).suffix) in _TYPES
        }
        self.files["/"] = self.files["/index.html"]
        self._open: set[Any] = set()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.1], name="livelineage-page").start()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """Turn connections away past the limit."""
        self._open.add(request)
        return len(self._open) <= MAX_CONNECTIONS

    def close_request(self, request: Any) -> None:
        """Free the connection's place."""
        self._open.discard(request)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A browser that hangs up is no fault."""
        _log.debug("A connection of the page failed.", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 20

    def do_GET(self) -> None:
        try:
            status, answer = self._answer()
        except (RunError, ValueError) as error:
            status, answer = 400, as_json({"error": explain(error)})
        except Exception as error:
            _log.exception("The page could not answer a request.")
            status, answer = 500, as_json({"error": explain(error)})
        self.send_response(status)
        headers = {"Content-Type": answer.kind, "Content-Length": str(len(answer.body))}
        if status != 200 or "Content-Length" in self.headers:  # so no unread body is a request
            headers["Connection"] = "close"
        for name, value in (guard.HEADERS | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self) -> tuple[int, Answer]:
        url, server = urlsplit(self.path), self.server
        if self.command == "GET" and url.path in server.files:
            return 200, server.files[url.path]
        if not 0 <= (size := int(self.headers.get("Content-Length", 0))) <= MAX_BODY_BYTES:
            return 413, as_json({"error": f"A request holds at most {MAX_BODY_BYTES} bytes."})
        body = self.rfile.read(size)
        if refused := guard.refusal(self.headers, server.token):
            return refused[0], as_json({"error": refused[1]})
        query = dict(parse_qsl(url.query, max_num_fields=20))
        if self.command == "GET":
            answer = server.api.get(url.path, query)
        elif self.headers.get_content_type() != "application/json":  # no form can send that
            return 415, as_json({"error": "An edit is sent as application/json."})
        else:
            answer = server.api.post(url.path, query, body)
        return (200, answer) if answer else (404, as_json({"error": "There is no such page."}))

"""Where the page listens."""

import socket
from urllib.parse import urlsplit

from livelineage.errors import RunError

DEFAULT_ADDRESS = "127.0.0.1:5873"


def listen(address: str | None) -> socket.socket:
    """A listening socket at HOST:PORT. Port * is a free one, as is the default's if it is taken."""
    if address is None:
        try:
            return listen(DEFAULT_ADDRESS)
        except RunError:
            return listen("127.0.0.1:*")
    try:
        parts = urlsplit(f"//{address.removeprefix('http://').replace(':*', ':0')}")
        if not parts.hostname or parts.port is None:
            raise ValueError("it lacks the host or the port")
        family = socket.AF_INET6 if ":" in parts.hostname else socket.AF_INET
        return socket.create_server((parts.hostname, parts.port), family=family)
    except (OSError, ValueError, TypeError) as error:
        raise RunError(
            f"cannot serve the page at {address!r}: {error}; "
            f"pass another --page, in the form {DEFAULT_ADDRESS}"
        ) from None

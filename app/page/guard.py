"""Decides which requests may read and edit runs."""

import hmac
from email.message import Message
from urllib.parse import urlsplit

from livelineage.acquisition.addresses import is_loopback

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
"""Sent with every answer."""


def refusal(headers: Message, token: str | None) -> tuple[int, str] | None:
    """The status and reason with which a request for data is refused, if it is."""
    host, origin = headers.get("Host", ""), headers.get("Origin")
    if token is not None:
        given = headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, f"Bearer {token}".encode()):
            return 401, "This page needs its token: open the whole address that was printed."
    # Another site can point its own name at this computer, but its requests still bear that name.
    elif not is_loopback(urlsplit(f"//{host}").hostname or ""):
        return 403, "Open this page as 127.0.0.1 or localhost."
    foreign = origin is not None and origin not in (f"http://{host}", f"https://{host}")
    if foreign or headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
        return 403, "Other sites may not use this page."
    return None

"""Receives movies over ZeroMQ and tracks each into a run."""

from livelineage.server.server import Server
from livelineage.server.sessions import RunStatus

__all__ = ["RunStatus", "Server"]

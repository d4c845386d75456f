"""Receives movies over ZeroMQ and tracks each into a run."""

from livelineage.server.server import Server

__all__ = ["Server"]

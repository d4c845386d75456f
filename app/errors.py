"""Errors that a user can act on, which the command line shows without a traceback."""


class ConfigError(ValueError):
    """A settings file that cannot be used."""


class RunError(RuntimeError):
    """A run that cannot be created, tracked, stored, read or exported."""


class PausedError(RunError):
    """A run that can go on from its checkpoint once the cause is gone, such as a full disk."""


class FinishedError(RunError):
    """A run that was to be resumed, and has ended already."""

    def __init__(self, message: str, frames: int) -> None:
        super().__init__(message)
        self.frames = frames

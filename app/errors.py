"""Errors that a user can act on, which the command line shows without a traceback."""


class ConfigError(ValueError):
    """A settings file that cannot be used."""


class RunError(RuntimeError):
    """A run that cannot be created, tracked, stored, read or exported."""

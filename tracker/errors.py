"""Errors that the tracker raises."""


class FrameError(ValueError):
    """A frame cannot be tracked. The tracker is unchanged and takes the next one."""


class DeviceError(RuntimeError):
    """The device that was asked for cannot be used."""

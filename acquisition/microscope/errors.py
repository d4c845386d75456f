"""The error that the microscope's side raises."""


class MicroscopeError(RuntimeError):
    """An acquisition cannot be set up or carried on as asked."""

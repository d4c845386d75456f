"""What the tracker needs of a device."""

from typing import Any, Protocol

from numpy.typing import NDArray

from livelineage.tracker.device.kernel import Array, Kernel


class Device(Protocol):
    """Holds arrays and runs kernels on them."""

    name: str
    """`cpu` or `cuda`."""
    description: str
    """One line that tells the user what runs, and why."""
    xp: Any
    """The array library: NumPy or CuPy."""

    def run(self, kernel: Kernel, count: int, *arguments: object) -> None:
        """Run a kernel over `count` items. Array arguments must be on this device."""

    def aside(self) -> "Device":
        """The same device, for work that runs beside the caller's and leaves it a core."""

    def upload(self, array: NDArray[Any]) -> Array:
        """Return a host array as a contiguous array on this device."""

    def download(self, array: Array) -> NDArray[Any]:
        """Return an array of this device as a host array."""

"""What the tracker needs of a device."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from numpy.typing import NDArray

from livelineage.tracker.device.kernel import Array, Kernel

Result = TypeVar("Result")


class Device(Protocol):
    """Holds arrays and runs kernels on them."""

    name: str
    """`cpu` or `cuda`."""
    description: str
    """One line that tells the user what runs, and why."""
    xp: Any
    """The array library: NumPy or CuPy."""
    tile: int
    """Voxels that are best filtered at a time."""

    @property
    def held_bytes(self) -> int:
        """GPU memory that is in use or kept for reuse."""

    def twins(self) -> "list[Callable[[], Device]]":
        """How to open each of the machine's other cards of the same model."""

    def bind(self) -> None:
        """Make this the device on which the calling thread's arrays are made."""

    def holder(self, voxels: int) -> "Device":
        """Where working volumes of this size are kept and read: here, or else on the CPU."""

    def run(self, kernel: Kernel, count: int, *arguments: object) -> None:
        """Run a kernel over `count` items. Array arguments must be on this device."""

    def group(self, values: Array, keys: Array, count: int) -> tuple[Array, Array]:
        """Values sorted stably by their keys, and where those of keys 0 to `count` begin."""

    def peek(self, scalar: Array, otherwise: Any) -> Any:
        """A scalar of this device, unless the host would have to wait for it."""

    def beside(self, work: Callable[[], Result]) -> Callable[[], Result]:
        """Begin work beside the caller's, and return a function that waits for its result."""

    def upload(self, array: NDArray[Any]) -> Array:
        """Return a host array as a contiguous array on this device."""

    def download(self, array: Array) -> NDArray[Any]:
        """Return an array of this device as a host array."""

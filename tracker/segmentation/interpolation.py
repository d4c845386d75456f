"""Reading a volume between its voxels, inside kernels."""

from numpy import float32, uint64

from livelineage.tracker.device.kernel import Array, inlined


@inlined
def interpolate(
    volume: Array, nz: int, ny: int, nx: int, z: float32, y: float32, x: float32
) -> float32:
    """The value in a flattened volume; beyond the volume, that of its edge."""
    z, y, x = _within(z, nz), _within(y, ny), _within(x, nx)
    corner = (int(z) * ny + int(y)) * nx + int(x)
    up, down, across = z - float32(int(z)), y - float32(int(y)), x - float32(int(x))
    below = _in_plane(volume, corner, nx, down, across)
    above = _in_plane(volume, corner + (ny * nx if nz > 1 else 0), nx, down, across)
    return float32(below + up * (above - below))


@inlined
def _within(place: float32, length: int) -> float32:
    """Just short of the last voxel, so that there always is a next one."""
    last = float32((length - 1) * (1 - 2e-7))
    place = place if place > float32(0) else float32(0)
    return place if place < last else last


@inlined
def _in_plane(volume: Array, corner: int, nx: int, down: float32, across: float32) -> float32:
    first, second = volume[uint64(corner)], volume[uint64(corner + nx)]
    first += across * (volume[uint64(corner + 1)] - first)
    second += across * (volume[uint64(corner + nx + 1)] - second)
    return float32(first + down * (second - first))

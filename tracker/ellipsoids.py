"""Principal axes of 3 by 3 covariance matrices, for use inside kernels."""

from math import sqrt

from livelineage.tracker.device.kernel import Array, compiled


@compiled
def diagonalise(matrix: Array, axes: Array) -> None:
    """Jacobi's method in place: leaves eigenvalues on the diagonal, eigenvectors in rows."""
    for i in range(3):
        for j in range(3):
            axes[i, j] = 1.0 if i == j else 0.0
    for step in range(15):
        p = step % 3
        q = (p + 1) % 3
        r = (p + 2) % 3
        off = matrix[p, q]
        if abs(off) > 1e-9 * (matrix[p, p] + matrix[q, q]):
            theta = (matrix[q, q] - matrix[p, p]) / (2 * off)
            tangent = (1.0 if theta >= 0 else -1.0) / (abs(theta) + sqrt(theta * theta + 1))
            cosine = 1 / sqrt(tangent * tangent + 1)
            sine = tangent * cosine
            matrix[p, p] -= tangent * off
            matrix[q, q] += tangent * off
            matrix[p, q] = 0.0
            matrix[q, p] = 0.0
            first = matrix[r, p]
            second = matrix[r, q]
            matrix[r, p] = cosine * first - sine * second
            matrix[r, q] = sine * first + cosine * second
            matrix[p, r] = matrix[r, p]
            matrix[q, r] = matrix[r, q]
            for j in range(3):
                first = axes[p, j]
                second = axes[q, j]
                axes[p, j] = cosine * first - sine * second
                axes[q, j] = sine * first + cosine * second


@compiled
def ranked_axis(diagonal: Array, rank: int, flat: bool) -> int:
    """Index of the longest (rank 0) to shortest (rank 2) axis. In 2D, z always comes last."""
    found = 0
    for i in range(int(flat), 3):
        longer = 0
        for j in range(int(flat), 3):
            if diagonal[j, j] > diagonal[i, i] or (diagonal[j, j] == diagonal[i, i] and j < i):
                longer += 1
        if longer == rank:
            found = i
    return found

"""Principal axes of 3 by 3 covariance matrices, for use inside kernels."""

from math import sqrt

from livelineage.tracker.device.kernel import Array, inlined


@inlined
def diagonalise(matrix: Array, axes: Array) -> None:
    """Jacobi's method in place: leaves eigenvalues on the diagonal, eigenvectors in rows."""
    # Each turn rotates axes p and q, and then renames the three, so that all stays in registers.
    pp, qq, rr = matrix[0, 0], matrix[1, 1], matrix[2, 2]
    pq, pr, qr = matrix[0, 1], matrix[0, 2], matrix[1, 2]
    pz, py, px, qz, qy, qx, rz, ry, rx = 1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0
    for turn in range(15):
        if abs(pq) > 1e-9 * (pp + qq):
            root = sqrt((qq - pp) * (qq - pp) + 4 * pq * pq)
            adjacent = abs(qq - pp) + root
            opposite = 2 * pq if qq >= pp else -2 * pq
            scale = 1 / sqrt(2 * root * adjacent)
            cosine = adjacent * scale
            sine = opposite * scale
            pp -= opposite / adjacent * pq
            qq += opposite / adjacent * pq
            pq = 0.0
            pr, qr = cosine * pr - sine * qr, sine * pr + cosine * qr
            pz, qz = cosine * pz - sine * qz, sine * pz + cosine * qz
            py, qy = cosine * py - sine * qy, sine * py + cosine * qy
            px, qx = cosine * px - sine * qx, sine * px + cosine * qx
        pp, qq, rr, pq, pr, qr = qq, rr, pp, qr, pq, pr
        pz, py, px, qz, qy, qx, rz, ry, rx = qz, qy, qx, rz, ry, rx, pz, py, px
        if turn % 3 == 2 and abs(pq) + abs(pr) + abs(qr) < 1e-9 * (pp + qq + rr):
            break
    for i in range(3):
        for j in range(3):
            matrix[i, j] = 0.0
    matrix[0, 0], matrix[1, 1], matrix[2, 2] = pp, qq, rr
    axes[0, 0], axes[0, 1], axes[0, 2] = pz, py, px
    axes[1, 0], axes[1, 1], axes[1, 2] = qz, qy, qx
    axes[2, 0], axes[2, 1], axes[2, 2] = rz, ry, rx


@inlined
def ranked_axis(diagonal: Array, rank: int, flat: bool) -> int:
    """Index of the longest (rank 0) to shortest (rank 2) axis. In 2D, z always comes last."""
    found = 0
    for i in range(int(flat), 3):
        longer = 0
        for j in range(int(flat), 3):
            tied = (diagonal[j, j] == diagonal[i, i]) & (j < i)
            longer += int((diagonal[j, j] > diagonal[i, i]) | tied)
        found += i * int(longer == rank)
    return found

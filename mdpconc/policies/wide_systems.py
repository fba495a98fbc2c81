"""Large sparse systems that have no narrow band."""

from typing import Any

import numpy as np

from ..common.checks import TOO_SLOW, Array, PrecisionError, limit
from ..common.compiled import exact_kernel, index


class WideSystem:
    """Iterate first, since LU can fill in completely; factorise if that stalls.

    `usual_jump` and `longest_jump` are distances from the diagonal, in a good ordering.
    """

    def __init__(self, matrix: Any, usual_jump: float, longest_jump: int) -> None:
        n = matrix.shape[0]
        self._matrix, self._lu_work = matrix, n * usual_jump**2
        self._effort = 1 if longest_jump**2 <= 25 * n else 10  # a plane grid factorises cheaply
        self._lu: Any = None

    def solve(self, b: Array, transposed: bool) -> Array:
        from scipy.sparse.linalg import splu

        if self._lu is None:
            matrix = self._matrix.T.tocsr() if transposed else self._matrix
            if (x := _iterate(matrix, b, self._effort)) is not None:
                return x
            way_round = "Use a horizon, or a discount further from 1."
            limit(self._lu_work, 3e12, "operations to solve so slow a chain", way_round)
            try:
                self._lu = splu(self._matrix.tocsc(), diag_pivot_thresh=0)
            except RuntimeError:
                raise PrecisionError(TOO_SLOW) from None
        return self._lu.solve(b, "T" if transposed else "N")


def _iterate(matrix: Any, b: Array, effort: int) -> Array | None:
    """Rounds of GCROT, which copes with a few very slow modes, for as long as each gains enough."""
    from scipy.sparse.linalg import LinearOperator, gcrotmk

    arrays = matrix.indptr, matrix.indices, matrix.data, matrix.diagonal()
    sweeps = LinearOperator(matrix.shape, lambda v: _sweep_both_ways(*arrays, v), dtype=float)
    x, allowed = np.zeros(b.size), np.inf
    while True:
        residual = b - matrix @ x
        size = np.abs(residual).max()
        error = size / (np.abs(b).max() + np.abs(x).max() + 1e-300)
        if error <= 1e-14:
            return x
        if not error < allowed:
            return None
        with np.errstate(all="ignore"):
            step, _ = gcrotmk(matrix, residual / size, rtol=1e-7, maxiter=effort, M=sweeps, m=30)
            x, allowed = x + size * step, error / 1000 ** (1 / effort)


@exact_kernel
def _sweep_both_ways(
    offsets: Array, columns: Array, data: Array, diagonal: Array, b: Array
) -> Array:
    """Symmetric Gauss-Seidel from zero, which carries news along a corridor at once."""
    n, x = b.size, np.zeros(b.size)
    for step in range(2 * n):
        row = min(step, 2 * n - 1 - step)
        residual = b[row]
        for k in range(index(offsets[row]), index(offsets[row + 1])):
            residual -= data[k] * x[index(columns[k])]
        x[row] += residual / diagonal[row]
    return x

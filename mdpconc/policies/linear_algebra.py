"""Solve x = b + gamma P x, for a transition matrix P and with x held at 0 in chosen states."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ..common.checks import Array
from ..common.compiled import exact_kernel, index, kernel
from ..models.outcomes import Outcomes
from .wide_systems import WideSystem


class Ordering:
    """A rank for each state, and the longest jumps down and up that the table makes in rank.

    The states keep their order if no jump is longer than `widest`, or if told not to `reorder`.
    """

    def __init__(self, table: Outcomes, widest: float, *, reorder: bool = True) -> None:
        n = table.n_rows
        self.rank = np.arange(n)
        self.below, self.above = _bandwidths(table.offsets, table.next_state, self.rank, widest)
        if reorder and max(self.below, self.above) > widest:
            from scipy.sparse.csgraph import reverse_cuthill_mckee

            self.rank[reverse_cuthill_mckee(table.matrix())] = np.arange(n)
            self.below, self.above = _bandwidths(table.offsets, table.next_state, self.rank, np.inf)
        self.narrow = max(self.below, self.above) <= widest


class Resolvent:
    """The inverse of I - gamma P on the states that are not pinned.

    A narrow band is eliminated without a subtraction (Grassmann, Taksar and Heyman's idea), which
    stays accurate however slowly the chain mixes. A wide one is a `WideSystem`.
    Callers check the residual of what they build from the answers.
    """

    def __init__(self, table: Outcomes, gamma: float, pinned: Array) -> None:
        self._table, self._gamma, self._pinned = table, gamma, pinned
        order = Ordering(table, np.sqrt(max(3e7, 300 * table.size) / table.n_rows))
        self._rank, self._below, self.narrow = order.rank, order.below, order.narrow
        if self.narrow:
            self._band = _eliminate(
                *table.moves, gamma, pinned, order.rank, order.below, order.above
            )

    def solve(self, b: Array, *, transposed: bool = False) -> Array:
        b = np.where(self._pinned, 0.0, b)
        if self.narrow:
            return _substitute(self._band, self._below, self._rank, b, transposed)
        return self._wide.solve(b, transposed)

    @cached_property
    def _wide(self) -> WideSystem:
        table, row, free = self._table, self._table.row, ~self._pinned
        moving = self._gamma * table.probability * (table.next_state != row) * free[row]
        diagonal = np.where(free, 1 - self._gamma + np.bincount(row, moving), 1)
        others = table.matrix(moving * free[table.next_state])
        # The usual jump, not the longest: one hub does not make a factorisation fill in.
        jump = min(
            np.quantile(np.abs(rank[row] - rank[table.next_state]), 0.6)
            for rank in (self._rank, np.arange(table.n_rows))
        )
        return WideSystem(sparse.diags_array(diagonal).tocsr() - others, jump, self._below)


def apply(table: Outcomes, b: Array, gamma: float, x: Array) -> Array:
    """b + gamma P x."""
    return _apply(*table.moves, b, gamma, x)


@kernel
def _apply(
    offsets: Array, probability: Array, next_state: Array, b: Array, gamma: float, x: Array
) -> Array:
    out = np.empty(b.size)
    for row in range(index(b.size)):
        total = 0.0
        for k in range(index(offsets[row]), index(offsets[row + index(1)])):
            total += probability[k] * x[index(next_state[k])]
        out[row] = b[row] + gamma * total
    return out


@exact_kernel
def _bandwidths(offsets: Array, next_state: Array, rank: Array, enough: float) -> tuple[int, int]:
    """The search stops at a jump longer than `enough`."""
    below = above = 0
    for s in range(rank.size):
        for k in range(index(offsets[s]), index(offsets[s + 1])):
            jump = rank[index(next_state[k])] - rank[s]
            below, above = max(below, -jump), max(above, jump)
        if max(below, above) > enough:
            break
    return below, above


@exact_kernel
def _eliminate(
    offsets: Array,
    probability: Array,
    next_state: Array,
    gamma: float,
    pinned: Array,
    rank: Array,
    below: int,
    above: int,
) -> Array:
    """LU factors, with entry (i, j) at ``band[i, below + j - i]`` and 1 / pivot on the diagonal."""
    n = rank.size
    band = np.zeros((n, below + 1 + above))
    leak = np.ones(n)  # the row sums of I - gamma P, from which pivots come by addition alone
    for s in range(n):
        if not pinned[s]:
            i, lost = rank[s], 1 - gamma
            for k in range(index(offsets[s]), index(offsets[s + 1])):
                if pinned[index(next_state[k])]:
                    lost += gamma * probability[k]
                else:
                    band[i, index(below + rank[index(next_state[k])] - i)] += gamma * probability[k]
            leak[i] = lost
    for i in range(n):
        reach, pivot = min(above, n - 1 - i), leak[i]
        for j in range(1, reach + 1):
            pivot += band[i, index(below + j)]
        band[i, below] = inverse = 1 / pivot
        for d in range(1, min(below, n - 1 - i) + 1):
            factor = band[i + d, below - d] * inverse
            if factor != 0:
                band[i + d, below - d] = factor
                leak[i + d] += factor * leak[i]
                for j in range(1, reach + 1):
                    band[i + d, index(below - d + j)] += factor * band[i, index(below + j)]
    return band


@exact_kernel
def _substitute(band: Array, below: int, rank: Array, b: Array, transposed: bool) -> Array:
    n, above = b.size, band.shape[1] - below - 1
    x = np.empty(n)
    for s in range(n):
        x[index(rank[s])] = b[s]
    for i in range(n):
        total = x[i]
        for d in range(1, min(above if transposed else below, i) + 1):
            entry = band[i - d, below + d] if transposed else band[i, index(below - d)]
            total += entry * x[index(i - d)]
        x[i] = total * band[i, below] if transposed else total
    for i in range(n - 1, -1, -1):
        total = x[i]
        for d in range(1, min(below if transposed else above, n - 1 - i) + 1):
            entry = band[i + d, below - d] if transposed else band[i, index(below + d)]
            total += entry * x[index(i + d)]
        x[i] = total if transposed else total * band[i, below]
    out = np.empty(n)
    for s in range(n):
        out[s] = x[index(rank[s])]
    return out

"""The law of the return on a lattice, one step at a time.

Only positive numbers are added, so even the far tails keep their relative accuracy.
"""

from typing import Any

import numpy as np

from ..common.checks import Array, limit
from ..common.compiled import EPS, index, kernel
from ..policies.chain import Chain, ChainArrays

MAX_CELLS = 10**8
WAY_ROUND = "Pass a coarser grid or a smaller T, or use interval, which always answers."
_NO_BAND = np.empty((2, 0))


def cost(chain: Chain, steps: Any, width: Any) -> Array:
    """Roughly the nanoseconds needed to reach each time, where the law has `width` points."""
    n = chain.n_states
    work = steps * (chain.step_size * (8 + 0.1 * width) + n * (8 + 0.1 * width))
    work = work * np.where(n * width > 1e5, 3, 1) + 20 * width  # out of the cache
    return np.where(n * width <= MAX_CELLS / 2, work, np.inf)


class Recursion:
    """The joint law of the state and the rounded return, for a chain with rewards in steps.

    Each state keeps its own window of returns. Mass below `negligible` is dropped from the ends
    and counted in `lost`; mass that leaves the band is counted in `crossed`.
    """

    def __init__(self, chain: Chain, negligible: float, band: Array = _NO_BAND) -> None:
        self._chain, self._negligible, self._band = chain, negligible, band
        n = chain.n_states
        self._mass, self._spare = chain.start.copy(), np.empty(n)
        # For each state: where its window is stored, its first return, and its length.
        self._windows = np.array([np.arange(n), np.zeros(n, np.int64), chain.start > 0])
        self._gone, self.time = np.zeros(2), 0
        self._terms = min(np.bincount(chain.table.next_state).max(), chain.step_size)

    @property
    def lost(self) -> float:
        return float(self._gone[0])

    @property
    def crossed(self) -> float:
        return float(self._gone[1])

    @property
    def relative_error(self) -> float:
        """Rounding compounds once a step for each term of the longest sum."""
        return 2 * EPS * (self.time * (self._terms + 4.0) + self._mass.size)

    def advance_to(self, time: int, budget: float = np.inf) -> None:
        """Give up once the steps left would cost more than `budget` at the present width."""
        while self.time < time:
            ahead = cost(self._chain, time - self.time, self._windows[2].mean())
            limit(float(ahead), budget, "operations for the law", WAY_ROUND)
            end = min(time, self.time + 1 + 10**7 // (self._mass.size + self._chain.step_size))
            work = self._mass, self._spare, self._windows, self._gone
            rules = self._chain.arrays, self._negligible, self._band
            self.time, needed, swapped = _advance(*rules, *work, self.time, end)
            if swapped:
                self._mass, self._spare = self._spare, self._mass
            if needed:
                limit(needed, MAX_CELLS, "cells for the law", WAY_ROUND)
                self._spare = np.empty(min(needed * 3 // 2, MAX_CELLS))

    def law(self) -> tuple[int, Array]:
        """The lowest point, and the probabilities from there on."""
        at, first, length = self._windows[:, self._windows[2] > 0]
        low = first.min()
        width = (first + length).max() - low
        limit(width, MAX_CELLS, "cells for the law", WAY_ROUND)
        probabilities = _marginal(self._mass, at, first - low, length, np.zeros(width))
        return int(low), probabilities / probabilities.sum()


@kernel
def extreme_returns(chain: ChainArrays, n_steps: int) -> Array:
    """The least and the greatest return of any path, at times 1, 2, ..."""
    offsets, _, next_state, reward, rows, start, gamma = chain
    out, best, following = np.empty((2, n_steps)), np.empty(start.size), np.empty(start.size)
    for side, sign in enumerate((-1.0, 1.0)):
        for s in range(start.size):
            best[s] = 0.0 if start[s] > 0 else -np.inf
        for t in range(n_steps):
            following[:] = top = -np.inf
            weight = sign * gamma ** float(t)
            for s in range(start.size):
                row = rows[min(t, len(rows) - 1), s]
                for k in range(offsets[row], offsets[row + 1]):
                    total = best[s] + weight * reward[k]
                    following[next_state[k]] = max(following[next_state[k]], total)
                    top = max(top, total)
            best, following, out[side, t] = following, best, sign * top
    return out


@kernel
def _marginal(mass: Array, at: Array, first: Array, length: Array, out: Array) -> Array:
    for s in range(at.size):
        for j in range(length[s]):
            out[index(first[s] + j)] += mass[index(at[s] + j)]
    return out


@kernel
def _advance(
    chain: ChainArrays,
    negligible: float,
    band: Array,
    mass: Array,
    spare: Array,
    windows: Array,
    gone: Array,
    begin: int,
    end: int,
) -> tuple[int, int, bool]:
    """Return the time reached, the room needed to go on (if any), and if the buffers swapped."""
    offsets, probability, next_state, reward, rows, _, gamma = chain
    at, first, length = windows[0], windows[1], windows[2]
    n, swapped = at.size, False
    new_at, new_first, new_end = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    for t in range(begin, end):
        weight, stage = gamma ** float(t), min(t, len(rows) - 1)
        for s in range(n):
            new_first[s], new_end[s] = 2**62, 0
        for s in range(n):
            if length[s]:
                for k in range(offsets[rows[stage, s]], offsets[rows[stage, s] + 1]):
                    to, low = next_state[k], first[s] + int(np.rint(reward[k] * weight))
                    new_first[to] = min(new_first[to], low)
                    new_end[to] = max(new_end[to], low + length[s])
        size = 0
        for s in range(n):
            new_at[s] = size
            size += max(new_end[s] - new_first[s], 0)
        if size > spare.size:
            return t, size, swapped
        for j in range(size):
            spare[j] = 0.0
        for s in range(n):
            if length[s]:
                for k in range(offsets[rows[stage, s]], offsets[rows[stage, s] + 1]):
                    to, low = next_state[k], first[s] + int(np.rint(reward[k] * weight))
                    source, target = index(at[s]), index(new_at[to] + low - new_first[to])
                    p = probability[k]
                    for i in range(index(length[s])):
                        spare[target + i] += p * mass[source + i]
        mass, spare, swapped = spare, mass, not swapped
        floor, ceiling = (band[0, t], band[1, t]) if band.size else (-np.inf, np.inf)
        for s in range(n):
            low, high, zero = new_first[s], new_end[s] - 1, new_at[s] - new_first[s]
            while low <= high and (low < floor or mass[zero + low] < negligible):
                gone[int(low < floor or low > ceiling)] += mass[zero + low]
                low += 1
            while low <= high and (high > ceiling or mass[zero + high] < negligible):
                gone[int(high > ceiling)] += mass[zero + high]
                high -= 1
            at[s], first[s], length[s] = zero + low, low, max(high - low + 1, 0)
    return end, 0, swapped

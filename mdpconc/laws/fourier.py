"""The law of the return after many like steps, from its characteristic function.

With whole-number rewards, E exp(i theta R_T) comes from the T-th power of the matrix
Q = P exp(i theta r). Only a few dozen frequencies matter, and a bound on the norm of Q's powers
dismisses the others in blocks.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..common.checks import Array, limit
from ..common.compiled import EPS
from ..policies.chain import Chain
from . import chernoff
from .recursion import WAY_ROUND

OUTSIDE = 1e-15  # the probability beyond each end of the window
MAX_POINTS = 3 * 10**7
_NEGLIGIBLE = 1e-16
_SPLIT = 9


def cost(chain: Chain, steps: Array, width: Array, top: float) -> Array:
    """Roughly the nanoseconds for each time, with `width` points and rewards from 0 to `top`."""
    if not chain.homogeneous or chain.n_states > 1000:
        return np.full(steps.size, np.inf)
    table, bits = chain.table, np.log2(steps + 2)
    absorbs = (np.bincount(table.row, table.next_state != table.row) == 0).any()
    hard = (steps < 2000) | (absorbs and chain.n_states > 1)  # the norm bound will not bite
    products = np.where(hard, width / 2 * bits, np.minimum(width * 3, 60 * top) + 60 * bits)
    work = 1e6 + 60 * width + products * _product_cost(chain.n_states)
    return np.where(width <= MAX_POINTS, work, np.inf)


def _product_cost(n: int) -> float:
    return 400 + 25 * n**2 + 0.15 * n**3


def law(
    chain: Chain, T: int, low: int, high: int, budget: float, terminal: Array | None = None
) -> tuple[Array, float]:
    """P(R_T = low), ..., P(R_T = high), and an estimate of the error in their running sum.

    The window must miss at most OUTSIDE on each side. `terminal`, if given, weights each path by
    its last state, with a factor of at most 1.
    """
    from scipy.fft import irfft, next_fast_len

    limit(high - low, MAX_POINTS, "points for the law", WAY_ROUND)
    if low == high and terminal is None:
        return np.ones(1), 2 * OUTSIDE
    n, middle = next_fast_len(high - low + 1, real=True), (low + high) // 2
    powers = _Powers(chain, T, middle, terminal, n)
    block = 1
    while block * _SPLIT * 16 < n // 2 and block * _SPLIT * powers.spacing * powers.slope < 0.5:
        block *= _SPLIT
    centres = np.arange(block // 2, n // 2 + block // 2 + 1, block)
    while True:
        centres = centres[centres - block // 2 <= n // 2]
        squarings = T.bit_length() if block == 1 else 3
        work = centres.size * squarings * _product_cost(chain.n_states)
        limit(work, budget, "operations for the law", WAY_ROUND)
        if block == 1:
            break
        centres = np.concatenate([powers.matter(c, block // 2) for c in powers.batches(centres)])
        block //= _SPLIT
        centres = (centres[:, None] + block * (np.arange(_SPLIT) - _SPLIT // 2)).ravel()
    parts = zip(*map(powers.spectrum, powers.batches(centres)), strict=True)
    centres, spectrum, errors = map(np.concatenate, parts)
    full = np.zeros(n // 2 + 1, complex)
    full[centres] = spectrum.conj()
    mass = np.roll(irfft(full, n), middle - low)[: high - low + 1]
    noise = np.abs(mass) * (mass < 4 * EPS * np.abs(spectrum).sum() / n - 2 * min(mass.min(), 0))
    # An error in the j-th coefficient moves a running sum by at most 1 / j of itself.
    error = (errors / np.maximum(centres, 1)).sum() + noise.sum() + 50 * (OUTSIDE + _NEGLIGIBLE)
    return np.where(noise > 0, 0, mass), float(error)


class _Powers:
    """Repeated squaring of Q at many frequencies at once, with R_T measured from `middle`."""

    def __init__(
        self, chain: Chain, T: int, middle: int, terminal: Array | None, period: int
    ) -> None:
        table, n = chain.table, chain.n_states
        self.T, self.start, self.period, self.spacing = T, chain.start, period, 2 * np.pi / period
        self.terminal = np.ones(n) if terminal is None else terminal
        levels, level = np.unique(table.reward, return_inverse=True)
        whole = (2 * middle + T) // (2 * T)
        # Each reward less middle / T, in two parts, so that phases can be reduced exactly.
        self.excess, self.fraction = (levels - whole).astype(np.int64), (middle - whole * T) / T
        cell = table.row * n + table.next_state
        self.P = np.bincount(cell, table.probability, n * n).reshape(n, n)
        self.by_level = sparse.csr_array((table.probability, (cell, level)), (n * n, levels.size))
        sizes = np.abs(self.excess - self.fraction)
        self.mean_size = np.bincount(table.row, table.probability * sizes[level])
        self.slope = min(self.mean_size.max(), np.ptp(levels) / 2)

    def matter(self, centres: Array, half_width: int) -> Array:
        """The blocks of frequencies that a bound on the norm cannot dismiss."""
        Q = self.P + self._change(centres)
        for bit in range(self.T.bit_length()):
            # Across a block, the norm of Q**m moves by at most m * slope for each radian.
            blur = 2**bit * (self.slope * half_width * self.spacing + 4 * EPS * len(self.P))
            if blur >= 1:
                break
            alive = self._alive(np.abs(Q).sum(axis=2), blur, bit)
            centres, Q = centres[alive], Q[alive]
            Q = Q @ Q
        return centres

    def spectrum(self, centres: Array) -> tuple[Array, Array, Array]:
        """The frequencies that matter, the characteristic function there, and its errors.

        Squaring doubles any error in Q's row sums, T times over in all. So their `gap` from 1,
        which is small and has its own recursion, is kept apart and put back each time.
        """
        change, ones = self._change(centres), np.ones((len(self.P), 1))
        Q: Array = self.P + change
        gap = change @ ones
        gap_error = EPS * np.outer(centres * self.spacing, self.mean_size).clip(max=4)[..., None]
        row, error = np.tile(self.start + 0j, (centres.size, 1, 1)), np.zeros(centres.size)
        for bit in range(self.T.bit_length()):
            size = np.abs(Q)
            sums = size @ ones
            alive = self._alive((sums + gap_error)[..., 0], EPS * ones.size, bit)
            if not alive.all():
                state: tuple[Array, ...] = centres, Q, size, sums, gap, gap_error, row, error
                centres, Q, size, sums, gap, gap_error, row, error = (x[alive] for x in state)
            Q += size * ((1 + gap - Q @ ones) / (sums + 1e-300))
            if self.T >> bit & 1:
                error, row = error + (np.abs(row) @ gap_error)[:, 0, 0] + 8 * EPS, row @ Q
            gap_error += EPS / 2 * np.abs(gap)
            gap, gap_error, Q = gap + Q @ gap, gap_error + size @ gap_error, Q @ Q
        return centres, row[:, 0] @ self.terminal, error

    def batches(self, centres: Array) -> list[Array]:
        entries = centres.size * (self.P.size + self.excess.size)
        return np.array_split(centres, min(1 + entries // 2**17, centres.size))

    def _change(self, centres: Array) -> Array:
        """Q - P, which expm1 keeps accurate at the low frequencies."""
        half = self.period // 2
        turns = (np.outer(self.excess, centres) + half) % self.period - half
        change = self.by_level @ np.expm1(1j * self.spacing * (turns - self.fraction * centres))
        return np.ascontiguousarray(change.T).reshape(-1, *self.P.shape)

    def _alive(self, row_sums: Array, blur: float, bit: int) -> Array:
        return row_sums.max(axis=1) + blur > _NEGLIGIBLE ** (1 / (self.T >> bit))


def far_quantile(chain: Chain, T: int, tail: float, variance: float, budget: float) -> float:
    """The least x with P(R_T > x) <= tail, for tails that rounding would swamp; else inf.

    The chain is tilted by exp(tilt * reward), so that the tail becomes the middle of its law.
    """
    steps, guess, table = np.array([float(T)]), np.array([variance]), chain.table
    tilt = chernoff.upper_end(chain, steps, tail, guess, 1e8)[1][0]
    top = table.reward.max()
    weights = np.maximum(table.probability * np.exp(tilt * (table.reward - top)), 1e-100)
    roots, vectors = np.linalg.eig(table.matrix(weights).toarray())
    perron = np.maximum(np.abs(vectors[:, roots.real.argmax()]), 1e-100)
    weights = weights * perron[table.next_state]
    totals = np.bincount(table.row, weights)
    start = chain.start * perron
    tilted = replace(table, probability=weights / totals[table.row])
    tilted_chain = replace(chain, table=tilted, start=start / start.sum())
    ends = chernoff.chernoff(tilted_chain, steps, OUTSIDE, guess, 1e8)[:, 0]
    low, high = int(np.floor(ends[0])), int(np.ceil(ends[1]))
    mass, error = law(tilted_chain, T, low, high, budget, perron.min() / perron)
    # The largest growth factor makes this an upper bound, however rough the Perron vector is.
    growth = np.log((totals / perron).max()) + EPS * (chain.step_size + 8)
    log_factor = T * growth + tilt * (T * top - low) + np.log(start.sum() / perron.min())
    decay = -tilt * np.arange(mass.size)
    with np.errstate(divide="ignore"):
        from_here = np.logaddexp.accumulate((np.log(mass) + decay)[::-1])[::-1]
    beyond = np.logaddexp(np.append(from_here[1:], -np.inf), np.log(3 * error) + decay)
    rounding = 1e-9 + 8 * EPS * tilt * T * np.abs(table.reward).max()
    small = log_factor + beyond + rounding <= np.log(tail)
    return low + small.argmax() if small.any() else np.inf

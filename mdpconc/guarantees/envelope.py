"""Bands that hold at all times at once."""

import numpy as np
from numpy.typing import ArrayLike

from ..common.checks import Array
from ..common.compiled import EPS, exact_kernel, index, kernel
from ..common.threads import run_watched
from ..policies.evaluation import Evaluation
from . import martingale
from .interval import Interval, check_request, narrowest

_N_TILTS = 52  # each serves twice the times of the one before, which reaches past T = 1e15


def envelope(ev: Evaluation, T: ArrayLike, delta: float = 0.05) -> Interval:
    """A band that the return leaves, at any time at all, with probability at most `delta`.

    The band is fixed in advance, and `T` only says where to read it. For average reward it mixes
    the supermartingales that come from the Perron vectors of the tilted chain. With a discount or
    a horizon the martingale's total variance is finite, and it is Ville's inequality for one tilt.

    Parameters
    ----------
    ev : Evaluation
    T : int or increasing array of int
        ``np.inf`` is allowed when discounting.
    delta : float
        The probability of failure, split equally between the two sides.

    Examples
    --------
    >>> import mdpconc as mc
    >>> band = mc.envelope(mc.solve(mc.examples.river_swim()), [100, 10_000])
    >>> band.low.round(), band.high.round()
    (array([  13., 3987.]), array([  65., 4576.]))
    """
    steps, delta = check_request(ev, T, delta)
    if not ev._average:
        found = {"ville": martingale.around_martingale(ev, steps, _line(ev, steps, delta / 2))}
    elif ev._increments.width[0] == 0:
        found = {"sure": martingale.around_martingale(ev, steps, np.zeros(steps.size))}
    else:
        work = 100 * ev._reachable.table.size
        found = {
            "perron": np.array(
                run_watched(
                    lambda sign, _: sign * _perron_mixture(ev, sign, steps, delta / 2),
                    (-1, 1),
                    work,
                )
            )
        }
    return narrowest(ev, T, steps, delta, found)


def _line(ev: Evaluation, steps: Array, tail: float) -> Array:
    """One tilt bounds the martingale by a line in its variance: half the final radius at first."""
    end = np.array([ev.horizon or np.inf], float)
    final, method = min(
        (martingale.radius(ev, end, tail, m)[0], m) for m in ("hoeffding", "freedman")
    )
    return (
        final
        / 2
        * (1 + martingale.proxy(ev, steps, method) / (martingale.proxy(ev, end, method) or 1))
    )


def _perron_mixture(ev: Evaluation, sign: int, steps: Array, tail: float) -> Array:
    """An upper boundary for ``sign * R_T``.

    If Q u <= kappa u for the matrix Q = P exp(tilt r), then exp(tilt R_t) u(S_t) / kappa**t is a
    supermartingale. Writing u as exp(tilt V) times a correction keeps every number near 1.
    """
    chain, step = ev._reachable, ev._increments
    unit = max(step.width[0], 1000 * step.residual[0])  # rounding alone must not set the scale
    table, values = chain.table, sign * ev.values[chain.states] / unit
    gain = (sign * ev.gains[chain.states]).max()
    moves = values[table.next_state] - values[table.row]
    increment = ((sign * table.reward - gain) / unit + moves).clip(min=-100)
    error = (
        4 * EPS * (np.abs(moves).max() + np.abs(values).max() + np.abs(table.reward).max() / unit)
    )
    terms = np.diff(table.offsets).max() + 8
    j = np.arange(_N_TILTS)
    tilts, prices = 2 * 2 ** (-j / 2), np.log((j + 1) * (j + 2)) - np.log(tail)
    variance = max(step.variance[0] / unit**2, 1e-30)
    patience = int(np.clip(3e6 // table.size, 24, 20_000))
    correction, rates = np.ones(chain.n_states), np.empty(_N_TILTS)
    for i, tilt in enumerate(tilts):
        served = 20 * prices[i] / (tilt**2 * variance)  # the times at which this tilt leads
        weights = table.probability * np.exp(tilt * increment)
        arrays = table.offsets, weights, table.next_state, chain.start, tilt * values
        rates[i], penalty = _perron(*arrays, correction, min(served, 1e14), patience)
        rates[i] += EPS * terms + tilt * error
        prices[i] += penalty + 1e-9
        correction = np.sqrt(correction)  # its logarithm goes like tilt**2
    return steps * gain + unit * _roots(steps, tilts, rates, prices) + 4 * EPS * steps * abs(gain)


@kernel
def _perron(
    offsets: Array,
    weights: Array,
    next_state: Array,
    start: Array,
    log_base: Array,
    best: Array,
    served: float,
    patience: int,
) -> tuple[float, float]:
    """Power iteration on `best`, in place. Returns log kappa, and log(E u(S_0) / min u).

    Any positive vector gives a valid bound. In a reducible chain the iterates can lower kappa
    only by raising the second figure, so the one kept is the cheapest at the time `served`.
    """
    n = start.size
    u, image = best.copy(), np.empty(n)
    least_cost, rate, penalty, check_at = np.inf, np.inf, 0.0, 0
    for iteration in range(patience + 1):
        fastest, slowest = 0.0, np.inf
        for s in range(n):
            total = 0.0
            for k in range(index(offsets[s]), index(offsets[s + 1])):
                total += weights[k] * u[index(next_state[k])]
            image[s] = total
            fastest, slowest = max(fastest, total / u[s]), min(slowest, total / u[s])
        converged = fastest - slowest < 0.02 / served + 8 * EPS
        if converged or iteration in (check_at, patience):
            lowest, highest, expected = np.inf, -np.inf, 0.0
            for s in range(n):
                lowest = min(lowest, log_base[s] + np.log(u[s]))
                highest = max(highest, log_base[s] if start[s] > 0 else -np.inf)
            for s in range(n):
                if start[s] > 0:
                    expected += start[s] * u[s] * np.exp(log_base[s] - highest)
            spread = np.log(expected + 1e-300) + highest - lowest
            cost = served * np.log(fastest) + spread
            if cost < least_cost:
                least_cost, rate, penalty = cost, np.log(fastest), spread
                for s in range(n):
                    best[s] = u[s]
            if converged or cost > least_cost + 1:
                break
            check_at = 2 * check_at + 8
        for s in range(n):  # a little of the old vector stops a periodic chain from cycling
            u[s] = max(0.1 * u[s] + 0.9 * image[s] / fastest, 1e-100)
    return rate, penalty


@exact_kernel
def _roots(steps: Array, tilts: Array, rates: Array, prices: Array) -> Array:
    """Solve sum_j exp(tilt_j x - T rate_j - price_j) = 1. Newton's steps stay above the root."""
    roots = np.empty(steps.size)
    for i in range(steps.size):
        x = np.inf
        for j in range(tilts.size):
            x = min(x, (steps[i] * rates[j] + prices[j]) / tilts[j])
        for _ in range(50):
            total = slope = 0.0
            for j in range(tilts.size):
                term = np.exp(tilts[j] * x - steps[i] * rates[j] - prices[j])
                total, slope = total + term, slope + tilts[j] * term
            x -= np.log(total) * total / slope
            if total < 1 + 1e-7:
                break
        roots[i] = x
    return roots

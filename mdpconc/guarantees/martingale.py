"""Bounds on the return that follow from the martingale decomposition alone."""

import numpy as np

from .. import inequalities
from ..common.checks import Array
from ..common.compiled import EPS
from ..policies.chain import discounted_sum
from ..policies.evaluation import Evaluation


def around_martingale(ev: Evaluation, steps: Array, radius: Array) -> Array:
    """Where the return lies if the martingale is within `radius` of zero."""
    chain, step = ev._reachable, ev._increments
    first = np.atleast_2d(ev.values)[0, ev.mdp.start > 0]
    stage = (steps - 1).clip(0, step.variance.size - 1).astype(np.int64)
    boundary = ev.gamma**steps * np.array([step.highest_next[stage], step.lowest_next[stage]])
    centre = np.array([[first.min()], [first.max()]]) + np.zeros_like(boundary)
    if ev._average:
        gains = ev.gains[chain.states]
        centre += np.outer([gains.min(), gains.max()], steps)
    rounding = 4 * EPS * (np.abs(centre) + np.abs(boundary)) + 1e-12 * radius
    reach = radius + discounted_sum(step.residual, ev.gamma, steps) + rounding
    return np.where(steps > 0, centre - boundary + [[-1], [1]] * reach, 0.0)


def proxy(ev: Evaluation, steps: Array, method: str) -> Array:
    """The sum of squares that the method's inequality takes."""
    if method == "azuma":
        by_stage = (ev.gamma * np.atleast_1d(ev.max_deviation)[-(ev.horizon or 1) :]) ** 2
    else:
        by_stage = ev._increments.width**2 if method == "hoeffding" else ev._increments.variance
    return discounted_sum(by_stage, ev.gamma**2, steps)


def radius(ev: Evaluation, steps: Array, tail: float, method: str) -> Array:
    """What the martingale exceeds, on one side, with probability at most `tail`."""
    squares = proxy(ev, steps, method)
    if method != "freedman":
        return getattr(inequalities, method)(squares, tail, sides=1)
    bounds = ev._increments.bound
    so_far = np.maximum.accumulate(ev.gamma ** np.arange(bounds.size) * bounds)
    largest = so_far[(steps - 1).clip(0, bounds.size - 1).astype(np.int64)]
    return inequalities.freedman(squares, largest, tail, sides=1)


def window(ev: Evaluation, steps: Array, tail: float) -> Array:
    """The narrowest of these bands; each end fails with probability at most `tail`."""
    least = np.minimum(*(radius(ev, steps, tail, method) for method in ("hoeffding", "freedman")))
    return around_martingale(ev, steps, least).clip(*ev._sure_range(steps))


def rough_variance(ev: Evaluation, steps: Array) -> Array:
    """The order of the return's variance, cheaply, as a place to start a search."""
    low, high = around_martingale(ev, steps, np.zeros(steps.size))
    return proxy(ev, steps, "freedman") + (high - low) ** 2 / 16

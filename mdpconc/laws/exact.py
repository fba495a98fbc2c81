"""Exact answers: the law of the return, and the chance that it ever leaves a band."""

import numpy as np
from numpy.typing import ArrayLike

from ..common import checks
from ..common.checks import Array, PrecisionError, TooLargeError
from ..common.compiled import EPS
from ..policies.evaluation import Evaluation, check_evaluation
from .distribution import Distribution
from .lattice import Lattice, natural_lattice
from .plans import CDF_ACCURACY, LIMIT, Plan
from .recursion import WAY_ROUND, extreme_returns


def distribution(ev: Evaluation, T: float, *, grid: float | None = None) -> Distribution:
    """The law of the return at time `T`.

    It is exact when the rewards lie on a lattice (whole numbers, cents, multiples of 0.005) and
    are not discounted. Otherwise, or when that lattice is too fine to afford, each reward is
    rounded to a grid, and the result's ``error`` is a sure bound on how far that moves the return.

    Parameters
    ----------
    ev : Evaluation
    T : int
        One time; ``np.inf`` is allowed when discounting.
    grid : float, optional
        The spacing to round to. The default aims at an error of 0.2% of the law's range,
        and settles for more where that would take over a few seconds.

    Raises
    ------
    TooLargeError
        If the law would take more than about a minute, or not fit in memory.

    Examples
    --------
    >>> import mdpconc as mc
    >>> law = mc.distribution(mc.solve(mc.examples.river_swim()), 10_000)
    >>> law.icdf([0.025, 0.975]), law.error
    (array([4133., 4429.]), 0.0)
    """
    check_evaluation(ev)
    steps = ev._times(T)
    if np.ndim(T):
        raise ValueError("T must be a single time; call distribution once for each.")
    plan = Plan(ev, steps)
    lattice = _choose_lattice(plan, grid)
    for _, law in plan.laws(lattice, LIMIT):
        if law.absolute_error > CDF_ACCURACY:
            raise PrecisionError(
                f"At T = {steps[0]:.3g} rounding could move the law by {law.absolute_error:.1e}. "
                "Use a smaller T, or interval, which always answers."
            )
        points, (below, above) = np.flatnonzero(law.mass), lattice.rounding(steps)[:, 0]
        values = lattice.values(steps[0], float(law.first) + points) + (below + above) / 2
        mass, cdf_error = (
            law.mass[points],
            law.absolute_error + min(law.relative_error, CDF_ACCURACY),
        )
        error = float(above - below) / 2
        return Distribution(values, mass / mass.sum(), error, cdf_error, ev.mdp.minimize)
    raise _too_large(plan, np.inf)


def crossing_probability(
    ev: Evaluation, low: ArrayLike, high: ArrayLike, *, grid: float | None = None
) -> float:
    """The chance that the return lies outside ``[low[t - 1], high[t - 1]]`` at some time t.

    It is exact on a lattice, and an upper bound otherwise. In a long run, paths too unlikely to
    follow count as crossing, which adds about 1e-26.

    Parameters
    ----------
    ev : Evaluation
    low, high : array_like
        The band at times 1, 2, 3, ... One of them may be a single number, such as ``-np.inf``.
    grid : float, optional
        As in `distribution`.

    Examples
    --------
    The chance that a machine's costs run ahead of 5,000 plus 2,000 a week, in its first year:

    >>> import numpy as np, mdpconc as mc
    >>> ev = mc.solve(mc.examples.machine_repair())
    >>> round(mc.crossing_probability(ev, -np.inf, 5000 + 2000 * np.arange(1, 53)), 4)
    0.0111
    """
    check_evaluation(ev)
    band = _as_band(low, high, ev.horizon)
    steps = np.arange(1.0, band.shape[1] + 1)
    plan = Plan(ev, steps[-1:], stepwise=True)
    lattice = _choose_lattice(plan, grid)
    outward, errors = np.array([[-1], [1]]), lattice.rounding(steps)
    if errors.any():  # where no path can cross, rounding must not make one seem to
        sure = extreme_returns(plan.chain.arrays, steps.size)
        clear = outward * (band - sure) >= -8 * EPS * np.abs(sure)
        band = np.where(clear, outward * np.inf, band)
    else:  # a return on the edge is inside, however its digits fall
        slack = 8 * EPS * np.abs(ev._sure_range(steps)).max(axis=0)
        band = band + outward * slack.clip(max=lattice.step / 4)
    points = (band - lattice.base(steps) - errors) / lattice.step
    recursion = plan.recursion(lattice, steps.size, points)
    recursion.advance_to(steps.size)
    return min(recursion.crossed + recursion.lost * bool(np.isfinite(band).any()), 1.0)


def _as_band(low: ArrayLike, high: ArrayLike, horizon: int | None) -> Array:
    low, high = checks.numbers(low, "low"), checks.numbers(high, "high")
    shapes = {low.shape, high.shape} - {()}
    if len(shapes) != 1 or len(shape := shapes.pop()) != 1 or shape == (0,):
        raise ValueError(
            "low and high must give the band at times 1, 2, 3, ..., as flat arrays of one length "
            f"(one may be a single number); their shapes are {low.shape} and {high.shape}."
        )
    if horizon is not None and shape[0] > horizon:
        raise ValueError(f"low and high cover {shape[0]} times, past the horizon, {horizon}.")
    checks.limit(shape[0], 2e7, "times in the band", "Use envelope, which holds at all times.")
    band = np.array(np.broadcast_arrays(low, high))
    if (wrong := np.flatnonzero(~(band[0] <= band[1]))).size:
        t = wrong[0]
        raise ValueError(f"At time {t + 1}, low = {band[0, t]} is not at most high = {band[1, t]}.")
    return band


def _choose_lattice(plan: Plan, grid: float | None) -> Lattice:
    lattice = natural_lattice(plan.chain)
    if grid is not None:
        grid = checks.positive(grid, "grid")
        if lattice is None or lattice.step < grid * (1 - 1e-9):
            checks.limit(float(np.ptp(plan.chain.levels)) / grid, 1e12, "grid points", WAY_ROUND)
            lattice = Lattice(plan.chain, grid, False)
    if lattice is not None and plan.schedule(lattice, LIMIT)[1]:
        return lattice
    if grid is None and np.ptp(plan.chain.levels):
        rounded = plan.grid(finest_error=0.002)
        if rounded is not None and plan.relative_error(rounded) < 0.5:
            return rounded
    raise _too_large(plan, np.inf if lattice is None else plan.cost(lattice))


def _too_large(plan: Plan, cost: float) -> TooLargeError:
    size = f"about {cost:.1e} operations" if cost < np.inf else "too much time or memory"
    return TooLargeError(
        f"The law on {plan.chain.n_states:,} states at T = {plan.steps[-1]:.3g} needs {size}; "
        f"the limit is {LIMIT:.0e} operations. {WAY_ROUND}"
    )

"""How far a martingale can stray. Nothing here knows about Markov decision processes.

Each function returns a radius for a martingale :math:`M` with :math:`M_0 = 0`, from a sum that
measures its increments. That sum must be fixed in advance, not read off the path. With
``sides=1`` the whole of `delta` goes to one tail.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import zeta

from .common import checks
from .common.checks import Array

__all__ = ["azuma", "freedman", "hoeffding", "iterated_logarithm", "normal_mixture", "stitched"]


def azuma(squared_bounds: ArrayLike, delta: float, *, sides: int = 2) -> Any:
    r"""Radius that :math:`|M_T|` exceeds with probability at most `delta`, at one time.

    This is the paper's Corollary 57, :math:`\sqrt{2 \sum_t b_t^2 \log(2/\delta)}`.

    Parameters
    ----------
    squared_bounds : array_like
        :math:`\sum_t b_t^2`, where increment :math:`t` lies in :math:`[-b_t, b_t]`.
    delta : float
        The probability of failure.
    sides : {2, 1}
        The number of tails that share it.

    Examples
    --------
    >>> round(float(azuma(100, 0.05)), 1)  # 100 fair steps of size 1
    27.2
    """
    return np.sqrt(2 * _size(squared_bounds, "squared_bounds") * _log_odds(delta, sides))


def hoeffding(squared_ranges: ArrayLike, delta: float, *, sides: int = 2) -> Any:
    r"""Radius that :math:`\max_{t \le T} |M_t|` exceeds with probability at most `delta`.

    Hoeffding's (1963) form of `azuma`, which needs only the length of each increment's range.

    Parameters
    ----------
    squared_ranges : array_like
        The sum over steps of the squared length of the range, given the past.
    delta : float
        The probability of failure.
    sides : {2, 1}
        The number of tails that share it.

    Examples
    --------
    >>> round(float(hoeffding(100 * 2**2, 0.05)), 1)
    27.2
    """
    return azuma(_size(squared_ranges, "squared_ranges") / 4, delta, sides=sides)


def freedman(variance: ArrayLike, bound: ArrayLike, delta: float, *, sides: int = 2) -> Any:
    r"""Radius that :math:`\max_{t \le T} |M_t|` exceeds with probability at most `delta`.

    Freedman's (1975) inequality: :math:`bL/3 + \sqrt{(bL/3)^2 + 2vL}` with
    :math:`L = \log(2/\delta)`.

    Parameters
    ----------
    variance : array_like
        :math:`v`, a sure bound on the sum of the increments' conditional variances.
    bound : array_like
        :math:`b`, a bound on the size of every increment.
    delta : float
        The probability of failure.
    sides : {2, 1}
        The number of tails that share it.

    Examples
    --------
    >>> round(float(freedman(100, 1, 0.05)), 1)
    28.4
    """
    L = _log_odds(delta, sides)
    jump = _size(bound, "bound") * L / 3
    return jump + np.sqrt(jump**2 + 2 * _size(variance, "variance") * L)


def iterated_logarithm(steps: ArrayLike, delta: float) -> Any:
    r"""Radius that :math:`|M_T|` ever exceeds with probability at most `delta`.

    The shape in the paper's Corollary 59, :math:`\sqrt{3v (2 \log\log(3v/2) + \log(2/\delta))}`.
    From :math:`v = 10` on it lies above `stitched`, which proves it; before that it is ``inf``.

    Parameters
    ----------
    steps : array_like
        :math:`v = \sum_t b_t^2`, the number of steps if all increments lie in [-1, 1].
    delta : float
        The probability of failure.

    Examples
    --------
    >>> iterated_logarithm([9, 100], 0.05).round(1)
    array([ inf, 45.5])
    """
    steps = _size(steps, "steps")
    return np.where(steps >= 10, _iterated_logarithm(steps, delta), np.inf)[()]


def _iterated_logarithm(steps: Array, delta: float) -> Array:
    """The bare formula, as 0 where it would take the logarithm or root of a negative number."""
    log_log = np.log(np.maximum(np.log(np.maximum(1.5 * steps, 1)), 1e-300))
    return np.sqrt(3 * steps * np.maximum(2 * log_log + _log_odds(delta, 2), 0))


def stitched(squared_bounds: ArrayLike, delta: float, *, start: float = 1.0) -> Any:
    r"""Radius that :math:`|M_T|` ever exceeds with probability at most `delta`.

    The stitched boundary of Howard, Ramdas, McAuliffe and Sekhon (2021), with epochs that
    double and a share of `delta` that falls like :math:`k^{-1.4}` in the k-th.

    Parameters
    ----------
    squared_bounds : array_like
        As in `azuma`; a quarter of the squared ranges will also do.
    delta : float
        The probability of failure.
    start : float
        The value of `squared_bounds` at which the first epoch begins.

    Examples
    --------
    >>> round(float(stitched(100, 0.05)), 1)
    39.8
    """
    v = np.maximum(_size(squared_bounds, "squared_bounds"), checks.positive(start, "start"))
    price = 1.4 * np.log(np.log2(2 * v / start)) + np.log(zeta(1.4)) + _log_odds(delta, 2)
    return (2**0.25 + 2**-0.25) * np.sqrt(v * price / 2)


def normal_mixture(squared_bounds: ArrayLike, delta: float, *, best_at: float) -> Any:
    r"""Radius that :math:`|M_T|` ever exceeds with probability at most `delta`.

    The normal mixture boundary :math:`\sqrt{(v + \rho)(\log(1 + v/\rho) + 2\log(1/\delta))}`,
    as given by Howard, Ramdas, McAuliffe and Sekhon (2021).

    Parameters
    ----------
    squared_bounds : array_like
        :math:`v`, as in `stitched`.
    delta : float
        The probability of failure.
    best_at : float
        The :math:`v` near which the boundary is tightest. It fixes :math:`\rho`.

    Examples
    --------
    >>> round(float(normal_mixture(100, 0.05, best_at=100)), 1)
    30.4
    """
    v, price = _size(squared_bounds, "squared_bounds"), 2 * _log_odds(delta, 1)
    rho = checks.positive(best_at, "best_at") / (price + np.log1p(price))
    return np.sqrt((v + rho) * (np.log1p(v / rho) + price))


def _log_odds(delta: float, sides: int) -> float:
    if sides not in (1, 2):
        raise ValueError(f"sides must be 1 or 2, not {sides!r}.")
    return float(np.log(sides) - np.log(checks.fraction(delta, "delta")))


def _size(value: ArrayLike, name: str) -> Array:
    array = checks.numbers(value, name)
    if not (array >= 0).all():
        raise ValueError(f"{name} must be 0 or more, not {array[~(array >= 0)][0]}.")
    return array

"""A probability law on finitely many returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import checks
from ..common.checks import Array
from ..common.compiled import EPS
from ..common.results import Result, brief


@dataclass(frozen=True, eq=False, repr=False)
class Distribution(Result):
    """The law of the return at one time, as `distribution` returns it.

    Attributes
    ----------
    values : ndarray
        The possible returns, in increasing order. Those so unlikely that they are lost in
        `cdf_error` may be left out.
    probabilities : ndarray
        The probability of each.
    error : float
        A sure bound on how far rounding to a grid moved the return; 0 on a lattice.
    cdf_error : float
        A cautious estimate of how far floating-point arithmetic has moved `cdf`.
    minimize : bool
        Whether returns are costs, so that the worst are the highest.

    Examples
    --------
    >>> import mdpconc as mc
    >>> year = mc.distribution(mc.solve(mc.examples.machine_repair()), 52)
    >>> year.icdf(0.99), round(year.cdf(102_000), 4), round(year.cvar(0.01))
    (102000.0, 0.9913, 104556)
    """

    values: Array
    probabilities: Array
    error: float = 0.0
    cdf_error: float = 0.0
    minimize: bool = False
    _built_by_users = True

    def cdf(self, x: ArrayLike) -> Any:
        """P(R <= x)."""
        return checks.shaped(self._below[self._count_up_to(x)], x)

    def ccdf(self, x: ArrayLike) -> Any:
        """P(R > x), summed from the top so that a small tail keeps its digits."""
        return checks.shaped(self._above[self._count_up_to(x)], x)

    def icdf(self, p: ArrayLike) -> Any:
        """The least of the `values` with ``cdf(x) >= p``; a tie up to rounding counts."""
        levels = checks.numbers(p, "p")
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"p must lie between 0 and 1, not {p!r:.60}.")
        rounding = 1e-12 * np.minimum(levels, 1 - levels) + 2 * EPS * levels
        found = np.where(levels == 1, -1, np.searchsorted(self._below[1:], levels - rounding))
        return checks.shaped(self.values[found], p)

    def mean(self) -> float:
        """The expected return."""
        mode = self.values[self.probabilities.argmax()]
        return float(mode + self.probabilities @ (self.values - mode))

    def variance(self) -> float:
        """The variance of the return."""
        return float(self.probabilities @ (self.values - self.mean()) ** 2)

    def cvar(self, alpha: float) -> float:
        """The mean of the worst `alpha` of returns, splitting an atom where needed."""
        alpha = checks.fraction(alpha, "alpha", allow_one=True)
        worse = self._above[1:] if self.minimize else self._below[:-1]
        return float((alpha - worse).clip(0, self.probabilities) @ self.values / alpha)

    @cached_property
    def _below(self) -> Array:
        return _running_total(self.probabilities)

    @cached_property
    def _above(self) -> Array:
        return _running_total(self.probabilities[::-1])[::-1]

    @cached_property
    def _slack(self) -> float:
        """Lets 0.1 + 0.2 count as 0.3."""
        rounding = 4 * EPS * max(-self.values[0], self.values[-1])
        return min(rounding, np.diff(self.values).min(initial=np.inf) / 4)

    def _count_up_to(self, x: ArrayLike) -> Array:
        points = checks.numbers(x, "x")
        if np.isnan(points).any():
            raise ValueError("x must not be NaN.")
        return np.searchsorted(self.values, points + self._slack, side="right")

    def _summary(self) -> dict[str, str]:
        rows = {"mean": brief(self.mean()), "std": brief(self.variance() ** 0.5)}
        rows |= {f"{p:.0%} quantile": brief(self.icdf(p)) for p in (0.05, 0.5, 0.95)}
        return rows | {"rounding": f"at most {self.error:.2g}" if self.error else "none"}


def _running_total(probabilities: Array) -> Array:
    totals = np.concatenate([[0], np.cumsum(probabilities)])
    return totals / totals[-1]

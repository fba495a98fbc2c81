"""Where the return lies at a given time, with a stated probability."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import checks
from ..common.checks import Array, TooLargeError
from ..common.results import Result, brief
from ..laws import chernoff
from ..policies.evaluation import Evaluation, check_evaluation
from . import martingale
from .quantiles import exact_ends

METHODS = ("best", "exact", "chernoff", "freedman", "hoeffding", "azuma")
MAX_TIMES = 10**7


@dataclass(frozen=True, eq=False, repr=False)
class Interval(Result):
    """A range that holds the return with probability at least ``1 - delta``.

    ``a - b`` is an interval for the difference of two returns. It adds their deltas, and holds
    however the two runs depend on each other.

    Attributes
    ----------
    T : int or ndarray
        The times.
    low : float or ndarray
        The lower end at each time.
    high : float or ndarray
        The upper end at each time.
    delta : float
        The probability of failure.
    method : (str, str)
        What gave `low`, and what gave `high`. ``"sure"`` is the range of the rewards. Where
        several methods served different times, they are joined by commas, earliest first.

    Examples
    --------
    >>> import mdpconc as mc
    >>> band = mc.interval(mc.solve(mc.examples.two_state()), 100)
    >>> band.width, band.contains([5, 25])
    (33.0, array([False,  True]))
    """

    T: Any
    low: Any
    high: Any
    delta: float
    method: tuple[str, str]
    _built_by_users = True

    @property
    def width(self) -> Any:
        """``high - low``."""
        return self.high - self.low

    def contains(self, x: ArrayLike) -> Any:
        """Whether ``low <= x <= high``, forgiving the rounding in a sum such as 0.1 + 0.2."""
        x, slack = checks.numbers(x, "x"), 1e-13 * np.maximum(np.abs(self.low), np.abs(self.high))
        inside = (self.low - slack <= x) & (x <= self.high + slack)
        return inside if np.ndim(inside) else bool(inside)

    def __sub__(self, other: "Interval") -> "Interval":
        if not isinstance(other, Interval):
            return NotImplemented
        if not np.array_equal(self.T, other.T):
            raise ValueError("Intervals can be subtracted only if they are for the same T.")
        low, high = (" - ".join(m) for m in zip(self.method, other.method[::-1], strict=True))
        ends = self.low - other.high, self.high - other.low
        return Interval(self.T, *ends, min(self.delta + other.delta, 1.0), (low, high))

    def _summary(self) -> dict[str, str]:
        return {
            "T": brief(self.T),
            "low": f"{brief(self.low)}  ({self.method[0]})",
            "high": f"{brief(self.high)}  ({self.method[1]})",
            "delta": brief(self.delta),
        }


def interval(
    ev: Evaluation, T: ArrayLike, delta: float = 0.05, *, method: str = "best", side: str = "both"
) -> Interval:
    """Find ``low`` and ``high`` with P(low <= R_T <= high) >= 1 - delta, at each time separately.

    The guarantee covers a random start, the boundary term, and the errors of the solver. For a
    band that holds at all times at once, see `envelope`.

    Parameters
    ----------
    ev : Evaluation
    T : int or increasing array of int
        ``np.inf`` is allowed when discounting.
    delta : float
        The probability of failure, split equally between the ends unless `side` says otherwise.
    method : {"best", "exact", "chernoff", "freedman", "hoeffding", "azuma"}
        ``"azuma"`` uses the paper's K; ``"hoeffding"`` the range of the increments that can
        happen; ``"freedman"`` their variance; ``"chernoff"`` the return's moment generating
        function; ``"exact"`` its law. ``"best"`` always answers: on each side it takes the
        narrowest end that the model's size lets it afford.
    side : {"both", "upper", "lower"}
        ``"upper"`` spends all of `delta` on ``high``, and ``low`` is then the sure one.

    Examples
    --------
    >>> import mdpconc as mc
    >>> mc.interval(mc.solve(mc.examples.river_swim()), 10_000)
    Interval
      T      10000
      low    4133  (exact)
      high   4429  (exact)
      delta  0.05
    >>> mc.interval(mc.solve(mc.examples.machine_repair()), 52, 0.01, side="upper").high
    102000.0
    """
    steps, delta = check_request(ev, T, delta)
    method = checks.option(method, "method", METHODS)
    side = checks.option(side, "side", ("both", "upper", "lower"))
    tail = delta / 2 if side == "both" else delta
    found: dict[str, Array] = {}
    unsettled: Any = np.ones(steps.size, bool)
    if method in ("best", "exact"):
        found["exact"], final = exact_ends(ev, steps, tail, insist=method == "exact")
        unsettled = ~final if method == "best" else np.isinf(found["exact"]).any(axis=0)
    if method in ("best", "exact", "chernoff"):
        found["chernoff"] = np.full((2, steps.size), np.nan)
        if unsettled.any():
            work, due = (1e9 if method == "chernoff" else 3e7), steps[unsettled]
            guess = martingale.rough_variance(ev, due)
            found["chernoff"][:, unsettled] = chernoff.chernoff(
                ev._reachable, due, tail, guess, work
            )
    for name in ("freedman", "hoeffding", "azuma"):
        if method == name or (method == "best" and name != "azuma"):  # Hoeffding's is never wider
            found[name] = martingale.around_martingale(
                ev, steps, martingale.radius(ev, steps, tail, name)
            )
    if method != "best" and (missing := np.isnan(found[method][0])).any():
        raise TooLargeError(
            f"method={method!r} is too costly on {ev._reachable.n_states:,} states at "
            f"T = {steps[missing][0]:.3g}. Use method='best', which always answers."
        )
    if side != "both":
        for ends in found.values():
            ends[int(side == "lower")] = np.nan
    return narrowest(ev, T, steps, delta, found)


def check_request(ev: Evaluation, T: ArrayLike, delta: float) -> tuple[Array, float]:
    check_evaluation(ev)
    checks.limit(checks.length(T), MAX_TIMES, "times in T", "Ask for fewer times, or in batches.")
    if checks.fraction(delta, "delta") < 1e-300:
        raise ValueError(f"delta must be at least 1e-300, not {delta!r}.")
    return ev._times(T), float(delta)


def narrowest(
    ev: Evaluation, T: ArrayLike, steps: Array, delta: float, found: dict[str, Array]
) -> Interval:
    """Take the best end on each side. The candidates are not random, so the choice is free."""
    sure = ev._sure_range(steps)
    names, candidates = [*found, "sure"], np.array([*found.values(), sure])
    winners = np.nanargmin(candidates * [[-1], [1]], axis=0)
    low, high = np.take_along_axis(candidates, winners[None], axis=0)[0].clip(*sure)
    low_method, high_method = (
        ", ".join(names[i] for i in side[np.sort(np.unique(side, return_index=True)[1])])
        for side in winners
    )
    ends = checks.shaped(np.minimum(low, high), T), checks.shaped(np.maximum(low, high), T)
    return Interval(checks.whole(steps, T), *ends, delta, (low_method, high_method))

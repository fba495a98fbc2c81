"""The evaluation equation of a stationary chain: gains + values = f + gamma P values."""

from functools import cached_property

import numpy as np

from ..common.checks import TOO_SLOW, Array, PrecisionError
from ..common.compiled import EPS, exact_kernel, index
from ..models.outcomes import Outcomes
from .linear_algebra import Ordering, Resolvent, apply


def recurrent_classes(table: Outcomes) -> Array:
    """Number the closed classes 0, 1, ...; a transient state gets -1."""
    from scipy.sparse.csgraph import connected_components

    n, component = connected_components(table.matrix(), connection="strong")
    source = np.repeat(component, np.diff(table.offsets))
    closed = np.ones(n, bool)
    closed[source[source != component[table.next_state]]] = False
    return np.where(closed, np.cumsum(closed) - 1, -1)[component]


def typical_spread(rewards: Array) -> float:
    """The spread of some rewards, unswayed by a few huge penalties."""
    sample = np.sort(rewards[:: 1 + rewards.size // 500])
    distances = np.sort(np.abs(sample - sample[sample.size // 2]))
    distances = distances[distances > 1e-9 * np.abs(sample[sample.size // 2])]
    usual = distances[(distances.size - 1) // 2] if distances.size else np.inf
    return min(np.ptp(rewards), 100 * usual)


class Equation:
    """Solves the equation for any right-hand side f, and checks the residual.

    Without discounting, `gains` are the long-run averages of f. With it they are a constant
    level, split off so that the differences between values keep their digits as gamma nears 1;
    the discounted value is ``values + gains / (1 - gamma)``.
    """

    def __init__(self, table: Outcomes, gamma: float) -> None:
        self.table, self.gamma = table, gamma
        self._pins: Array | None = None

    @cached_property
    def classes(self) -> Array:
        return recurrent_classes(self.table)

    @property
    def unique(self) -> bool:
        """Whether the equation fixes the values up to one constant."""
        return self.gamma < 1 or self.classes.max() == 0

    def solve(self, f: Array) -> tuple[Array, Array]:
        """With several recurrent classes the values are the bias: mean zero in each."""
        gains, values = self._checked(f)
        return gains, values if self.unique else values - self._checked(values)[0]

    def anchored(self, values: Array) -> Array:
        """Where a constant is free, make the value of the first recurrent state zero."""
        return values - values[self.classes.argmax()] if self.gamma == 1 and self.unique else values

    def _residual(self, f: Array, gains: Array, values: Array) -> Array:
        return _residual(*self.table.moves, f, self.gamma, gains, values)

    def _checked(self, f: Array) -> tuple[Array, Array]:
        spread = np.ptp(f)
        if spread == 0:
            return f.copy(), np.zeros(f.size)
        aim, rounding = 1e-14 * typical_spread(f), 4 * EPS * np.abs(f)
        if self._pins is None and (found := self._swept(f, aim + rounding.min())):
            return found
        for careful in (False, True):
            with np.errstate(all="ignore"):
                if careful or self._pins is None:
                    self._factorise(careful)
                gains, values = self._attempt(f)
                for refinements_left in (3, 2, 1, 0):
                    residual = self._residual(f, gains, values)
                    size, error = (
                        np.abs(values),
                        np.abs(residual) - rounding - 4 * EPS * np.abs(gains),
                    )
                    if (error <= aim + 1e-14 * size).all() or not refinements_left:
                        break
                    gain_step, value_step = self._attempt(residual)
                    gains, values = gains + gain_step, values + value_step
                # Beside huge values any residual looks small, so the rewards set a limit too.
                allowed = min((1e-11 if careful else 1e-14) * (spread + size.max()), 1e-6 * spread)
            if error.max() <= allowed:
                return gains if self.unique else self._merged(gains, f), values
        raise PrecisionError(TOO_SLOW)

    def _swept(self, f: Array, tolerance: float) -> tuple[Array, Array] | None:
        """A large chain that forgets its start quickly needs only value iteration."""
        if Ordering(self.table, 100, reorder=False).narrow or not self.unique:
            return None
        pin = self.classes.argmax() if self.gamma == 1 else 0
        values, allowed = np.zeros(f.size), 10 * np.ptp(f)
        while True:
            following = apply(self.table, f, self.gamma, values)
            residual = np.ptp(following - values)
            if residual <= tolerance:
                return np.full(f.size, following[pin]), values
            if residual > allowed:
                return None
            values, allowed = following - following[pin], 0.9 * allowed

    def _merged(self, gains: Array, f: Array) -> Array:
        """One gain for all states, if the classes' gains differ by rounding alone."""
        recurrent = f[self.classes >= 0]
        rounding = 1e-13 * np.ptp(recurrent) + 4 * EPS * np.abs(recurrent).max()
        found = gains[self.classes >= 0]
        return np.full(f.size, found[0]) if np.ptp(found) <= rounding else gains

    def _factorise(self, careful: bool) -> None:
        """Pin one state of each recurrent class: the first, or with care the most visited."""
        n = self.table.n_rows
        pinned, ones = np.zeros(n, bool), np.ones(n)
        self._pins = np.empty(0, int)
        if self.gamma == 1:
            order = np.flatnonzero(self.classes >= 0)
            if careful:
                visits = Resolvent(self.table, 1 - 1e-12, pinned).solve(ones, transposed=True)
                order = order[np.argsort(-visits[order], kind="stable")]
            self._pins = order[np.unique(self.classes[order], return_index=True)[1]]
            pinned[self._pins] = True
        self._resolvent = Resolvent(self.table, self.gamma, pinned)
        if self.gamma == 1:
            self._pin_rows = self.table.take(self._pins)
            self._time_to_pin = self._resolvent.solve(ones)
            self._cycle_length = self._over_cycle(ones, self._time_to_pin)

    def _over_cycle(self, f: Array, to_pin: Array) -> Array:
        """The expected sum of f from each pin until the chain returns to it."""
        return apply(self._pin_rows, f[self._pins], 1.0, to_pin)

    def _attempt(self, f: Array) -> tuple[Array, Array]:
        solve, n = self._resolvent.solve, f.size
        if self.gamma < 1:
            values = solve(f)
            if abs(values[0]) < 1000 * np.ptp(values):
                return np.zeros(n), values
            level = (1 - self.gamma) * values[0]
            return np.full(n, level), solve(f - level)
        to_pin = solve(f)
        class_gains = self._over_cycle(f, to_pin) / self._cycle_length
        if np.ptp(class_gains) == 0:
            return np.full(n, class_gains[0]), to_pin - class_gains[0] * self._time_to_pin
        at_pins = np.zeros(n)
        at_pins[self._pins] = class_gains
        absorbed = solve(apply(self.table, np.zeros(n), 1.0, at_pins))
        absorbed = absorbed.clip(class_gains.min(), class_gains.max())
        gains = np.where(self.classes >= 0, class_gains[self.classes], absorbed)
        return gains, solve(f - gains)


@exact_kernel
def _residual(
    offsets: Array,
    probability: Array,
    next_state: Array,
    f: Array,
    gamma: float,
    gains: Array,
    values: Array,
) -> Array:
    """Written in differences, so that a rare move between distant values keeps its digits."""
    residual = np.empty(f.size)
    for s in range(f.size):
        drift = 0.0
        for k in range(index(offsets[s]), index(offsets[s + 1])):
            drift += probability[k] * (values[index(next_state[k])] - values[s])
        residual[s] = f[s] - gains[s] + gamma * drift - (1 - gamma) * values[s]
    return residual

"""Put rewards on a lattice, and say how far that moves the return."""

from fractions import Fraction
from math import lcm
from typing import NamedTuple

import numpy as np

from ..common.checks import Array
from ..common.compiled import EPS, exact_kernel
from ..policies.chain import Chain, discounted_count

_MOST_POINTS = 10**7  # between the smallest reward and the largest


class Lattice(NamedTuple):
    """Step t pays ``gamma**t * origin`` plus a whole number of `step`s, give or take rounding."""

    chain: Chain
    step: float
    natural: bool  # found in the rewards, not imposed on them

    @property
    def origin(self) -> float:
        return self.chain.levels[0]

    def in_steps(self) -> Chain:
        """The chain with rewards measured in steps from the origin, not yet rounded."""
        return self.chain.with_rewards((self.chain.table.reward - self.origin) / self.step)

    def moving_steps(self, steps: Array) -> Array:
        """How many of these steps matter: discounted rewards soon all round to the origin."""
        gamma, top = self.chain.gamma, np.ptp(self.chain.levels) / self.step
        if top < 0.5:
            return np.zeros(steps.size)
        return steps if gamma == 1 else steps.clip(max=np.log(0.5 / top) // np.log(gamma) + 2)

    def base(self, steps: Array) -> Array:
        """The return at point 0 of the lattice."""
        return self.origin * discounted_count(self.chain.gamma, steps)

    def values(self, T: float, points: Array) -> Array:
        """The returns at these points: 0.3, and not 0.1 + 0.2, when the step is a tenth."""
        origin, step = _ratio(self.origin), _ratio(self.step)
        if self.natural and origin is not None and step:
            scale = lcm(origin.denominator, step.denominator)
            return (T * float(origin * scale) + points * float(step * scale)) / scale
        return self.base(np.array(T)) + self.step * points

    def rounding(self, steps: Array) -> Array:
        """Sure bounds on the true return less the rounded one: shape (2, times)."""
        gamma, levels = self.chain.gamma, self.chain.levels
        scaled, noise = (levels - self.origin) / self.step, 4 * EPS * np.abs(levels).max()
        if gamma == 1:
            per_step = _cumulative_rounding(scaled, 1.0, 1)[:, 1] * self.step
            if self.natural and self._faithful(np.abs(per_step).max(), noise, steps[-1]):
                return np.zeros((2, steps.size))
            errors = np.outer(per_step, steps)
        else:
            moving = self.moving_steps(steps)
            errors = _cumulative_rounding(scaled, gamma, int(moving[-1]))[:, moving.astype(int)]
            errors[1] += scaled[-1] * gamma**moving * discounted_count(gamma, steps - moving)
            errors *= self.step
        return errors + np.outer([-noise, noise], discounted_count(gamma, steps)) * (
            levels.size > 1
        )

    def _faithful(self, miss: float, noise: float, last: float) -> bool:
        """A decimal's distance from the nearest double is no error, unless it hides a reward."""
        levels = self.chain.levels
        if miss == 0 and np.abs(levels).max() * last < 2**52 and (levels % 1 == 0).all():
            return True
        finest = np.diff(np.union1d(levels, 0)).min(initial=np.inf)
        return miss <= 4 * noise <= 1e-4 * finest


def natural_lattice(chain: Chain) -> Lattice | None:
    """The coarsest lattice that holds every undiscounted reward, if there is one."""
    levels = chain.levels
    spread = levels[-1] - levels[0]
    if spread == 0:
        return Lattice(chain, 1.0, chain.gamma == 1)
    if chain.gamma < 1:
        return None
    positions, noise = (levels - levels[0]) / spread, 4 * EPS * np.abs(levels).max() / spread
    points = 1
    while True:
        misses = np.abs(positions - np.rint(positions * points) / points) > noise + EPS
        if not misses.any():
            step = spread / points
            return Lattice(chain, float(_ratio(step, noise * step) or step), True)
        ratio = _ratio(positions[misses.argmax()], noise)
        if ratio is None or not points < (points := lcm(points, ratio.denominator)) <= _MOST_POINTS:
            return None


def _ratio(x: float, noise: float = 0.0) -> Fraction | None:
    """A simple fraction that differs from x by no more than `noise` and its own rounding."""
    for digits in range(8):
        ratio = Fraction(x).limit_denominator(10**digits)
        if abs(x - ratio) <= noise + EPS * abs(x):
            return ratio
    return None


@exact_kernel
def _cumulative_rounding(levels: Array, gamma: float, n: int) -> Array:
    errors = np.zeros((2, n + 1))
    for t in range(n):
        low = high = 0.0
        weight = gamma ** float(t)
        for level in levels:
            error = level * weight - np.rint(level * weight)
            low, high = min(low, error), max(high, error)
        errors[0, t + 1], errors[1, t + 1] = errors[0, t] + low, errors[1, t] + high
    return errors

"""Choose the lattice and the algorithm for exact laws, by counting operations in advance."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..common.checks import Array, TooLargeError
from ..guarantees import martingale
from ..policies.evaluation import Evaluation
from . import chernoff, fourier, recursion
from .lattice import Lattice
from .recursion import Recursion

# Costs are in nominal nanoseconds. They come from sizes alone, never from a clock.
INSTANT, BRIEF, LIMIT = 1e8, 3e9, 6e10
CDF_ACCURACY = 1e-9


class Law(NamedTuple):
    """Probabilities at consecutive points of a lattice, with the error of a tail sum."""

    first: int
    mass: Array
    absolute_error: float
    relative_error: float


class Plan:
    """The exact laws of one evaluation at some times."""

    def __init__(self, ev: Evaluation, steps: Array, *, stepwise: bool = False) -> None:
        self.ev, self.steps, self._stepwise = ev, steps, stepwise
        self.chain = ev._reachable.reachable(steps[-1])
        self.window = martingale.window(ev, steps, fourier.OUTSIDE)
        self._tightened = False

    def tighten(self) -> None:
        """Spend a few milliseconds on a narrower window."""
        if not self._tightened and self.chain.n_states <= 1000:
            guess = martingale.rough_variance(self.ev, self.steps)
            low, high = chernoff.chernoff(self.chain, self.steps, fourier.OUTSIDE, guess, 1e6)
            self.window = np.array([np.fmax(self.window[0], low), np.fmin(self.window[1], high)])
        self._tightened = True

    def costs(self, lattice: Lattice) -> tuple[Array, Array]:
        """For each time, the cost of stepping there from 0, and of one Fourier inversion."""
        moving, top = lattice.moving_steps(self.steps), np.ptp(self.chain.levels) / lattice.step
        width = (self.window[1] - self.window[0]) / lattice.step + 1
        widest = np.maximum.accumulate(np.minimum(1.4 * width, moving * top + 1))
        stepping = recursion.cost(self.chain, self.steps if self._stepwise else moving, widest)
        if self._stepwise or not self._all_rows_filled:
            return stepping, np.full(moving.size, np.inf)
        width += 0 if lattice.natural else moving
        return stepping, fourier.cost(self.chain, self.steps, width, top)

    def cost(self, lattice: Lattice) -> float:
        """The cost of the laws at all the times."""
        return float(self._totals(*self.costs(lattice)).min())

    def schedule(self, lattice: Lattice, budget: float) -> tuple[int, int]:
        """Step to the first k times and invert up to the n-th: the most that the budget allows."""
        if self.cost(lattice) > INSTANT / 4 or self.steps[-1] > 1e5:
            self.tighten()
        stepping, inverting = self.costs(lattice)
        fewest, most = 0, stepping.size
        while fewest < most:
            n = (fewest + most + 1) // 2
            fits = self._totals(stepping[:n], inverting[:n]).min() <= budget
            fewest, most = (n, most) if fits else (fewest, n - 1)
        return int(self._totals(stepping[:most], inverting[:most]).argmin()), most

    def grid(self, finest_error: float) -> Lattice | None:
        """As fine a grid as is instant; finer, to reach `finest_error`, if that is still brief.

        The error is a share of the window. If nothing is brief, the coarsest grid that fits.
        """
        chosen = None
        for bits in range(3, 21):
            lattice = Lattice(self.chain, np.ptp(self.chain.levels) / 2**bits, False)
            if self.cost(lattice) > INSTANT:
                self.tighten()
            budget = LIMIT if chosen is None else BRIEF
            if chosen is not None and self.relative_error(chosen) <= finest_error:
                budget = INSTANT
            if self.cost(lattice) > budget or self.relative_error(lattice) < 1e-5 / 2:
                return chosen or (lattice if self.cost(lattice) <= LIMIT else None)
            chosen = lattice
        return chosen

    def relative_error(self, lattice: Lattice) -> float:
        """Roughly, the rounding error at the last time as a share of the window."""
        moving, gamma = lattice.moving_steps(self.steps)[-1], self.chain.gamma
        if gamma < 1:
            moving = min(self.steps[-1], moving + 1 / (1 - gamma))
        width = max(self.window[1, -1] - self.window[0, -1], np.ptp(self.chain.levels))
        return lattice.step * moving / 2 / width

    def laws(self, lattice: Lattice, budget: float) -> Iterator[tuple[int, Law]]:
        """The position of each affordable time, with its law."""
        n_stepped, n_affordable = self.schedule(lattice, budget)
        chain, moving = lattice.in_steps(), lattice.moving_steps(self.steps).astype(np.int64)
        recursion = self.recursion(lattice, int(moving[max(n_stepped - 1, 0)]))

        def stepped(i: int, budget: float = np.inf) -> Law:
            recursion.advance_to(moving[i], budget)
            return Law(*recursion.law(), recursion.lost, recursion.relative_error)

        try:
            yield from ((i, stepped(i)) for i in range(n_stepped))
        except TooLargeError:  # wider than estimated: the later times are not affordable after all
            return
        if n_affordable == n_stepped:
            return
        stepping, inverting = self.costs(lattice)
        chain = chain.with_rewards(np.rint(chain.table.reward))
        points = self.window - lattice.base(self.steps) - lattice.rounding(self.steps)[::-1]
        slack = 1e-6 * lattice.step + 1e-15 * np.abs(self.window).max()
        points = (points + np.array([[-slack], [slack]])) / lattice.step
        for i in range(n_stepped, n_affordable):
            # Both estimates can be far off: each state's own window may be tiny, and how many
            # frequencies matter shows only on trying. So each method may hand over to the other.
            law, low, high = None, int(np.ceil(points[0, i])), int(np.floor(points[1, i]))
            with suppress(TooLargeError):
                law = stepped(i, inverting[i] / 8) if inverting[i] > 10 * INSTANT else None
            if law is None:
                with suppress(TooLargeError):
                    work = min(3 * budget, max(stepping[i], INSTANT))
                    mass, error = fourier.law(chain, int(moving[i]), low, high, work)
                    law = Law(low, mass, error, mass.size * 1e-16)
            if (law is None or law.absolute_error > CDF_ACCURACY) and stepping[i] <= 3 * budget:
                with suppress(TooLargeError):
                    law = stepped(i)
            if law is None:
                return
            yield i, law

    def recursion(self, lattice: Lattice, last: int, *band: Array) -> Recursion:
        """Keep even the least likely returns when that is cheap."""
        everything = last * np.ptp(self.chain.levels) / lattice.step + 1
        cheap = recursion.cost(self.chain, np.array(float(last)), everything) <= INSTANT / 10
        return Recursion(lattice.in_steps(), 1e-290 if cheap else 1e-32, *band)

    @cached_property
    def _all_rows_filled(self) -> bool:
        """False if the chain was cut off where the last time cannot reach."""
        return bool(np.diff(self.chain.table.offsets).all())

    @staticmethod
    def _totals(stepping: Array, inverting: Array) -> Array:
        """The cost of stepping to the first k times and inverting the rest, for each k."""
        reading = 3e4 * np.arange(stepping.size + 1)
        return np.append(0, stepping) + reading + np.append(np.cumsum(inverting[::-1])[::-1], 0)

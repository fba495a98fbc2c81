"""The characteristic function of a chain's return, by the cheaper method at each frequency.

A frequency is stepped until it stops early. If that takes as long as squaring would, and the
chain allows it, it is squared instead.
"""

import numpy as np

from ..common.checks import Array, limit
from ..common.threads import progress_bar
from ..policies.chain import Chain
from .phases import Frequencies, Spectrum
from .recursion import WAY_ROUND
from .squaring import PRODUCTS_TO_DISMISS, Squaring, product_cost
from .stepping import LANES, Stepping, step_cost

_TYPICAL_LIFETIME = 200  # steps that a frequency takes to stop, in a chain small enough to square
_BUDGET_PER_FREQUENCY = 3000  # nanoseconds, so that a few seconds allow a million
_INSTANT = 5e6  # nanoseconds
_TRIAL_COST = 1e9  # nanoseconds; a frequency that outlasts this is expected never to stop
_CORES_ASSUMED = 2  # costs must not depend on the machine, or answers would


def significant_frequencies(
    chain: Chain, live: Array, first_time: float, period: int, budget: float
) -> Array:
    """The frequency numbers up to period / 2, less those shown to be negligible from then on.

    Raises `TooLargeError`, before they take any memory, if there are too many for the `budget`.
    """
    most = budget / _BUDGET_PER_FREQUENCY
    if product_cost(chain) < np.inf and live.all():  # an end keeps the norm of Q at 1
        stepping_cost = _TYPICAL_LIFETIME * step_cost(chain)
        return Squaring(chain, period).significant(int(first_time), stepping_cost, budget / 8, most)
    limit(period // 2, most, "frequencies", WAY_ROUND)
    return np.arange(1.0, period // 2 + 1)


class Characteristic:
    """E exp(i w R_T) at some frequencies, for any T up to `last_time`."""

    def __init__(
        self, chain: Chain, live: Array, last_time: float, frequencies: Frequencies, budget: float
    ) -> None:
        self._chain, self.frequencies, self._budget = chain, frequencies, budget
        self._stepping = Stepping(chain, live, last_time)
        self._step_cost = self._stepping.step_cost
        # Squaring takes a product for each bit of T. If no state has ended, most frequencies are
        # dismissed sooner, and stepping gives way to it after the cost of those few products.
        bits = np.log2(2 * last_time)
        self._squaring_cost = (bits / 2 if live.all() else bits) * product_cost(chain)
        patience = min(bits, PRODUCTS_TO_DISMISS) if live.all() else bits
        longest_pass = min(budget / LANES, patience * product_cost(chain))
        self._max_steps = np.ceil(longest_pass / self._step_cost)
        if frequencies.numbers.size * self._squaring_cost <= _INSTANT:
            self._max_steps = 0  # which also spares a first call the compiling of the passes

    def costs(self, times: Array) -> Array:
        """Roughly the nanoseconds that each time would take alone.

        How soon frequencies stop shows only on trying, so a sample of them is run. Each stands
        for those between it and the next.
        """
        n = self.frequencies.numbers.size
        # Unless steps are alike, the lowest block runs to the end, so it is not worth trying.
        skipped = 0 if self._chain.homogeneous or n <= LANES else LANES
        sample = np.unique(np.geomspace(skipped + 1, max(n, 1), LANES).astype(int))[:n] - 1
        counts = np.diff(sample, append=n)
        longest_trial = np.ceil(_TRIAL_COST / LANES / self._step_cost)
        lifetimes = self._lifetimes(sample, counts, min(times[-1], self._max_steps, longest_trial))
        lifetimes, counts = np.append(lifetimes, np.inf), np.append(counts, skipped)
        steps = np.minimum(times[:, None], lifetimes)
        n_squared = (steps > self._max_steps) @ counts
        steps = steps.clip(max=self._max_steps)
        longest_pass = LANES * (steps * (counts > 0)).max(axis=1)
        stepping = self._step_cost * np.maximum(steps @ counts / _CORES_ASSUMED, longest_pass)
        return stepping + np.where(n_squared > 0, self._squaring_cost, 0) * n_squared

    def _lifetimes(self, sample: Array, counts: Array, most_steps: float) -> Array:
        """Follow the sample for as long as the frequencies that it stands for are affordable."""
        lifetimes, tried = np.full(sample.size, np.inf), 0.0
        while (running := lifetimes == np.inf).any():
            affordable = _CORES_ASSUMED * self._budget // (counts @ running * self._step_cost)
            steps = min(most_steps, affordable)
            if steps <= 1.5 * tried:
                break
            frequencies = self.frequencies.take(sample[running])
            lifetimes[running], tried = self._stepping.lifetimes(frequencies, steps), steps
        return lifetimes

    def spectrum(self, times: Array, cost: float) -> Spectrum:
        """`cost` is the expected one, from `costs`."""
        found = self._stepping.spectrum(
            self.frequencies, times, self._max_steps, cost * _CORES_ASSUMED
        )
        unfinished = found.error == np.inf
        late, slow = unfinished.any(axis=1), np.flatnonzero(unfinished.any(axis=0))
        if slow.size and slow.size * self._squaring_cost <= 10 * self._budget:
            with progress_bar(slow.size, "frequency") as bar:
                squaring = Squaring(self._chain, self.frequencies.period)
                numbers = self.frequencies.numbers[slow]
                for batch, squared in squaring.spectra(numbers, times[late]):
                    cells = np.ix_(late, slow[batch])
                    found.change[cells], found.error[cells] = squared
                    bar.update(slow[batch].size)
        return found

"""The ends of an interval, read off the law with every error counted against them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ..common.checks import Array, TooLargeError
from ..common.threads import progress_bar
from ..laws.chernoff import Effort, chernoff
from ..laws.engine import Request, laws
from ..laws.epochs import spans
from ..laws.far_tails import far_ends
from ..laws.lattice import natural_lattice, without_residues
from ..laws.refinement import Aim
from ..laws.squaring import product_cost
from ..laws.trim import trim
from ..policies.chain import Chain

# Shares of the tail's probability. They affect how tight the ends are, never whether they hold.
_EXACT_SHARE = 1e-7  # too little to move a quantile on a lattice, as a rule
_NEGLIGIBLE_SHARE = 1e-3
_TRIMMED_SHARE = 5e-3
_RARE_SHARE = 0.45  # trimming may lose twice its allowance

_QUICK_WORK, _THOROUGH_WORK = 3e7, 1e9  # outcomes that one of Chernoff's tilts may visit
_LARGE_STEP = 50_000  # outcomes, past which a coarser search for the tilt will do

_ROUNDING = 1e-16  # no inversion is more accurate
_FAR_TAIL = 1e-7  # below this, rounding can keep an end from being exact
_OUTWARD = np.array([-1, 1])


class Ends(NamedTuple):
    """The low and high ends (NaN where there is no law), and which are exact: (2, times) each."""

    values: Array
    exact: Array
    tight: Array  # by time: whether no other method could do noticeably better


def law_ends(chain: Chain, times: Array, tail: float, copies: int, budget: float) -> Ends:
    """Try for an exact law, then a smoothed one, then one without the rarer extremes."""
    shape = 2, times.size
    ends = Ends(np.full(shape, np.nan), np.zeros(shape, bool), np.zeros(times.size, bool))
    aim = Aim(share=0.004, worst_share=0.064, tail=min(tail, 0.1), chance=0.003)
    exact = Request(_EXACT_SHARE * tail, _EXACT_SHARE * tail, budget, budget)
    smoothed = Request(_NEGLIGIBLE_SHARE * tail, _TRIMMED_SHARE * tail, budget, budget / 30, aim)
    blurred = np.ones(times.size, bool)  # no law yet, or one whose error is much of its width

    def keep(i: int, values: Array, exact: Array) -> None:
        better = ~(_OUTWARD * values > _OUTWARD * ends.values[:, i])
        ends.values[better, i] = values[better]
        ends.exact[:, i] |= exact

    def attempt(request: Request, wanted: Array) -> None:
        due = np.flatnonzero(wanted)
        for k, law, met in laws(chain, times[due], copies, request) if due.size else ():
            values, exact = law.ends(tail)
            keep(due[k], values, exact)
            ends.tight[due[k]] |= met and law.absolute < tail / 10
            blurred[due[k]] &= not (np.ptp(values) < np.inf and 10 * law.error <= np.ptp(values))
            bar.update(int(met))

    with progress_bar(times.size, "time") as bar:
        attempt(exact, blurred)
        if tail < _FAR_TAIL:
            inexact: Any = ~ends.exact.all(axis=0)
            for i, values, is_exact in _far_ends(chain, times, inexact, tail, copies, budget):
                keep(i, values, is_exact)
        ends.tight[ends.exact.all(axis=0)] = True
        if smoothed.negligible > _ROUNDING / 100:
            attempt(smoothed, ~ends.tight)
            sharp = aim._replace(worst_share=aim.share)
            without_rare = smoothed._replace(allowance=_RARE_SHARE * tail, aim=sharp)
            attempt(without_rare, ~ends.tight & blurred)
    return ends


def _far_ends(
    chain: Chain, times: Array, wanted: Array, tail: float, copies: int, budget: float
) -> Iterator[tuple[int, Array, Array]]:
    """By tilting, where the rewards lie on a lattice and every step is alike."""
    chain = without_residues(chain)
    if product_cost(chain) < np.inf and (lattice := natural_lattice(chain)) is not None:
        for i in np.flatnonzero(wanted).tolist():
            with suppress(TooLargeError):
                yield i, *far_ends(chain, lattice, times[i], tail, copies, budget)


def chernoff_ends(
    chain: Chain, times: Array, variance: Array, tail: float, copies: int, *, insist: bool
) -> Array:
    """Chernoff's ends, or NaN. Unless told to `insist`, they are cheap, and for a trimmed chain."""
    ends, n_zeros = np.zeros((2, times.size)), int(times[0] == 0)
    for near, span, which in spans(chain, times[n_zeros:]):
        due, tails = np.arange(n_zeros, times.size)[which], np.array(tail)
        if not insist:
            near, lost = trim(near, times[due], span.last, _TRIMMED_SHARE * tail / copies)
            tails = tail - copies * lost
        effort = Effort(_THOROUGH_WORK if insist else _QUICK_WORK)
        if near.step_size > _LARGE_STEP:
            effort = effort._replace(strides=(8, 4))
        ends[:, due] = chernoff(near, times[due], tails, variance[due], effort, copies)
    return ends

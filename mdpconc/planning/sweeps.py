"""Modified policy iteration: Bellman backups, with sweeps of the policy in hand between them."""

from typing import NamedTuple

import numpy as np

from ..common.checks import Array
from ..policies.poisson import typical_spread
from .bellman import Backups, Model, Tape
from .problem import Problem

_ACCURACY = 2e-12  # of the optimality equation, relative to the spread of the rewards
_LARGEST_VALUE = 1e4  # in the same unit; past it, rounding in the largest would swamp the rest
_ROUNDING = 4e-15

# These affect only speed.
_BACKUP_COST = 3  # in sweeps of one policy
_SWEEPS_PER_ROOT = 20  # times the root of the number of states: the cost of a few sparse LUs
_LEAST_SWEEPS = 300


class Swept(NamedTuple):
    """Where the sweeps got to. Unless they `settled`, only the choice is of use."""

    settled: bool
    choice: Array
    gain: float  # with a discount, the level that `Equation` splits off
    values: Array
    tolerance: float  # to which the optimality equation holds
    least_gaps: Array  # a lower bound on how far each state's other actions fall short


def sweep(problem: Problem, gamma: float) -> Swept:
    """Go on until a backup changes all values alike, or until exact solves would be cheaper.

    The best gain, or (1 - gamma) times the error of the values, lies within the range of the
    changes that a backup makes. The level follows that change, to keep the values small.
    """
    n = problem.n_states
    values = np.zeros((2, n))
    backups = Backups(problem, Model.of(problem, gamma), Tape(values, np.empty((1, n), np.int32)))
    backups.run(1)
    best_rewards = values[backups.t % 2]
    spread = typical_spread(best_rewards)
    backups.level = best_rewards[0]
    best_rewards -= backups.level
    span = following = np.inf
    budget = _LEAST_SWEEPS + _SWEEPS_PER_ROOT * np.sqrt(n)
    while True:
        clock = backups.clock
        previous, span = span, backups.run(1)
        before, after = values[(backups.t + 1) % 2], values[backups.t % 2]
        backups.level += after[0] - before[0]
        largest = np.abs(before).max()
        tolerance = _ACCURACY * spread + _ROUNDING * (largest + abs(backups.level))
        budget -= _BACKUP_COST
        trusted = largest <= _LARGEST_VALUE * spread
        if span <= tolerance or not trusted or budget < -backups.t:
            choice, due = backups.memory
            settled = trusted and span <= tolerance
            return Swept(settled, choice, backups.level, before.copy(), tolerance, due - clock)
        n_sweeps, enough = _sweeps_after(span, previous, following, tolerance)
        following = backups.run(n_sweeps, enough, maximise=False)


def _sweeps_after(
    span: float, previous: float, following: float, tolerance: float
) -> tuple[int, float]:
    """How often to sweep the policy in hand, and at what span of changes to stop early.

    The spans are those of this backup, of the previous one, and of the sweep just before this one.
    """
    if span > 0.9 * previous:  # news of a reward is still spreading, and only backups carry it
        return 2, tolerance / 2
    if span > following or previous == np.inf:  # the policy is still changing
        return 10, max(0.15 * span, tolerance / 2)
    return 50, tolerance / 2

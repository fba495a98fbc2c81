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
_LEAST_SWEEPS, _SWEEPS_PER_ROOT = 60, 4  # a sparse LU on n states costs 60 + 4 sqrt(n) sweeps
_LUS_TO_FINISH = 3  # for policy iteration, from a policy that stands
_MOST_LUS = 5  # whose cost the sweeps may reach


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
    span, following, n_done = np.inf, np.inf, 0
    lu_cost = _LEAST_SWEEPS + _SWEEPS_PER_ROOT * np.sqrt(n)
    budget = _MOST_LUS * lu_cost
    while True:
        clock, held = backups.clock, backups.memory.choice.copy()
        previous, span = span, backups.run(1)
        before, after = values[(backups.t + 1) % 2], values[backups.t % 2]
        backups.level += after[0] - before[0]
        largest = np.abs(before).max()
        tolerance = _ACCURACY * spread + _ROUNDING * (largest + abs(backups.level))
        budget -= _BACKUP_COST
        trusted = largest <= _LARGEST_VALUE * spread
        choice, due = backups.memory
        # Once the policy stands, an exact solve can replace all the sweeps that are left. Until
        # they have cost as much as one, it may only seem to stand.
        stands = -backups.t > lu_cost and np.array_equal(choice, held)
        crawls = (
            stands and _sweeps_left(span, previous, tolerance, n_done) > _LUS_TO_FINISH * lu_cost
        )
        if span <= tolerance or not trusted or crawls or budget < -backups.t:
            settled = trusted and span <= tolerance
            return Swept(settled, choice, backups.level, before.copy(), tolerance, due - clock)
        n_sweeps, enough = _sweeps_after(span, previous, following, tolerance)
        t = backups.t
        following = backups.run(n_sweeps, enough, maximise=False)
        n_done = t - backups.t + 1


def _sweeps_left(span: float, previous: float, tolerance: float, n_done: int) -> float:
    """At the rate at which the last `n_done` sweeps cut the span; 0 if that cannot be told."""
    if not 0 < tolerance < span < previous < np.inf:
        return 0.0
    return n_done * np.log(span / tolerance) / np.log(previous / span)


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

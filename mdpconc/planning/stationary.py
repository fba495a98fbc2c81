"""Optimal stationary policies, for average and discounted reward.

Policy iteration gives the answer, exactly and however slowly the model mixes. On a large model its
linear systems are costly, so sweeps of value iteration come first. They often settle the matter,
and otherwise leave policy iteration a good policy to start from.
"""

import numpy as np

from ..common.checks import Array
from ..models.mdp import MDP
from ..policies.elimination import find_order
from ..policies.evaluation import Evaluation, stationary
from ..policies.linear_algebra import Budget, apply
from ..policies.poisson import Equation, Solution, typical_spread
from .average import best_gain_and_bias, other_classes
from .bellman import Backups, Model, Tape
from .policy_iteration import Planner
from .problem import Problem

_ACCURACY = 2e-12  # of the optimality equation after sweeps, relative to the spread of the rewards
_LARGEST_VALUE = 1e4  # in the same unit; past it, rounding in the largest would swamp the rest
_ROUNDING = 4e-15

# These affect only speed.
_CHEAP_ELIMINATION = Budget(3e5, 12)
_BACKUP_COST = 5  # in sweeps of one policy
_SWEEPS_PER_ROOT = 15  # times the root of the number of states: the cost of a few sparse LUs
_LEAST_SWEEPS = 300


def solve_stationary(mdp: MDP, gamma: float) -> Evaluation:
    """An optimal policy over an infinite horizon; `gamma` = 1 is average reward."""
    choice, gains, values = _optimum(mdp, gamma)
    return stationary(mdp, mdp._pair_action[choice], gamma, mdp._sign * gains, mdp._sign * values)


def _optimum(mdp: MDP, gamma: float) -> tuple[Array, Array, Array]:
    """The choice, and its gains and values as `Equation.solve` gives them."""
    problem, n = Problem.of(mdp), mdp.n_states
    model = Model.of(mdp, problem.rewards, gamma)
    if problem.rewards.size == n or (not model.dense and _eliminates_cheaply(problem)):
        choice = problem.greedy()
    else:
        backups = Backups(model, Tape(np.zeros((2, n)), np.empty((1, n), np.int32)))
        choice, swept = backups.memory.choice, _sweep(backups)
        if swept and gamma < 1:
            return choice, swept.gains, swept.values[:, 0]
        if swept and (found := _undiscounted(problem, backups, swept)):
            return choice, *found
    if gamma < 1:
        best = Planner(problem, gamma).optimise(choice)
    else:
        best = best_gain_and_bias(problem, choice)
    gains, values = best.equation.in_doubles(best.solution)
    return best.choice, gains, values


def _eliminates_cheaply(problem: Problem) -> bool:
    n, budget = problem.n_states, _CHEAP_ELIMINATION.of(problem.table)
    if n**3 <= 3 * budget:
        return True
    return find_order(problem.all_moves, np.zeros(n, bool), budget, search=False).work <= budget


def _sweep(backups: Backups) -> Solution | None:
    """Modified policy iteration, until a backup changes all values alike or it has cost too much.

    The best gain, or (1 - gamma) times the error of the values, lies within the range of the
    changes that a backup makes. `backups.level` follows that change, to keep the values small.
    """
    values, n = backups.tape.values, backups.memory.choice.size
    backups.run(1)
    rewards = values[backups.t % 2]
    spread = typical_spread(rewards)
    backups.level = rewards[0]
    rewards -= backups.level
    span = following = np.inf
    budget = _LEAST_SWEEPS + _SWEEPS_PER_ROOT * np.sqrt(n)
    while budget > 0:
        previous, span = span, backups.run(1)
        before, after = values[(backups.t + 1) % 2], values[backups.t % 2]
        backups.level += after[0] - before[0]
        largest = np.abs(before).max()
        if largest > _LARGEST_VALUE * spread:
            return None
        tolerance = _ACCURACY * spread + _ROUNDING * (largest + abs(backups.level))
        if span <= tolerance:
            return Solution(
                np.full(n, backups.level), before[:, None].copy(), np.full(n, tolerance)
            )
        budget -= _BACKUP_COST + backups.t
        following = backups.run(
            *_sweeps_after(span, previous, following, tolerance), maximise=False
        )
        budget += backups.t
    return None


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


def _undiscounted(
    problem: Problem, backups: Backups, swept: Solution
) -> tuple[Array, Array] | None:
    """The gains and values, unless the bias needs more care than the sweeps have taken."""
    choice, values = backups.memory.choice, swept.values[:, 0]
    if backups.model.dense:  # every policy is irreducible
        return swept.gains, values - values[0]
    equation = Equation(problem.table.take(choice), 1.0)
    # On a model that ends, a residual adds up for as long as the run lasts.
    if not (equation.unique and problem.rewards[choice][equation.classes == 0].any()):
        return None
    has_ties = (backups.memory.due <= backups.clock + 4 * swept.noise).any()
    if has_ties and other_classes(problem, Planner(problem, 1.0).compare(choice, equation, swept)):
        return None
    # Read off at a recurrent state, the gain of an absorbing one is exactly its reward.
    first = choice[equation.classes.argmax(0, keepdims=True)]
    values = equation.anchored(values)
    gain = apply(problem.table.take(first), problem.rewards[first], 1.0, values)
    return np.full(values.size, gain), values

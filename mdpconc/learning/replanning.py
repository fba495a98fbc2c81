"""The planning that learners do between episodes, on small dense models with rewards in [0, 1].

It runs thousands of times a path, where `solve` would spend most of its time setting up.
"""

import numpy as np

from ..common.checks import Array
from ..common.compiled import exact_kernel

_TIE = 1e-9  # rounding, which differs with the unit of reward, must not choose between actions
_DISCOUNT = 1 - 1e-9


@exact_kernel
def extended_value_iteration(
    P: Array, radius: Array, reward: Array, visits: Array, accuracy: float, policy: Array
) -> bool:
    """Fill in an optimistic policy, if the iteration converges. Reward -inf forbids an action."""
    S, A = reward.shape
    values, change, worth, order = np.zeros(S), np.zeros(S), np.zeros(A), np.arange(S)
    for _ in range(int(1000 * (S + 1 / accuracy))):
        low, high = np.inf, -np.inf
        for s in range(S):
            best = -np.inf
            for a in range(A):
                worth[a] = reward[s, a] + _hope(P[s, a], radius[s, a], values, order)
                best = max(best, worth[a])
            choice = -1
            for a in range(A):
                if worth[a] >= best - _TIE and (choice < 0 or visits[s, a] < visits[s, choice]):
                    choice = a
            policy[s], change[s] = choice, best - values[s]
            low, high = min(low, change[s]), max(high, change[s])
        if high - low < accuracy:
            return True
        for s in range(S):
            values[s] += (change[s] - low) / 2
        for i in range(1, S):  # insertion sort, since the order seldom changes
            j = i
            while j and values[order[j - 1]] > values[order[j]]:
                order[j - 1], order[j] = order[j], order[j - 1]
                j -= 1
    return False


@exact_kernel
def _hope(law: Array, radius: float, values: Array, order: Array) -> float:
    """The largest mean of `values` within `radius` of `law`: move the worst mass to the top."""
    top, shortfall, movable = values[order[-1]], 0.0, radius / 2
    for s in order:
        moved = min(law[s], movable)
        movable -= moved
        shortfall += (law[s] - moved) * (top - values[s])
    return top - shortfall


@exact_kernel
def posterior(
    prior: float, transitions: Array, rewards: Array, shapes: Array, doubled: Array
) -> None:
    """Fill in the shapes of the gamma variables for `solve_sample`, and twice the visits."""
    S, A = rewards.shape
    for s in range(S):
        for a in range(A):
            n = 0
            for z in range(S):
                shapes[s, a, z], n = prior + transitions[s, a, z], n + transitions[s, a, z]
            shapes[s, a, S], shapes[s, a, S + 1] = 1 + rewards[s, a], 1 + n - rewards[s, a]
            doubled[s, a] = 2 * n


@exact_kernel
def solve_sample(draws: Array, feasible: Array, policy: Array) -> bool:
    """Improve `policy` until it is optimal, and say whether it got there.

    ``draws[s, a]`` holds S weights of next states, then the odds ``x : y`` whose chance is the
    mean reward. It is overwritten.
    """
    S, A = feasible.shape
    for s in range(S):
        for a in range(A):
            total = 0.0
            for z in range(S):
                total += draws[s, a, z]
            for z in range(S):
                draws[s, a, z] = _DISCOUNT * (draws[s, a, z] / total)
            draws[s, a, S] /= draws[s, a, S] + draws[s, a, S + 1]
    system, values = np.zeros((S, S + 1)), np.zeros(S)
    for _ in range(100 + 10 * S):
        # Values are measured from the first state's, whose column goes to the gain instead.
        for s in range(S):
            for z in range(S):
                system[s, z] = (s == z) - draws[s, policy[s], z] if z else 1.0
            system[s, S] = draws[s, policy[s], S]
        _eliminate(system, values)
        gain, values[0], slack, settled = values[0], 0.0, _TIE, True
        for s in range(S):
            slack = max(slack, 1e-14 * S * abs(values[s]))
        for s in range(S):
            best = gain + values[s]
            for a in range(A):
                worth = draws[s, a, S]
                for z in range(S):
                    worth += draws[s, a, z] * values[z]
                if feasible[s, a] and not worth <= best + slack:  # so NaN never settles
                    best, policy[s], settled = worth, a, False
        if settled:
            return True
    return False


@exact_kernel
def _eliminate(system: Array, solution: Array) -> None:
    """Solve ``[matrix | right side]`` with partial pivoting. LAPACK's rounding varies by CPU."""
    n = solution.size
    for k in range(n):
        pivot = k
        for i in range(k + 1, n):
            if abs(system[i, k]) > abs(system[pivot, k]):
                pivot = i
        for j in range(k, n + 1):
            system[k, j], system[pivot, j] = system[pivot, j], system[k, j]
        for i in range(k + 1, n):
            factor = system[i, k] / system[k, k]
            for j in range(np.uint64(k), np.uint64(n + 1)):
                system[i, j] -= factor * system[k, j]
    for k in range(n - 1, -1, -1):
        total = system[k, n]
        for j in range(k + 1, n):
            total -= system[k, j] * solution[j]
        solution[k] = total / system[k, k]

"""Repeated Bellman backups, for rewards that are to be maximised.

Two things make them cheap. The outcomes of the actions in hand are kept side by side in a table
of their own. And no action's worth can rise by more than the values do, so each state keeps a
ceiling on its other actions, and looks at them only when that ceiling is high enough.
"""

from typing import NamedTuple

import numpy as np

from ..common.checks import Array
from ..common.compiled import EPS, exact_kernel, index, kernel
from ..models.mdp import MDP
from ..models.outcomes import offsets_of

_MARGIN = 4 * EPS  # keeps the ceilings safe from rounding once the total rise is huge


class Model(NamedTuple):
    first_pair: Array
    offsets: Array
    probability: Array
    next_state: Array
    rewards: Array
    dense: bool  # every row lists all the states in order, so it needs no index and no copy
    gamma: float


class Held(NamedTuple):
    """The action in hand in each state. Its row has room for the state's longest action."""

    choice: Array
    ceilings: Array  # less the total rise in the values by the time they were set
    begins: Array
    ends: Array
    probability: Array
    next_state: Array
    rewards: Array


def prepare(mdp: MDP, gamma: float) -> tuple[Model, Array, Array]:
    """The model as kernels take it; the pair with the best reward; and the runner-up's reward."""
    table = mdp._outcomes
    rewards = mdp._sign * table.mean_reward
    dense = table.size == table.n_rows * mdp.n_states and table.dense
    model = Model(mdp._first_pair, *table.moves, rewards, dense, gamma)
    choice, runner_up = _first_best(mdp._first_pair, rewards)
    return model, choice, runner_up


def hold(model: Model, choice: Array, ceilings: Array) -> Held:
    """Start from values of zero, where `choice` is greedy. It is then updated in place."""
    begins = offsets_of(_longest_rows(model.first_pair, model.offsets) * (not model.dense))
    outcomes = np.empty(begins[-1]), np.empty(begins[-1], np.int32)
    held = Held(choice, ceilings, begins, begins.copy(), *outcomes, np.empty(choice.size))
    _load(model, held, np.arange(choice.size))
    return held


@exact_kernel
def _first_best(first_pair: Array, rewards: Array) -> tuple[Array, Array]:
    choice, runner_up = first_pair[:-1].copy(), np.empty(first_pair.size - 1)
    for s in range(choice.size):
        chosen, best, second = index(choice[s]), rewards[choice[s]], -np.inf
        for pair in range(chosen + index(1), index(first_pair[s + 1])):
            better = rewards[pair] > best + 8 * EPS * abs(best)
            second = max(second, min(best, rewards[pair]))
            chosen, best = pair if better else chosen, rewards[pair] if better else best
        choice[s], runner_up[s] = chosen, second
    return choice, runner_up


@exact_kernel
def _longest_rows(first_pair: Array, offsets: Array) -> Array:
    longest = np.zeros(first_pair.size - 1, np.int64)
    for s in range(longest.size):
        for pair in range(first_pair[s], first_pair[s + 1]):
            longest[s] = max(longest[s], offsets[pair + 1] - offsets[pair])
    return longest


@exact_kernel
def _load(model: Model, held: Held, states: Array) -> None:
    _, offsets, probability, next_state, rewards, dense, _ = model
    choice, _, begins, ends, held_probability, held_next, held_rewards = held
    for s in states:
        pair, j = choice[s], index(begins[s])
        for k in range(index(offsets[pair]), index(0 if dense else offsets[pair + 1])):
            held_probability[j], held_next[j] = probability[k], next_state[k]
            j += index(1)
        ends[s], held_rewards[s] = j, rewards[pair]


@kernel
def _dense_mean(probability: Array, row: int, values: Array) -> float:
    n, total = index(values.size), 0.0
    for k in range(n):
        total += probability[index(row) * n + k] * values[k]
    return total


@exact_kernel
def _follow(
    model: Model, held: Held, level: float, values: Array, out: Array
) -> tuple[float, float]:
    """Write the worth of the action in hand, less `level`; return the range of the changes."""
    choice, _, begins, ends, probability, next_state, rewards = held
    gamma, full, dense, low, high = model.gamma, model.probability, model.dense, np.inf, -np.inf
    for s in range(index(values.size) if dense else index(0)):
        out[s] = _dense_mean(full, choice[s], values)
    for s in range(index(values.size)):
        expected, k, end = out[s] if dense else 0.0, index(begins[s]), index(ends[s])
        while k < end:
            expected += probability[k] * values[index(next_state[k])]
            k += index(1)
        out[s] = worth = rewards[s] - level + gamma * expected
        low, high = min(low, worth - values[s]), max(high, worth - values[s])
    return low, high


@exact_kernel
def _challenge(
    model: Model, held: Held, rise: float, level: float, values: Array, out: Array
) -> float:
    """Switch to any better action; ties keep what is held. Return the greatest change so made."""
    first_pair, offsets, probability, next_state, rewards, dense, gamma = model
    choice, ceilings, one = held.choice, held.ceilings, index(1)
    changed, n_changed = np.empty(values.size, np.int64), 0
    high, rise = -np.inf, rise - level
    for s in range(index(values.size)):
        best, second, chosen = out[s], -np.inf, index(choice[s])
        if ceilings[s] + rise > best:
            tie, kept = 16 * EPS * (abs(best) + abs(rewards[chosen])), chosen
            pair, last = index(first_pair[s]), index(first_pair[s + one])
            while pair < last:
                if pair != kept:
                    expected, k, end = 0.0, index(offsets[pair]), index(offsets[pair + one])
                    if dense:
                        expected, k = _dense_mean(probability, pair, values), end
                    while k < end:
                        expected += probability[k] * values[index(next_state[k])]
                        k += one
                    worth = rewards[pair] - level + gamma * expected
                    second = max(second, min(best, worth))
                    if worth > best + tie:
                        best, chosen = worth, pair
                pair += one
            out[s], ceilings[s] = best, second - rise
            if chosen != kept:
                choice[s], changed[n_changed] = chosen, s
                n_changed, high = n_changed + 1, max(high, best - values[s])
    _load(model, held, changed[:n_changed])
    return high


def backward_induction(mdp: MDP, gamma: float, values: Array, policy: Array) -> None:
    """Fill in `values[:-1]` and `policy`, from the terminal values in `values[-1]`.

    `values` is float64 of shape (T + 1, S), in the user's sign. `policy` is int32 of shape (T, S),
    and receives the positions of actions. Both may be slices in time of longer arrays.
    """
    model, choice, _ = prepare(mdp, gamma)
    held = hold(model, choice, np.full(choice.size, np.inf))
    if mdp.minimize:
        np.subtract(0.0, values[-1], out=values[-1])
    _induct(model, held, mdp._pair_action, values, policy)
    if mdp.minimize:
        np.subtract(0.0, values, out=values)


@exact_kernel
def _induct(model: Model, held: Held, actions: Array, values: Array, policy: Array) -> None:
    """Fill in `values` and `policy`; `actions` has each pair's action."""
    rise, choice = 0.0, held.choice
    for t in range(len(policy) - 1, -1, -1):
        later, now, rule = values[t + 1], values[t], policy[t]
        high = _follow(model, held, 0.0, later, now)[1]
        high = max(high, _challenge(model, held, rise, 0.0, later, now))
        rise += model.gamma * high + _MARGIN * abs(rise)
        for s in range(rule.size):
            rule[s] = actions[index(choice[s])]


@exact_kernel
def modified_policy_iteration(
    model: Model, held: Held, values: Array, progress: Array, accuracy: float, n_sweeps: int
) -> tuple[Array, bool]:
    """Sweep until a backup changes all values alike, or for about `n_sweeps`.

    `progress` carries the total rise, and the level taken off each reward to keep values small.
    """
    rise, level, out = progress[0], progress[1], np.empty(values.size)
    spread, target, left, settled = np.inf, 0.0, 0, False
    while n_sweeps > 0 and not settled:
        low, high = _follow(model, held, level, values, out)
        if left:
            left, n_sweeps = left - 1 if high - low > target else 0, n_sweeps - 1
        else:
            switched = _challenge(model, held, rise, level, values, out)
            unsure, high, largest = switched > -np.inf or spread == np.inf, max(high, switched), 0.0
            for value in out:
                largest = max(largest, abs(value))
            tolerance = accuracy + 16 * EPS * (largest + abs(level))
            # While news of a reward is still spreading, only backups carry it further.
            left = 2 if unsure and high - low > 0.9 * spread else 10 if unsure else 50
            spread, n_sweeps = high - low, n_sweeps - 5
            target, settled = max(tolerance / 2, 0.15 * spread * unsure), spread <= tolerance
        rise += model.gamma * high + _MARGIN * abs(rise)
        level += out[0] - values[0]
        if not settled:  # if it is, `level` is now the gain that goes with `values`
            values, out = out, values
    progress[0], progress[1] = rise, level
    return values, settled

"""Optimal stationary policies, for average and discounted reward."""

from contextlib import suppress
from itertools import count

import numpy as np

from ..common.checks import TOO_SLOW, Array, PrecisionError
from ..models.mdp import MDP
from ..policies.evaluation import Evaluation, stationary
from ..policies.linear_algebra import Ordering, apply
from ..policies.poisson import Equation, typical_spread
from . import bellman
from .classify import all_moves
from .policy_iteration import improve

Solution = tuple[Array, Array]  # a policy's gains and values


def solve_stationary(mdp: MDP, gamma: float) -> Evaluation:
    """An optimal policy over an infinite horizon; `gamma` = 1 is average reward."""
    model, choice, runner_up = bellman.prepare(mdp, gamma)
    solution = _by_sweeps(mdp, model, choice, runner_up)
    gains, values = solution or _settle(mdp, model.rewards, choice, gamma)
    policy = mdp._pair_action[choice]
    return stationary(mdp, policy, gamma, mdp._sign * gains, mdp._sign * values)


def _by_sweeps(mdp: MDP, model: bellman.Model, choice: Array, runner_up: Array) -> Solution | None:
    """Modified policy iteration, unless exact solves are as cheap or it outspends a few of them."""
    n, moves = mdp.n_states, all_moves(mdp)
    widest = np.sqrt(max(3e5, 10 * moves.size) / n)
    if Ordering(moves, widest, reorder=False).narrow:
        return None
    held, values = bellman.hold(model, choice, runner_up), np.zeros(n)
    progress, spread = np.array([0, held.rewards[0]]), typical_spread(held.rewards)
    for stretch in range(3 + int(np.sqrt(n)) // 7):
        values, settled = bellman.modified_policy_iteration(
            model, held, values, progress, 2e-12 * spread, 300
        )
        if np.abs(values).max() > 1e4 * spread:  # rounding in the largest would swamp the rest
            return None
        if settled:
            break
        if stretch == 1 and Ordering(moves, widest).narrow:
            return None
    else:
        return None
    if model.gamma < 1 or model.dense:  # a dense model is irreducible
        return np.full(n, progress[1]), values - values[0] * (model.gamma == 1)
    equation = Equation(mdp._outcomes.take(choice), 1.0)
    if not equation.unique:
        return None
    # Read off at a recurrent state, the gain of an episodic model is exactly 0.
    pin = equation.classes.argmax(axis=0, keepdims=True)
    values -= values[pin]
    return np.full(n, apply(equation.table.take(pin), held.rewards[pin], 1.0, values)), values


def _settle(mdp: MDP, rewards: Array, choice: Array, gamma: float) -> Solution:
    """Policy iteration, restarted from better ground if it crawls or loses precision.

    Undiscounted, a policy on the way can have two almost closed basins, and values too far apart
    to represent. A slight discount bounds them, and leads past such policies.
    """
    with suppress(PrecisionError):
        return _policy_iteration(mdp, rewards, choice, gamma, patience=20)
    _try_constant_actions(mdp, rewards, choice, min(gamma, 1 - 1e-7))
    for slight in (1e-7, 1e-9, 1e-11) if gamma == 1 else ():
        with suppress(PrecisionError):
            _policy_iteration(mdp, rewards, choice, 1 - slight)
        with suppress(PrecisionError):
            return _policy_iteration(mdp, rewards, choice, gamma)
    return _policy_iteration(mdp, rewards, choice, gamma)


def _policy_iteration(
    mdp: MDP, rewards: Array, choice: Array, gamma: float, patience: float = np.inf
) -> Solution:
    """Improve `choice` in place until it stands."""
    model = mdp._first_pair, *mdp._outcomes.moves, rewards, gamma
    seen, slack = set(), 1e-13
    for step in count():
        equation = Equation(mdp._outcomes.take(choice), gamma)
        gains, values = equation.solve(rewards[choice])
        lead = improve(*model, gains, values, slack * typical_spread(rewards[choice]), choice)
        if lead == 0:
            return gains, equation.anchored(values)
        fingerprint = hash(choice.tobytes())
        if lead < 100 or fingerprint in seen:  # rounding is choosing between tied actions
            slack *= 2
        seen.add(fingerprint)
        if step >= patience or slack > 1e-7:
            break
    raise PrecisionError(TOO_SLOW)


def _try_constant_actions(mdp: MDP, rewards: Array, choice: Array, gamma: float) -> None:
    """In each state follow the best of `choice` and the policies that repeat one action.

    Discounted, the result is at least as good as each of them everywhere. It crosses a long
    corridor at once, where policy iteration would turn one state round at a time.
    """
    first, last = mdp._first_pair[:-1], mdp._first_pair[1:] - 1
    constants = [np.minimum(first + k, last) for k in range(min((last - first).max() + 1, 8))]
    best = np.full(choice.size, -np.inf)
    for candidate in [choice.copy(), *constants]:
        with suppress(PrecisionError):
            level, values = Equation(mdp._outcomes.take(candidate), gamma).solve(rewards[candidate])
            values += level / (1 - gamma)
            choice[values > best] = candidate[values > best]
            best = np.maximum(best, values)

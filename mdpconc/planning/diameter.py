"""Expected travel times between states."""

import numpy as np

from ..common.checks import Array, PrecisionError, limit
from ..common.compiled import exact_kernel, index, kernel
from ..common.threads import in_slices
from ..models.mdp import MDP
from ..models.outcomes import Outcomes
from ..policies.evaluation import check_model
from ..policies.linear_algebra import Resolvent, apply
from ..policies.poisson import recurrent_classes
from .classify import all_moves
from .policy_iteration import improve

MAX_STATES = 5000
_WAY_ROUND = "Use Evaluation.span, which is the smaller constant and has no such limit."
_TOO_LONG = "The travel times are too long for double precision."


def diameter(mdp: MDP) -> float:
    """The longest expected time from one state to another, each trip by its fastest policy.

    This is D of the paper's Definition 12. It is ``inf`` unless the model is communicating, and
    0 for a single state. A communicating model may have up to 5,000 states.

    Examples
    --------
    >>> import mdpconc as mc
    >>> round(mc.diameter(mc.examples.river_swim()), 2)
    14.72
    """
    check_model(mdp)
    moves, n = all_moves(mdp), mdp.n_states
    if recurrent_classes(moves).any():
        return np.inf
    limit(n, MAX_STATES, "target states", _WAY_ROUND)
    table = mdp._outcomes
    lower, upper = np.zeros(n), np.full(n, np.inf)
    in_slices(_bracket, n, n * table.size, mdp._first_pair, *table.moves, lower, upper)
    longest, into = lower.max(), moves.matrix().T.tocsr()
    for target in np.argsort(-upper, kind="stable"):
        if upper[target] > longest * (1 + 1e-12):
            choice = _head_for(target, into.indptr, into.indices, mdp._first_pair, *table.moves)
            longest = max(longest, _slowest_trip(mdp, target, choice, longest))
    return float(longest)


def _slowest_trip(mdp: MDP, target: int, choice: Array, good_enough: float) -> float:
    """Policy iteration towards one target, dropped once it cannot set the diameter."""
    table, n = mdp._outcomes, mdp.n_states
    model = mdp._first_pair, *table.moves, np.zeros(table.n_rows), 1.0, np.zeros(n)
    for _ in range(100 + 10 * n):
        time, at_target = hitting_times(table.take(choice), target), choice[target]
        if time.max() <= good_enough:
            return good_enough
        before = choice.copy()
        improve(*model, -time, 1e-13 * time.max(), choice)
        choice[target] = at_target
        if np.array_equal(choice, before):
            if time.max() > 1e11 and table.n_rows > n:  # a step saved would be lost in rounding
                break
            return time.max()
    raise PrecisionError(_TOO_LONG)


def hitting_times(table: Outcomes, target: int) -> Array:
    """The expected time to `target` in a chain that surely gets there."""
    ones, at_target = np.ones(table.n_rows), np.arange(table.n_rows) == target
    resolvent = Resolvent(table, 1.0, at_target)
    time = resolvent.solve(ones)
    if not np.isfinite(time).all():
        raise PrecisionError(_TOO_LONG)
    # The residual bounds the relative error. Elimination in a band is accurate at any size.
    residual = apply(table, ones, 1.0, time) - time
    if not resolvent.narrow and np.abs(residual[~at_target]).max() > 1e-7:
        raise PrecisionError(_TOO_LONG)
    return time


def time_to_hub(table: Outcomes) -> float:
    """The least, over recurrent targets, of the longest expected time to get there."""
    n = table.n_rows
    limit(n, MAX_STATES, "target states", _WAY_ROUND)
    # One inverse estimates all the times (Kemeny and Snell); only the winner is solved for.
    inverse = np.linalg.inv(np.eye(n) - table.matrix().toarray() + 1 / n)
    visits = np.abs(inverse.mean(axis=0)) + 1e-300
    longest = np.maximum((inverse.diagonal() - inverse.min(axis=0)) / visits, 1 / visits - 1)
    longest[recurrent_classes(table) < 0] = np.inf
    return float(hitting_times(table, longest.argmin()).max())


@kernel
def _bracket(
    begin: int,
    end: int,
    first_pair: Array,
    offsets: Array,
    probability: Array,
    next_state: Array,
    lower: Array,
    upper: Array,
) -> None:
    """Bound the longest trip to each target, at the speed at which the model mixes.

    If h is 0 at the target, and the best action lowers it by between a > 0 and b a step on
    average, the trip from s takes between h(s) / b and h(s) / a steps.
    """
    n = first_pair.size - 1
    h, after = np.empty(n), np.empty(n)
    longest = 0.0
    for target in range(begin, end):
        h[:] = 1.0
        for sweep in range(200):
            h[target], least, most, top = 0.0, np.inf, 1e-300, 0.0
            for s in range(n):
                best = 1.0
                for pair in range(index(first_pair[s]), index(first_pair[s + 1])):
                    expected = 0.0
                    for k in range(index(offsets[pair]), index(offsets[pair + index(1)])):
                        expected += probability[k] * h[index(next_state[k])]
                    best = min(best, expected)
                after[s] = best
                if s != target:
                    least, most, top = (
                        min(least, h[s] - best),
                        max(most, h[s] - best),
                        max(top, best),
                    )
            lower[target] = 1 / (most + 1e-15) if n > 1 else 0.0
            upper[target] = 1 / (least - 1e-15) if least > 1e-15 else np.inf
            longest = max(longest, lower[target])
            if upper[target] <= longest * (1 + 1e-9) or (sweep >= 12 and least <= 1e-15):
                break
            for s in range(n):
                h[s] = after[s] + (1 - top)


@exact_kernel
def _head_for(
    target: int,
    into_offsets: Array,
    into: Array,
    first_pair: Array,
    offsets: Array,
    probability: Array,
    next_state: Array,
) -> Array:
    """A policy sure to arrive: of the actions that can get a hop closer, the best on average."""
    n = first_pair.size - 1
    hops, queue, choice = np.full(n, -1), np.full(n, target), first_pair[:-1].copy()
    hops[target], size = 0, 1
    for i in range(n):
        for s in into[into_offsets[queue[i]] : into_offsets[queue[i] + 1]]:
            if hops[s] < 0:
                hops[s], queue[size] = hops[queue[i]] + 1, s
                size += 1
    for s in range(n):
        best = np.inf
        for pair in range(first_pair[s], first_pair[s + 1]):
            expected, closest = 0.0, n
            for k in range(offsets[pair], offsets[pair + 1]):
                expected += probability[k] * hops[next_state[k]]
                closest = min(closest, hops[next_state[k]])
            if closest < hops[s] and expected < best:
                best, choice[s] = expected, pair
    return choice

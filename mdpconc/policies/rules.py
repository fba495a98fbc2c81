"""Read a policy as the user gives it, and say which pairs of the model it uses."""

from typing import Any, NamedTuple

import numpy as np

from ..common.checks import ROW_SUM_TOLERANCE, Array, is_not_one, numbers
from ..models.labels import Labels, check_order
from ..models.mdp import MDP
from ..models.outcomes import offsets_of


class Rules(NamedTuple):
    """Rule ``t * S + s`` plays ``pairs[k]`` with chance ``weights[k]``, for k in its offsets."""

    offsets: Array
    pairs: Array
    weights: Array


def as_policy(mdp: MDP, policy: Any, horizon: int | None) -> Array:
    """A new array of action positions (int64) or of action probabilities (float)."""
    S, A = mdp.n_states, mdp.n_actions
    if hasattr(policy, "items") and getattr(policy, "ndim", 1) == 1:
        return _from_mapping(mdp, policy)
    stages = [()] if horizon is None else [(), (horizon,)]
    expected = (
        f"integer action positions of shape {' or '.join(str((*t, S)) for t in stages)}, float "
        f"action probabilities of shape {' or '.join(str((*t, S, A)) for t in stages)}, "
        "or a mapping from state label to action label"
    )
    try:
        values = numbers(policy, "policy")
    except ValueError:
        raise ValueError(f"policy must be {expected}; got {policy!r:.60}.") from None
    positions = np.asarray(policy).dtype.kind in "iub"
    if values.shape not in [(*t, S) if positions else (*t, S, A) for t in stages]:
        kind = "integers" if positions else "floats"
        raise ValueError(f"policy holds {kind} of shape {values.shape}; expected {expected}.")
    axes = (Labels(), mdp.states) if positions else (mdp.states, mdp.actions)
    check_order(policy, "policy", *axes)
    if positions:
        wrong = (values < 0) | (values >= A)
        _refuse(mdp, wrong, values, f"takes action {{:.0f}}, but positions run from 0 to {A - 1}")
        return values.astype(np.int64)
    lowest, highest = values.min(axis=-1), values.max(axis=-1)
    _refuse(mdp, ~(lowest >= 0), lowest, "has a probability of {}")
    _refuse(mdp, highest > 1 + ROW_SUM_TOLERANCE, highest, "has a probability of {}")
    totals = values.sum(axis=-1)
    _refuse(mdp, is_not_one(totals), totals, "has probabilities that sum to {:.9g}, not 1")
    return values / totals[..., None]


def _refuse(mdp: MDP, wrong: Array, values: Array, fault: str) -> None:
    if wrong.any():
        *stage, state = where = np.argwhere(wrong)[0]
        place = f"state {mdp.states[state]!r}" + (f" at stage {stage[0]}" if stage else "")
        raise ValueError(f"The policy for {place} {fault.format(values[tuple(where)])}.")


def _from_mapping(mdp: MDP, mapping: Any) -> Array:
    """A state with a single feasible action may be left out."""
    policy = np.full(mdp.n_states, -1)
    for state, action in mapping.items():
        s = mdp.states.position(state, "policy state")
        if policy[s] >= 0:
            raise ValueError(f"The policy names state {mdp.states[s]!r} twice.")
        policy[s] = mdp.actions.position(action, "policy action")
    missing = policy < 0
    _refuse(mdp, missing & (np.diff(mdp._first_pair) > 1), policy, "is missing")
    return np.where(missing, mdp._pair_action[mdp._first_pair[:-1]], policy)


def rules_of(mdp: MDP, policy: Array) -> Rules:
    """The rules of a checked policy: one stage of them, unless it really varies with time."""
    S, A = mdp.n_states, mdp.n_actions
    randomised = policy.dtype.kind == "f"
    stages = policy.reshape(-1, S, A) if randomised else policy.reshape(-1, S)
    if (stages == stages[0]).all():
        stages = stages[:1]
    if randomised:
        stage, state, action = np.nonzero(stages)
        keys, weights = state * A + action, stages[stage, state, action]
        offsets = offsets_of(np.count_nonzero(stages, axis=2).ravel())
    else:
        keys = (np.arange(S) * A + stages).ravel()
        weights, offsets = np.ones(keys.size), np.arange(keys.size + 1)
    if mdp._keys.size == S * A:
        return Rules(offsets, keys, weights)
    pairs = np.searchsorted(mdp._keys, keys).clip(max=mdp._keys.size - 1)
    if (wrong := np.flatnonzero(mdp._keys[pairs] != keys)).size:
        raise ValueError(f"The policy uses {mdp._name(keys[wrong[0]])}, which is infeasible.")
    return Rules(offsets, pairs, weights)

"""Give a model back as a table, or as arrays."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..common.checks import Array, limit
from .assembly import MAX_OUTCOMES
from .from_arrays import MAX_DENSE_ENTRIES

if TYPE_CHECKING:
    import pandas as pd

    from .mdp import MDP


def table_of(mdp: MDP) -> pd.DataFrame:
    import pandas as pd  # slow to import, and most sessions never need it

    columns = {}
    if mdp._schedule is None:
        pairs = _table_order(mdp)
        table = mdp._outcomes.take(pairs)
    else:
        stage, pairs = _pairs_by_stage(mdp, mdp._schedule)
        table = mdp._outcomes.take(pairs)
        columns["stage"] = stage[table.row]
    place, action = np.divmod(mdp._keys[pairs][table.row], mdp.n_actions)
    states, actions = (pd.Series(list(labels)).to_numpy() for labels in (mdp.states, mdp.actions))
    columns |= {"state": states[place % mdp.n_states], "action": actions[action]}
    columns |= {"next_state": states[table.next_state], "probability": table.probability}
    return pd.DataFrame(columns | {mdp._unit: table.reward})


def _table_order(mdp: MDP) -> Array:
    """The pairs by state, except that each waits until the actions before its own are seen."""
    state, action = np.divmod(mdp._keys, mdp.n_actions)
    used, first = np.unique(action, return_index=True)
    turn = np.maximum(state, np.maximum.accumulate(state[first])[np.searchsorted(used, action)])
    turn[mdp._first_pair[:-1]] = np.arange(mdp.n_states)  # the order of states comes first
    return np.lexsort((action, turn))


def _pairs_by_stage(mdp: MDP, schedule: Array) -> tuple[Array, Array]:
    """The stage and the index of each pair to write. Gaps stay gaps."""
    first_pair = mdp._first_pair[:: mdp.n_states]  # of each layer
    size = np.diff(mdp._outcomes.offsets[first_pair])[schedule].sum()
    limit(size, MAX_OUTCOMES, "rows", "Write the tables of the distinct stages instead.")
    by_stage = [first_pair[layer] + _table_order(mdp._at(t)) for t, layer in enumerate(schedule)]
    stage = np.repeat(np.arange(schedule.size), np.diff(first_pair)[schedule])
    pairs = np.concatenate(by_stage)
    written = ~np.isin(pairs, mdp._first_pair[mdp._gaps])
    return stage[written], pairs[written]


def arrays_of(mdp: MDP) -> tuple[Array, Array]:
    """``P[s, a, s']`` and the mean ``r[s, a]`` of an unchanging model."""
    S, A, table = mdp.n_states, mdp.n_actions, mdp._outcomes
    limit(S * A * S, MAX_DENSE_ENTRIES, "dense entries in P", "Use to_frame instead.")
    P = np.bincount(mdp._keys[table.row] * S + table.next_state, table.probability, S * A * S)
    r = np.full(S * A, -mdp._sign * np.inf)
    r[mdp._keys] = table.mean_reward
    return P.reshape(S, A, S), r.reshape(S, A)

"""The Markov decision process."""

from collections.abc import Hashable, Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..common.checks import ROW_SUM_TOLERANCE, Array, is_not_one, length, limit, numbers
from ..common.compiled import EPS
from ..common.results import Result, brief, listing, read_only
from .from_arrays import MAX_STATES, check_size, read_arrays
from .labels import Labels, as_labels
from .outcomes import Outcomes, offsets_of

if TYPE_CHECKING:
    import pandas as pd

MAX_REWARD = 1e100  # leaves room to square a sum of 1e15 of them


@dataclass(frozen=True, eq=False, repr=False, init=False)
class MDP(Result):
    """A finite Markov decision process, with its start.

    Parameters
    ----------
    P : array_like or sparse matrix
        Transition probabilities, indexed ``[s, a, s']``, or two-dimensional with row
        ``s * A + a``. A row that sums to within 1e-6 of 1 is rescaled.
    r : array_like
        Rewards, indexed ``[s, a]``, ``[s, a, s']`` (or sparse, laid out like `P`), or ``[s]``.
        An infinitely bad one forbids the action, and its row of `P` is then ignored.
    start : label, list, array or mapping, optional
        The first state, or probabilities by position or by label. The default is the first state.
    states, actions : sequence, optional
        Labels; 0, 1, 2, ... by default.
    minimize : bool
        Whether `r` holds costs. Every figure is reported in the sign of `r`.

    Attributes
    ----------
    states : tuple
        The labels of the states.
    actions : tuple
        The labels of the actions.
    start : ndarray
        The probability of each first state.

    Examples
    --------
    >>> import mdpconc as mc
    >>> mc.MDP([[0.9, 0.1], [0.3, 0.7]], [0, 1], states=["idle", "busy"])
    MDP
      states    2: idle, busy
      actions   1: 0
      outcomes  4, in 2 feasible pairs
      rewards   0 to 1
      start     idle
    """

    states: Labels
    actions: Labels
    start: Array
    minimize: bool
    _keys: Array  # s * A + a of each feasible pair, increasing
    _outcomes: Outcomes  # one row for each feasible pair

    def __init__(
        self,
        P: Any,
        r: Any,
        *,
        start: Any = None,
        states: Iterable[Hashable] | None = None,
        actions: Iterable[Hashable] | None = None,
        minimize: bool = False,
    ) -> None:
        self._store(*read_arrays(P, r, states, actions, _flag(minimize)), start, minimize)

    @classmethod
    def from_outcomes(
        cls,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike,
        reward: ArrayLike,
        *,
        states: Iterable[Hashable],
        actions: Iterable[Hashable],
        start: Any = None,
        minimize: bool = False,
    ) -> "MDP":
        """Build a model from five equally long columns, one line for each outcome.

        The first three hold positions in `states` and `actions`. A pair with no line is
        infeasible. Outcomes may share a next state, and within a pair they keep their order,
        which is the noise that two policies can share.

        Parameters
        ----------
        state, action, next_state : array_like of int
        probability, reward : array_like of float
        states, actions : sequence
            The labels.
        start, minimize
            As for `MDP`.

        Examples
        --------
        >>> import mdpconc as mc
        >>> coin = mc.MDP.from_outcomes(
        ...     [0, 0], [0, 0], [0, 0], [0.5, 0.5], [-1, -3], states=["s"], actions=["toss"]
        ... )
        >>> mc.solve(coin).variance(10)
        10.0
        """
        check_size(length(states), length(probability))
        limit(length(actions), MAX_STATES, "actions", "Number them afresh in each state.")
        labels = as_labels(states, None, "states"), as_labels(actions, None, "actions")
        S, A = map(len, labels)
        probability, reward = numbers(probability, "probability"), numbers(reward, "reward")
        check_size(S, probability.size)
        state, action = _positions(state, S, "state"), _positions(action, A, "action")
        next_state = _positions(next_state, S, "next_state")
        shapes = [column.shape for column in (state, action, next_state, probability, reward)]
        if state.size == 0 or set(shapes) != {(state.size,)}:
            raise ValueError(f"The five columns must be flat, filled and equally long: {shapes}.")
        key = state * A + action
        order = np.argsort(key, kind="stable")
        columns = key[order], next_state[order], probability[order], reward[order]
        mdp = cls.__new__(cls)
        mdp._store(*labels, *columns, start, _flag(minimize))
        return mdp

    def _store(
        self,
        states: Labels,
        actions: Labels,
        key: Array,
        next_state: Array,
        probability: Array,
        reward: Array,
        start: Any,
        minimize: bool,
    ) -> None:
        """Check and keep outcomes that are sorted by key and that nobody else holds."""
        vars(self).update(states=states, actions=actions, minimize=bool(minimize))
        if (wrong := np.flatnonzero(~(probability >= 0))).size:
            k = wrong[0]
            raise ValueError(f"A probability for {self._name(key[k])} is {probability[k]}.")
        if (wrong := np.flatnonzero(~((reward >= -MAX_REWARD) & (reward <= MAX_REWARD)))).size:
            k = wrong[0]
            raise ValueError(
                f"The {self._unit} for {self._name(key[k])} is {reward[k]}; "
                f"it must be a number of size at most {MAX_REWARD}."
            )
        firsts = np.flatnonzero(np.append(key.size > 0, key[1:] != key[:-1]))
        keys = key[firsts]
        n_feasible = np.bincount(keys // len(actions), minlength=len(states))
        if n_feasible.min() == 0:
            raise ValueError(f"State {states[n_feasible.argmin()]!r} has no feasible action.")
        with np.errstate(over="ignore"):
            totals = np.add.reduceat(probability, firsts)
        if (wrong := np.flatnonzero(is_not_one(totals))).size:
            k = wrong[0]
            raise ValueError(
                f"Probabilities for {self._name(keys[k])} sum to {totals[k]:.9g}, not 1."
            )
        totals[np.abs(totals - 1) <= 2 * EPS] = 1  # so that a stored table loads bit for bit
        if (totals != 1).any():
            probability /= np.repeat(totals, np.diff(firsts, append=key.size))
        if not probability.all():
            keep = probability > 0
            key, next_state, reward = key[keep], next_state[keep], reward[keep]
            probability, firsts = probability[keep], np.searchsorted(key, keys)
        next_state = next_state.astype(np.int32, copy=False)
        table = Outcomes(np.append(firsts, key.size), probability, next_state, reward)
        vars(self).update(_keys=read_only(keys), _outcomes=table, start=_start_law(start, states))

    @property
    def n_states(self) -> int:
        """The number of states, S."""
        return len(self.states)

    @property
    def n_actions(self) -> int:
        """The number of actions, A, whether or not each is feasible everywhere."""
        return len(self.actions)

    def with_start(self, start: Any) -> "MDP":
        """The same model from another first state or start law.

        Examples
        --------
        >>> import mdpconc as mc
        >>> mc.examples.machine_repair().with_start({"new": 0.75, "major": 0.25}).start
        array([0.75, 0.  , 0.25, 0.  ])
        """
        mdp = copy(self)
        vars(mdp)["start"] = _start_law(start, self.states)
        return mdp

    def to_frame(self) -> "pd.DataFrame":
        """One row for each outcome, as `from_table` reads it.

        The rows are arranged so that states, and actions too wherever a table can do both, first
        appear in the model's order. The start is not in the table, nor is an action that is
        feasible nowhere.

        Examples
        --------
        >>> import mdpconc as mc
        >>> mc.examples.machine_repair().to_frame().head(2)
          state action next_state  probability  cost
        0   new    run      minor       0.8750   0.0
        1   new    run      major       0.0625   0.0
        """
        import pandas as pd  # slow to import, and most sessions never need it

        pairs = self._table_order()
        table = self._outcomes.take(pairs)
        state, action = np.divmod(self._keys[pairs][table.row], self.n_actions)
        states, actions = (pd.Series(list(x)).to_numpy() for x in (self.states, self.actions))
        columns = {"state": states[state], "action": actions[action]}
        columns |= {"next_state": states[table.next_state], "probability": table.probability}
        return pd.DataFrame(columns | {self._unit: table.reward})

    def _table_order(self) -> Array:
        """The pairs by state, except that each waits until the actions before its own are seen."""
        state, action = np.divmod(self._keys, self.n_actions)
        used, first = np.unique(action, return_index=True)
        turn = np.maximum(state, np.maximum.accumulate(state[first])[np.searchsorted(used, action)])
        turn[self._first_pair[:-1]] = np.arange(self.n_states)  # the order of states comes first
        return np.lexsort((action, turn))

    @cached_property
    def _first_pair(self) -> Array:
        """State ``s`` owns the pairs ``_first_pair[s]:_first_pair[s + 1]``."""
        return read_only(offsets_of(np.bincount(self._pair_state)))

    @property
    def _pair_state(self) -> Array:
        return self._keys // self.n_actions

    @cached_property
    def _pair_action(self) -> Array:
        return read_only(self._keys % self.n_actions)

    @property
    def _sign(self) -> float:
        """The factor that turns the user's figures into something to maximise."""
        return -1.0 if self.minimize else 1.0

    @property
    def _unit(self) -> str:
        return "cost" if self.minimize else "reward"

    def _name(self, key: int) -> str:
        state, action = divmod(int(key), self.n_actions)
        return f"state {self.states[state]!r}, action {self.actions[action]!r}"

    def _summary(self) -> dict[str, str]:
        table, first = self._outcomes, np.flatnonzero(self.start)
        return {
            "states": f"{self.n_states:,}: {listing(self.states)}",
            "actions": f"{self.n_actions:,}: {listing(self.actions)}",
            "outcomes": f"{table.size:,}, in {table.n_rows:,} feasible pairs",
            f"{self._unit}s": f"{brief(table.reward.min())} to {brief(table.reward.max())}",
            "start": f"random, on {first.size:,} states"
            if first.size > 1
            else brief(self.states[first[0]]),
        }


def _flag(minimize: Any) -> bool:
    if not isinstance(minimize, bool | np.bool_):
        raise ValueError(f"minimize must be True or False, not {minimize!r}.")
    return bool(minimize)


def _positions(column: ArrayLike, n: int, name: str) -> Array:
    values = numbers(column, name)
    wrong = ~((values >= 0) & (values < n) & (values == np.rint(values)))
    if wrong.any():
        raise ValueError(f"{name} holds {values[wrong][0]:g}; positions run from 0 to {n - 1}.")
    return values.astype(np.int64)


def _start_law(start: Any, states: Labels) -> Array:
    law = np.zeros(len(states))
    if start is None:
        law[0] = 1
    elif hasattr(start, "items"):
        positions = [states.position(label, "start state") for label, _ in start.items()]
        weights = numbers([weight for _, weight in start.items()], "start")
        if weights.ndim != 1:
            raise ValueError("start must map each label to one probability.")
        np.add.at(law, np.array(positions, int), weights)
    elif isinstance(start, list) or getattr(start, "ndim", 0) > 0:
        law = numbers(start, "start")
        if law.shape != (len(states),):
            raise ValueError(
                f"start has shape {law.shape}; give one label, or {len(states)} probabilities."
            )
    else:
        law[states.position(start, "start state")] = 1
    if (wrong := np.flatnonzero(~((law >= 0) & (law <= 1 + ROW_SUM_TOLERANCE)))).size:
        raise ValueError(f"The start probability of {states[wrong[0]]!r} is {law[wrong[0]]}.")
    if is_not_one(law.sum()):
        raise ValueError(f"The start probabilities sum to {law.sum():.9g}, not 1.")
    return read_only(law / law.sum())

"""The Markov reward chain that a policy makes of a model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..common.checks import Array, limit
from ..common.compiled import exact_kernel
from ..common.results import Result
from ..models.from_arrays import MAX_OUTCOMES
from ..models.mdp import MDP
from ..models.outcomes import Outcomes
from .rules import rules_of

ChainArrays = tuple[Array, Array, Array, Array, Array, Array, float]


@dataclass(frozen=True, eq=False, repr=False)
class Chain(Result):
    """At time t, state s draws an outcome from row ``rows[t, s]`` of the table.

    A stationary chain has one stage, ``rows[0]``, and its row ``s`` belongs to state ``s``.
    """

    table: Outcomes
    rows: Array
    start: Array
    gamma: float
    states: Array  # the position of each of these states in the model

    @property
    def n_states(self) -> int:
        return self.start.size

    @property
    def stationary(self) -> bool:
        return len(self.rows) == 1

    @property
    def homogeneous(self) -> bool:
        """Whether every step is alike, so that T steps are a matrix power."""
        return self.stationary and self.gamma == 1

    @property
    def arrays(self) -> ChainArrays:
        """The chain as kernels take it."""
        return *self.table.moves, self.table.reward, self.rows, self.start, self.gamma

    @cached_property
    def step_size(self) -> int:
        """The number of outcomes in the largest stage."""
        return int(np.diff(self.table.offsets)[self.rows].sum(axis=1).max())

    @cached_property
    def levels(self) -> Array:
        """The distinct rewards, in increasing order."""
        return np.unique(self.table.reward)

    def with_rewards(self, reward: Array) -> "Chain":
        return replace(self, table=replace(self.table, reward=reward))

    def reachable(self, steps: float = np.inf) -> "Chain":
        """The part that the start can reach within `steps`. A row not in use by then is empty."""
        table = self.table
        steps = int(np.clip(steps, 1, self.n_states + len(self.rows)))
        used, seen = _explore(table.offsets, table.next_state, self.rows, self.start, steps)
        if self.stationary and used.all():
            return self
        kept = np.flatnonzero(seen)
        rows = np.where(used, self.rows, table.n_rows)[:, kept]
        if self.stationary:
            sources, rows = rows[0], np.arange(kept.size)[None]
        else:
            wanted = np.bincount(rows.ravel()) > 0
            sources, rows = np.flatnonzero(wanted), (np.cumsum(wanted) - 1)[rows]
        table = replace(table, offsets=np.append(table.offsets, table.size)).take(sources)
        table = replace(table, next_state=(np.cumsum(seen, dtype=np.int32) - 1)[table.next_state])
        return Chain(table, rows, self.start[kept], self.gamma, self.states[kept])


def chain_of(mdp: MDP, policy: Array, gamma: float) -> Chain:
    """A randomised policy keeps every outcome of every action: averaging would hide its risk."""
    rules, table, S = rules_of(mdp, policy), mdp._outcomes, mdp.n_states
    n_rules = rules.offsets.size - 1
    if n_rules > S and rules.pairs.size == n_rules:
        rows = rules.pairs  # stages share the model's own table
    else:
        lengths = np.diff(table.offsets)[rules.pairs]
        way_round = "Use a shorter horizon, or a policy that is deterministic or stationary."
        limit(lengths.sum(), MAX_OUTCOMES, "outcomes over all stages", way_round)
        table, rows = table.take(rules.pairs), np.arange(n_rules)
        if rules.pairs.size > n_rules:
            probability = table.probability * np.repeat(rules.weights, lengths)
            table = replace(table, offsets=table.offsets[rules.offsets], probability=probability)
    return Chain(table, rows.reshape(-1, S), mdp.start, gamma, np.arange(S))


def discounted_count(gamma: float, steps: Any) -> Any:
    """1 + gamma + ... + gamma**(steps - 1), accurate as gamma nears 1."""
    rate = np.log(max(gamma, 1e-300))
    return steps if gamma == 1 else np.expm1(steps * rate) / np.expm1(rate)


def discounted_sum(by_stage: Array, gamma: float, steps: Array) -> Array:
    """The sum of ``gamma**t * by_stage[t]`` over t < steps. A single stage repeats for ever."""
    if by_stage.size == 1:
        return by_stage[0] * discounted_count(gamma, steps)
    # Summed as departures from the first stage, equal stages add up with no drift.
    terms = gamma ** np.arange(by_stage.size) * (by_stage - by_stage[0])
    departures = np.concatenate([[0], np.cumsum(terms)])[steps.astype(np.int64)]
    return by_stage[0] * discounted_count(gamma, steps) + departures


@exact_kernel
def _explore(
    offsets: Array, next_state: Array, rows: Array, start: Array, steps: int
) -> tuple[Array, Array]:
    """Which (stage, state) can be played within `steps`, and which states can be seen."""
    n_stages, n = rows.shape
    used, seen = np.zeros((n_stages, n), np.bool_), np.zeros(n, np.bool_)
    frontier, following = np.empty(n, np.int64), np.empty(n, np.int64)
    queued_at = np.full(n, -1)
    size = 0
    for s in range(n):
        if start[s] > 0:
            frontier[size], seen[s] = s, True
            size += 1
    for t in range(steps if n_stages == 1 else min(steps, n_stages)):
        stage, found = min(t, n_stages - 1), 0
        for i in range(size):
            used[stage, frontier[i]] = True
            row = rows[stage, frontier[i]]
            for k in range(offsets[row], offsets[row + 1]):
                s = next_state[k]
                if not seen[s] or (n_stages > 1 and queued_at[s] < t):
                    following[found], seen[s], queued_at[s] = s, True, t
                    found += 1
        frontier, following, size = following, frontier, found
    return used, seen

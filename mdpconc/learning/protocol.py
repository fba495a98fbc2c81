"""What passes between a learner and `regret`: the history one way, episodes the other."""

from typing import Any, NamedTuple

import numpy as np

from ..common.checks import Array


class History:
    """All that a learner has seen on one path. `regret` updates it in place after each episode.

    States and actions go by position, and the arrays are read-only.

    Attributes
    ----------
    t : int
        The number of steps taken.
    state : int
        The current state.
    feasible : ndarray, shape (S, A)
        Which actions may be taken.
    visits : ndarray, shape (S, A)
        How often each action was taken in each state.
    transitions : ndarray, shape (S, A, S)
        The same visits, split by the state that came next.
    rewards : ndarray, shape (S, A)
        The total reward of those visits, on a scale from 0 for the model's worst outcome to 1
        for its best. A learner therefore always maximises, and never sees the unit.

    Examples
    --------
    >>> import mdpconc as mc
    >>> def drift(history, rng):
    ...     while True:
    ...         print(history.t, history.state, history.visits[0])
    ...         yield [0, 0, 0, 0, 0, 0]
    >>> _ = mc.regret(mc.examples.river_swim(), drift, 8, n_paths=1)
    0 0 [0 0]
    1 0 [1 0]
    2 0 [2 0]
    4 0 [4 0]
    """

    def __init__(
        self, state: int, feasible: Array, visits: Array, transitions: Array, rewards: Array
    ) -> None:
        self.t, self.state = 0, state
        self.feasible, self.visits, self.transitions, self.rewards = (
            np.broadcast_to(array, array.shape)  # a read-only view
            for array in (feasible, visits, transitions, rewards)
        )


class Episode(NamedTuple):
    """A policy, and when to ask the learner for the next. It lasts at least one step.

    Attributes
    ----------
    policy : array_like or mapping
        A stationary policy, deterministic or randomised, in any form that `evaluate` takes.
    max_steps : int, optional
        End after this many steps.
    max_visits : array_like, shape (S, A), optional
        End in a state where the policy could take `History.visits` past these totals.

    Examples
    --------
    >>> import mdpconc as mc
    >>> def dither(history, rng):
    ...     while True:
    ...         print(history.t)
    ...         yield mc.learning.Episode(rng.integers(2, size=6), max_steps=40)
    >>> _ = mc.regret(mc.examples.river_swim(), dither, 100, n_paths=1)
    0
    40
    80
    """

    policy: Any
    max_steps: int | None = None
    max_visits: Any = None

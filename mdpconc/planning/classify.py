"""Which states reach which, under some policy or under all."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..common.checks import Array
from ..common.compiled import exact_kernel
from ..common.results import Result
from ..models.mdp import MDP
from ..models.outcomes import Outcomes
from ..policies.evaluation import check_model
from ..policies.poisson import recurrent_classes

_MOST_STATES_TO_SPLIT = 16


@dataclass(frozen=True, repr=False)
class Classification(Result):
    """The classes of the paper's Definition 7 that a model belongs to.

    Attributes
    ----------
    recurrent : bool
        Under every deterministic stationary policy, all states form one recurrent class.
    unichain : bool or None
        Every such policy has one recurrent class, and perhaps transient states. The question is
        hard in general: past 16 states it is None unless a quick argument settles it.
    communicating : bool
        Each state can reach each other under some policy.
    weakly_communicating : bool
        So can the states of one closed set, and the rest are transient under every policy.

    Examples
    --------
    >>> import mdpconc as mc
    >>> mc.classify(mc.examples.two_state()).recurrent
    True
    """

    recurrent: bool
    unichain: bool | None
    communicating: bool
    weakly_communicating: bool


def classify(mdp: MDP) -> Classification:
    """Decide whether a model is recurrent, unichain, communicating or weakly communicating.

    Examples
    --------
    >>> import mdpconc as mc
    >>> mc.classify(mc.examples.river_swim())
    Classification
      recurrent             False
      unichain              True
      communicating         True
      weakly_communicating  True
    """
    from scipy.sparse.csgraph import breadth_first_order

    check_model(mdp)
    graph, moves = _Predecessors(mdp), all_moves(mdp)
    classes = recurrent_classes(moves)
    communicating = bool((classes == 0).all())
    if not graph.unavoidable_from(classes == 0).all():
        return Classification(False, False, False, False)
    order = breadth_first_order(moves.matrix(), 0, return_predecessors=False)
    recurrent = communicating and _each_unavoidable(*graph.arrays, order)
    return Classification(recurrent, recurrent or _unichain(mdp, graph), communicating, True)


def all_moves(mdp: MDP) -> Outcomes:
    """The outcomes of all the actions of a state, as one row."""
    table = mdp._outcomes
    return Outcomes(table.offsets[mdp._first_pair], *table.moves[1:], table.reward)


class _Predecessors:
    """For each state, the pairs that can lead to it."""

    def __init__(self, mdp: MDP) -> None:
        table = mdp._outcomes
        pattern = np.ones(table.size, bool), table.next_state, table.offsets
        into = sparse.csr_array(pattern, shape=(table.n_rows, mdp.n_states)).tocsc()
        owner = mdp._pair_state
        self.arrays = into.indptr, into.indices, owner, np.diff(mdp._first_pair)

    def unavoidable_from(self, targets: Array) -> Array:
        """The states from which every policy has a chance of reaching the targets."""
        *_, owner, n_actions = self.arrays
        marks, n = np.zeros(owner.size, np.int64), n_actions.size
        work = np.zeros(n, np.int64), np.zeros(n, np.int64), np.empty(n, np.int64)
        found = _attract(*self.arrays, np.flatnonzero(targets), np.zeros(n, bool), 1, marks, *work)
        return np.bincount(work[2][:found], minlength=n) > 0


def _unichain(mdp: MDP, graph: _Predecessors) -> bool | None:
    """Look for a state that no policy avoids, or for two sets that can each be kept closed."""
    table, n = mdp._outcomes, mdp.n_states
    candidates = np.ones(n, bool)
    for members in _some_closed_sets(mdp):
        if not graph.unavoidable_from(members).all():
            return False
        candidates &= members
    for _ in range(max(20, 10**7 // table.size)):
        if not candidates.any():
            break
        avoiders = ~graph.unavoidable_from(np.arange(n) == candidates.argmax())
        if not avoiders.any():
            return True
        if not graph.unavoidable_from(avoiders).all():
            return False
        candidates &= avoiders  # an unavoidable state lies in every set that can be kept closed
    if n > _MOST_STATES_TO_SPLIT:
        return None
    halves = np.arange(1, 2 ** (n - 1))[:, None] >> np.arange(n) & 1 == 1
    return all(graph.unavoidable_from(h).all() or graph.unavoidable_from(~h).all() for h in halves)


def _some_closed_sets(mdp: MDP) -> Iterator[Array]:
    """A recurrent class of a few policies: the first and last actions, and the laziest."""
    table, owner = mdp._outcomes, mdp._pair_state
    stays = np.logical_and.reduceat(table.next_state == owner[table.row], table.offsets[:-1])
    lazy = mdp._first_pair[:-1].copy()
    lazy[owner[stays]] = np.flatnonzero(stays)
    for choice in (lazy, mdp._first_pair[:-1], mdp._first_pair[1:] - 1):
        yield recurrent_classes(table.take(choice)) == 0


@exact_kernel
def _attract(
    offsets: Array,
    pairs: Array,
    owner: Array,
    n_actions: Array,
    targets: Array,
    enough: Array,
    stamp: int,
    pair_stamp: Array,
    state_stamp: Array,
    escapes: Array,
    queue: Array,
) -> int:
    """Grow the targets by each state whose actions all lead in; return the size reached.

    Reaching a state in `enough` counts as reaching all. Stamps spare clearing the work arrays.
    """
    size = 0
    for s in targets:
        queue[size], state_stamp[s], escapes[s] = s, stamp, 0
        size += 1
    done = 0
    while done < size:
        for k in range(offsets[queue[done]], offsets[queue[done] + 1]):
            pair, s = pairs[k], owner[pairs[k]]
            if pair_stamp[pair] != stamp:
                if state_stamp[s] != stamp:
                    state_stamp[s], escapes[s] = stamp, n_actions[s]
                pair_stamp[pair] = stamp
                escapes[s] -= 1
                if escapes[s] == 0:
                    if enough[s]:
                        return n_actions.size
                    queue[size] = s
                    size += 1
        done += 1
    return size


@exact_kernel
def _each_unavoidable(
    offsets: Array, pairs: Array, owner: Array, n_actions: Array, order: Array
) -> bool:
    n = n_actions.size
    proved, marks = np.zeros(n, np.bool_), np.zeros(owner.size, np.int64)
    work = np.zeros(n, np.int64), np.zeros(n, np.int64), np.empty(n, np.int64)
    for s in order:
        target = np.full(1, s, np.int64)
        if _attract(offsets, pairs, owner, n_actions, target, proved, s + 1, marks, *work) < n:
            return False
        proved[s] = True
    return True

"""Turn the arrays P and r into one line for each outcome."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from scipy import sparse

from ..common.checks import Array, limit, numbers
from .labels import Labels, as_labels, check_order

MAX_STATES = 10**7
MAX_OUTCOMES = 10**8
MAX_DENSE_ENTRIES = 4 * 10**8

_SHAPES = "(S, A, S), indexed [s, a, s'], or (S * A, S) with row s * A + a"


def check_size(n_states: int, n_outcomes: float) -> None:
    way_round = "Merge similar states, or leave out those that the start cannot reach."
    limit(n_states, MAX_STATES, "states", way_round)
    limit(n_outcomes, MAX_OUTCOMES, "outcomes", way_round)


def read_arrays(
    P: Any,
    r: Any,
    states: Iterable[Hashable] | None,
    actions: Iterable[Hashable] | None,
    minimize: bool,
) -> tuple[Labels, Labels, Array, Array, Array, Array]:
    """Return the labels, then each outcome's ``s * A + a``, next state, probability and reward."""
    given, P = P, _as_matrix(P)
    S = P.shape[1]
    A = P.shape[0] // S
    state_labels, action_labels = as_labels(states, S, "states"), as_labels(actions, A, "actions")
    order = Labels(given.columns) if states is None and hasattr(given, "columns") else state_labels
    check_order(given, "P", order, order)
    check_order(r, "r", order, action_labels)

    def name(key: int) -> str:
        return f"state {state_labels[key // A]!r}, action {action_labels[key % A]!r}"

    r = _as_rewards(r, S, A)
    lengths = np.diff(P.indptr)
    key = np.repeat(np.arange(S * A), lengths)
    worst = np.inf if minimize else -np.inf
    entries = r.data if sparse.issparse(r) else r.ravel()
    forbidden = np.zeros(S * A, bool)
    reward = r[key] if r.ndim == 1 else r[key, P.indices]
    if not np.isfinite(entries).all():
        odd = np.flatnonzero(~np.isfinite(entries))
        keys = r.tocoo().row[odd] if sparse.issparse(r) else odd // (r.size // (S * A))
        if (wrong := np.flatnonzero(entries[odd] != worst)).size:
            raise ValueError(
                f"r for {name(keys[wrong[0]])} is {entries[odd[wrong[0]]]}. "
                f"Give a finite number, or {worst} to forbid the action."
            )
        forbidden[keys[lengths[keys] == 0]] = True
        forbidden[key[reward == worst]] = True
    if (empty := np.flatnonzero((lengths == 0) & ~forbidden)).size:
        raise ValueError(
            f"Probabilities for {name(empty[0])} sum to 0, not 1. "
            f"To forbid the action, set r to {worst} there."
        )
    keep = ~forbidden[key] if forbidden.any() else slice(None)
    return state_labels, action_labels, key[keep], P.indices[keep], P.data[keep], reward[keep]


def _as_matrix(P: Any) -> sparse.csr_array:
    """A new sparse matrix with row ``s * A + a``, sorted, and with no stored zeros."""
    listed = isinstance(P, list | tuple) or (isinstance(P, np.ndarray) and P.ndim == 1)
    if listed and any(map(sparse.issparse, P[:100])):
        raise ValueError(
            f"P must have shape {_SHAPES}, not be a list of matrices. For one sparse matrix "
            "per action, pass scipy.sparse.hstack(P).reshape(-1, S)."
        )
    if not sparse.issparse(P):
        limit(getattr(P, "size", 0), MAX_DENSE_ENTRIES, "dense entries in P", "Pass it as sparse.")
        P = numbers(P, "P")
    shape = P.shape
    fits = len(shape) in (2, 3) and min(shape) > 0
    if not (fits and (shape[0] == shape[2] if len(shape) == 3 else shape[0] % shape[1] == 0)):
        by_action = len(shape) == 3 and shape[1] == shape[2]
        hint = " If it is indexed [a, s, s'], pass np.swapaxes(P, 0, 1)." if by_action else ""
        raise ValueError(f"P has shape {shape}; expected {_SHAPES}.{hint}")
    check_size(shape[-1], P.nnz if sparse.issparse(P) else int(np.count_nonzero(P)))
    P = P.reshape(-1, shape[-1])
    limit(P.shape[0], MAX_OUTCOMES, "rows in P", "List the feasible pairs with from_table.")
    return _canonical(P, "P")


def _canonical(matrix: Any, name: str) -> sparse.csr_array:
    if matrix.dtype.kind == "c":
        raise ValueError(f"{name} must hold real numbers, not complex ones.")
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def _as_rewards(r: Any, S: int, A: int) -> Any:
    """Rewards by ``s * A + a``, with a second axis if they depend on the next state."""
    if sparse.issparse(r):
        if r.shape in ((S * A, S), (S, A, S)):
            return _canonical(r.reshape(S * A, S), "r")
        r = r.toarray() if r.shape in ((S,), (S, A)) else np.broadcast_to(0.0, r.shape)
    r = numbers(r, "r")
    if r.shape == (S,):
        return np.repeat(r, A)
    if r.shape == (S, A):
        return r.ravel()
    if r.shape == (S, A, S):
        return r.reshape(S * A, S)
    raise ValueError(
        f"r has shape {r.shape}. P has {S} states and {A} actions, so expected {(S, A)} "
        f"for [s, a], {(S, A, S)} for [s, a, s'], or {(S,)} for [s]."
    )

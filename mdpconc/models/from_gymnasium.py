"""A model from a Gymnasium environment that publishes its transition table."""

from typing import Any

import numpy as np

from ..common import checks
from ..common.checks import Array
from .assembly import check_size
from .mdp import MDP

# Gymnasium's wrappers that pass every action, observation and reward through unchanged.
_TRANSPARENT = {
    "HumanRendering",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
    "Wrapper",
}


def from_gymnasium(env: Any, *, on_done: str = "absorb") -> MDP:
    """Build a model from a toy-text environment, such as FrozenLake, CliffWalking or Taxi.

    A time limit is not part of the model: pass it to `solve` or `evaluate` as ``horizon``.

    Parameters
    ----------
    env : gymnasium.Env
        Wrapped or not. It must have the table ``P[s][a]``, a list of ``(probability, next_state,
        reward, terminated)``, and the start law ``initial_state_distrib``.
    on_done : {"absorb", "restart"}
        Where a terminating transition leads. ``"absorb"`` adds a last state, ``"done"``, that
        pays nothing for ever, so that the return is that of one episode. ``"restart"`` goes
        straight to the start law, with no extra step.

    Returns
    -------
    MDP
        States and actions keep their numbers.

    Raises
    ------
    ValueError
        If there is no table, or it may not tell the whole story: under a wrapper or subclass that
        can change rewards, observations or actions, or with Taxi's fickle passenger.

    Examples
    --------
    The best chance of crossing the frozen lake within its time limit:

    >>> import gymnasium as gym, mdpconc as mc
    >>> lake = mc.from_gymnasium(gym.make("FrozenLake-v1"))
    >>> round(mc.solve(lake, horizon=100).mean(100), 2)
    0.74
    """
    restart = checks.option(on_done, "on_done", ("absorb", "restart")) == "restart"
    core = _unwrap(env)
    lines, S = _read_table(core.P), len(core.P)
    start = checks.numbers(core.initial_state_distrib, "initial_state_distrib")
    if start.shape != (S,) or not start.any():
        raise ValueError(f"initial_state_distrib must hold {S} probabilities, one for each state.")
    actions, states = range(int(lines[:, 1].max()) + 1), [*range(S)]
    if restart:
        lines = _restarted(lines, start)
    else:
        lines[lines[:, 5] != 0, 3] = S
        lines = np.vstack([lines, [(S, action, 1, S, 0, 0) for action in actions]])
        start = np.append(start, 0)
    state, action, probability, next_state, reward, _ = lines.T
    columns = state, action, next_state, probability, reward
    labels = states if restart else [*states, "done"]
    return MDP.from_outcomes(*columns, states=labels, actions=actions, start=start)


def _unwrap(env: Any) -> Any:
    """The innermost environment, once it is clear that its table describes `env`."""
    core = getattr(env, "unwrapped", env)
    for attribute in ("P", "initial_state_distrib"):
        if not hasattr(core, attribute):
            raise ValueError(
                f"env must have a transition table P and a start law initial_state_distrib, as "
                f"gymnasium.make('FrozenLake-v1') does; {type(core).__name__} has no {attribute}."
            )
    while env is not core:
        if any(not _is_gymnasium(c) or c.__name__ not in _TRANSPARENT for c in _steppers(env)):
            raise ValueError(
                f"The wrapper {type(env).__name__} may change rewards, observations or actions, "
                "which the table does not show. Pass env.unwrapped for the model without it, and "
                "make any change in that model's to_frame()."
            )
        env = getattr(env, "env", core)
    steppers = _steppers(core)
    if any(".toy_text." in c.__module__ for c in steppers) and not _is_gymnasium(steppers[0]):
        raise ValueError(
            f"{type(core).__name__} overrides step or reset, so its table may not describe it. If "
            "it does, pass types.SimpleNamespace(P=..., initial_state_distrib=...) with its own."
        )
    if getattr(core, "fickle_passenger", False) and getattr(core, "fickle_probability", 1):
        raise ValueError(
            "With fickle_passenger=True, Taxi changes the destination outside its table, from a "
            "state that it hides. Make it with fickle_passenger=False."
        )
    return core


def _steppers(env: Any) -> list[type]:
    """The classes that give `env` a step or reset, most derived first."""
    classes = (c for c in type(env).__mro__ if c.__name__ != "Env" or not _is_gymnasium(c))
    return [c for c in classes if {"step", "reset"} & vars(c).keys()]


def _is_gymnasium(cls: type) -> bool:
    return cls.__module__.partition(".")[0] in ("gymnasium", "gym")


def _read_table(P: Any) -> Array:
    """A line ``(state, action, probability, next_state, reward, terminated)`` for each outcome."""
    try:
        lines = np.array(
            [
                (s, a, probability, next_state, reward, bool(terminated))
                for s in range(len(P))
                for a in (P[s] if hasattr(P[s], "keys") else range(len(P[s])))
                for probability, next_state, reward, terminated in P[s][a]
            ],
            float,
        )
        going_on = lines[lines[:, 5] == 0]
    except (TypeError, ValueError, LookupError):
        raise ValueError(
            "The table P[s][a] must list (probability, next_state, reward, terminated), "
            "for states and actions numbered from 0."
        ) from None
    if (outside := going_on[going_on[:, 3] >= len(P)]).size:
        s, a, _, next_state = outside[0, :4]
        raise ValueError(f"P[{s:.0f}][{a:.0f}] leads to state {next_state:.0f}, which P lacks.")
    return lines


def _restarted(lines: Array, start: Array) -> Array:
    """Split each terminating outcome, where it stands, into one for each first state."""
    first, done = np.flatnonzero(start), lines[:, 5] != 0
    copies = np.where(done, first.size, 1)
    check_size(start.size, copies.sum())
    lines = np.repeat(lines, copies, axis=0)
    split, landing = np.repeat(done, copies), np.tile(first, done.sum())
    lines[split, 2] *= start[landing]
    lines[split, 3] = landing
    return lines

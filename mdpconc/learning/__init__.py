"""Two learners for `regret`, and what you need to write your own."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..common import checks
from ..common.checks import PrecisionError
from .protocol import Episode, History
from .replanning import extended_value_iteration, posterior, solve_sample

__all__ = ["UCRL2", "Episode", "History", "PosteriorSampling"]


@dataclass(frozen=True)
class UCRL2:
    r"""Optimism in the face of uncertainty (Jaksch, Ortner and Auer, 2010).

    At the start t of an episode, with N visits (at least 1) to a state and action, the plausible
    mean rewards and transition laws lie within

    .. math:: \sqrt{\frac{7 \log(2SAt/\delta)}{2N}}, \qquad \sqrt{\frac{14 S \log(2At/\delta)}{N}}

    of their estimates, the latter in the 1-norm. Extended value iteration finds a policy within
    :math:`1/\sqrt{t}` of the best gain in any plausible model. The episode ends when the next
    action has been taken N more times in the current state.

    Parameters
    ----------
    delta : float
        The confidence parameter.

    Notes
    -----
    Departures from the original, and choices that it leaves open:

    - Rewards are mapped onto [0, 1] by the model's range, and optimistic ones are capped at 1.
    - Value iteration moves half way at each sweep, which stops a periodic model from making it
      oscillate. The stopping test, and so the accuracy, is unchanged.
    - Of tied actions the least tried is taken, and infeasible ones never are.

    Examples
    --------
    >>> import mdpconc as mc
    >>> lost = mc.regret(mc.examples.river_swim(), mc.learning.UCRL2(), 1e5, rng=0)
    >>> round(float(lost.interim.mean()), -3)
    28000.0
    """

    delta: float = 0.05

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", checks.fraction(self.delta, "delta"))

    def __call__(self, history: History, rng: np.random.Generator) -> Iterator[Episode]:
        S, A = history.feasible.shape
        while True:
            t, n = history.t + 1, np.maximum(history.visits, 1)
            log = np.log(2 * A * t) - np.log(self.delta)
            reward = np.minimum(history.rewards / n + np.sqrt(3.5 * (log + np.log(S)) / n), 1)
            reward[~history.feasible] = -np.inf
            P, radius = history.transitions / n[..., None], np.sqrt(14 * S * log / n)
            policy = np.empty(S, np.int64)
            if not extended_value_iteration(P, radius, reward, history.visits, t**-0.5, policy):
                raise PrecisionError(f"UCRL2's planning did not converge at t = {history.t}.")
            yield Episode(policy, None, history.visits + n)

    def _operations(self, S: int, A: int, T: float) -> float:
        """Roughly what planning costs on one path: some 20 sweeps an episode."""
        return _doublings(S * A, T) * 20 * S * A * S


@dataclass(frozen=True)
class PosteriorSampling:
    """Thompson sampling with dynamic episodes (Ouyang, Gagrani, Nayyar and Jain, 2017).

    Each episode draws a model from the posterior and follows its optimal policy. It ends once it
    is one step longer than the episode before, or once the visits to some state and action have
    more than doubled.

    Parameters
    ----------
    prior : float
        The Dirichlet prior's weight on each next state, from 0.01 to 1e15.

    Notes
    -----
    Departures from the original:

    - It takes the rewards as known; here they are learnt. With n visits that earned x in all, on
      a scale of 0 to 1, the mean reward is drawn from Beta(1 + x, 1 + n - x). That is the
      posterior if every reward is 0 or 1, and otherwise overstates the noise.
    - The drawn model is solved with a discount of 1 - 1e-9, because it can be too close to
      falling apart for double precision. This costs at most 1e-9 of its span in gain.

    Examples
    --------
    >>> import mdpconc as mc
    >>> lost = mc.regret(mc.examples.river_swim(), mc.learning.PosteriorSampling(), 1e5, rng=0)
    >>> round(float(lost.cumulative.mean()), -2)
    100.0
    """

    prior: float = 0.1

    def __post_init__(self) -> None:
        object.__setattr__(self, "prior", checks.positive(self.prior, "prior"))
        if not 0.01 <= self.prior <= 1e15:  # below that, a whole row of draws can underflow
            raise ValueError(f"prior must be from 0.01 to 1e15, not {self.prior!r}.")

    def __call__(self, history: History, rng: np.random.Generator) -> Iterator[Episode]:
        S, A = history.feasible.shape
        # Normalised gamma variables are Dirichlet or beta, so one call draws the whole model.
        shapes, doubled = np.empty((S, A, S + 2)), np.empty((S, A))
        policy, length = history.feasible.argmax(axis=1), 1
        while True:
            posterior(self.prior, history.transitions, history.rewards, shapes, doubled)
            policy = solve_sample(rng.standard_gamma(shapes), history.feasible, policy)
            begin = history.t
            if doubled[history.state, policy[history.state]]:
                yield Episode(policy, length + 1, doubled)
            if history.t <= begin + length:
                yield Episode(policy, 1)  # the step that more than doubles a count
            length = history.t - begin

    def _operations(self, S: int, A: int, T: float) -> float:
        """Roughly what planning costs on one path: a draw and a few solves an episode."""
        return min(T, _doublings(S * A, T) + 2 * np.sqrt(T)) * (30 * S * A * S + S**3)


def _doublings(n_pairs: int, T: float) -> float:
    """About how often some count doubles in T steps, at most."""
    return min(T, n_pairs * np.log2(2 + 8 * T / n_pairs))

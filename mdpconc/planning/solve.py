"""Optimal policies for average, discounted and finite-horizon reward."""

import numpy as np

from ..models.mdp import MDP
from ..policies.evaluation import Evaluation, check_setting
from .bellman import backward_induction
from .stationary import solve_stationary


def solve(mdp: MDP, *, gamma: float = 1.0, horizon: int | None = None) -> Evaluation:
    """Find an optimal deterministic policy and its values.

    The values solve the optimality equation, so the policy is greedy in every state, also in
    those that it never visits. Periodic and multichain models need no special treatment.

    Parameters
    ----------
    mdp : MDP
    gamma : float
        The discount factor. With the default of 1 and no horizon, the setting is average reward.
    horizon : int, optional
        The number of decisions. The policy then has shape ``(horizon, S)``.

    Raises
    ------
    PrecisionError
        If the model mixes so slowly that the answer fails its residual check.

    Examples
    --------
    >>> import mdpconc as mc
    >>> mc.solve(mc.examples.machine_repair())
    Evaluation
      setting            average cost
      policy             new → run, minor → run, major → overhaul, broken → replace
      gain (J)           1666.67
      span (H)           4333.33
      max deviation (K)  4333.33
    """
    gamma, horizon = check_setting(mdp, gamma, horizon)
    if not horizon:
        return solve_stationary(mdp, gamma)
    values = np.zeros((horizon + 1, mdp.n_states))
    policy = np.empty((horizon, mdp.n_states), np.int32)
    backward_induction(mdp, gamma, values, policy)
    return Evaluation(mdp, policy, gamma, horizon, values, np.zeros(mdp.n_states))

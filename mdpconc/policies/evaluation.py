"""The value of a policy, and the statistics that the bounds are built from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..common import checks
from ..common.checks import Array
from ..common.results import Result, brief, listing, read_only
from ..models.mdp import MDP
from .chain import Chain, chain_of
from .ends import require_end, sure_range
from .increments import Increments, increments
from .moments import moments
from .poisson import Equation, typical_spread
from .rules import as_policy, layers_of
from .setting import Setting, as_setting
from .values import chain_values, fold_level, precise_deviations

if TYPE_CHECKING:
    import pandas as pd

_LARGEST_PLAIN_VALUE = 1e6  # relative to the rewards; it leaves a difference ten digits


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Result):
    r"""A policy with its values, as `solve`, `evaluate` and `difference` return it.

    In every setting the return splits into a centre, a martingale and a boundary term,

    .. math:: R_T = \sum_{t<T} J(S_t) + V_0(S_0) + \sum_{t<T} \gamma^t D_t - \gamma^T V_T(S_T),

    where :math:`D_t = \rho_t + \gamma V_{t+1}(S_{t+1}) - J(S_t) - V_t(S_t)` has mean zero, and
    :math:`\rho_t` is the reward received. At the horizon a terminal reward is part of
    :math:`R_T`, and there is no boundary term.

    Attributes
    ----------
    mdp : MDP
        The model, with its start.
    policy : ndarray
        Action positions or action probabilities, by state, after any stage axis.
    gamma : float
        The discount factor.
    horizon : int or None
        The number of decisions, which is the paper's h + 1.
    values : ndarray
        V, of shape ``(S,)`` or ``(horizon + 1, S)``. For average reward it is zero at the first
        recurrent state; with several recurrent classes it has long-run mean zero in each. With a
        horizon, the last row holds the terminal rewards.
    gains : ndarray
        J(s), the long-run reward per step from each state; zero with a discount or a horizon.

    Examples
    --------
    >>> import mdpconc as mc
    >>> ev = mc.solve(mc.examples.two_state())
    >>> [round(x, 6) for x in (ev.gain, ev.span, ev.max_deviation, ev.asymptotic_variance)]
    [0.25, 2.5, 2.25, 0.75]
    >>> round(ev.mean(100), 6), round(ev.with_start(1).mean(100), 6)
    (24.375, 26.875)
    """

    mdp: MDP
    policy: Array
    gamma: float
    horizon: int | None
    values: Array
    gains: Array

    @property
    def gain(self) -> float:
        """J, the long-run expected reward per step from the start."""
        likeliest = self.gains[self.mdp.start.argmax()]
        return float(likeliest + self.mdp.start @ (self.gains - likeliest))

    @cached_property
    def span(self) -> Any:
        """H, the largest value less the smallest; with a horizon, one for each time."""
        return self._by_time(np.ptp(self.values, axis=-1))

    @cached_property
    def max_deviation(self) -> Any:
        """K, the furthest that any state's value lies from an expected next value.

        With a horizon, entry t pairs V_t with the action taken at t - 1, and entry 0 is zero.
        Where rewards or the policy are random, K is raised until it bounds ``|D_t| / gamma``.
        A terminal reward counts as a random reward of the last step.
        """
        steps, values = self._all_increments, self._chain_values
        later = values[1:] if self.horizon else values[None]
        above = later.max(axis=1) - steps.lowest_expected
        below = steps.highest_expected - later.min(axis=1)
        return self._by_stage(np.maximum(np.maximum(above, below), steps.bound / self.gamma))

    @cached_property
    def conditional_std(self) -> Array:
        """sigma, the standard deviation of ``D_t / gamma`` from each state; timed like K."""
        if self._values_dwarf_rewards:
            return read_only(precise_deviations(self._chain))
        return self._by_stage(np.sqrt(self._all_increments.variances) / self.gamma)

    @cached_property
    def asymptotic_variance(self) -> float:
        """The limit of ``variance(T) / T``.

        It is ``inf`` if the start can end in classes of different gain, and 0 with a discount or
        a horizon, where the variance stays bounded.
        """
        if not self._average:
            return 0.0
        chain = self._reachable
        equation = Equation(chain.table, 1.0)
        if not equation.unique and np.ptp(equation.solve(chain.table.mean_reward)[0]) > 0:
            return np.inf
        variances = self._increments.variances[0]
        if self._values_dwarf_rewards:
            variances = np.where(equation.classes >= 0, precise_deviations(chain), 0) ** 2
        long_run, _ = equation.solve(variances)
        return max(float(chain.start @ long_run), 0.0)

    def mean(self, T: ArrayLike) -> Any:
        """The exact mean of the return at each time in `T`."""
        return checks.shaped(self._moments(T)[0], T)

    def variance(self, T: ArrayLike) -> Any:
        """The exact variance of the return at each time in `T`."""
        return checks.shaped(self._moments(T)[1], T)

    def with_start(self, start: Any) -> "Evaluation":
        """The same policy and values, from another first state or start law."""
        return replace(self, mdp=self.mdp.with_start(start))

    def to_frame(self) -> "pd.DataFrame":
        """The action, value and sigma of each state, at each stage if there is a horizon."""
        import pandas as pd

        mdp, stages = self.mdp, self.horizon or 1
        rows = pd.Index(list(mdp.states), name="state", tupleize_cols=False)
        if self.horizon:
            rows = pd.MultiIndex.from_product([pd.RangeIndex(stages, name="stage"), rows])
        if self.policy.dtype.kind == "f":
            chances = np.broadcast_to(self.policy, (stages, mdp.n_states, mdp.n_actions))
            columns = {f"P({a})": chances[..., i].ravel() for i, a in enumerate(mdp.actions)}
        else:
            actions = pd.Series(list(mdp.actions)).to_numpy()
            columns = {"action": actions[np.broadcast_to(self.policy, (stages, mdp.n_states)).flat]}
        if self._average:
            columns["gain"] = self.gains
        columns["value"] = np.atleast_2d(self.values)[:stages].ravel()
        columns["conditional_std"] = np.atleast_2d(self.conditional_std)[-stages:].ravel()
        frame = pd.DataFrame(columns, index=rows)
        if mdp._gaps.size:  # a state with no rows at some stage has no action or value there
            places = layers_of(mdp, stages)[:, None] * mdp.n_states + np.arange(mdp.n_states)
            return frame[~np.isin(places.ravel(), mdp._gaps)]
        return frame

    @property
    def _average(self) -> bool:
        return self.gamma == 1 and self.horizon is None

    @property
    def _values_dwarf_rewards(self) -> bool:
        """Whether rounding has taken the digits of the differences between values."""
        if not self._average:
            return False
        return self.span > _LARGEST_PLAIN_VALUE * typical_spread(self._chain.table.mean_reward)

    @property
    def _later_values(self) -> Array:
        """V_{t+1}, a row for each stage t."""
        return self.values[1:] if self.horizon else self.values[None]

    @property
    def _setting(self) -> Setting:
        terminal = self.values[-1] if self.horizon else np.zeros(self.mdp.n_states)
        return Setting(self.gamma, self.horizon, terminal)

    @cached_property
    def _chain(self) -> Chain:
        return chain_of(self.mdp, self.policy, self._setting)

    @property
    def _chain_values(self) -> Array:
        """The values that go with `_chain`, whose last step has already paid the terminal ones."""
        if not self._setting.terminal.any():
            return self.values
        return np.vstack([self.values[:-1], np.zeros(self.mdp.n_states)])

    @cached_property
    def _reachable(self) -> Chain:
        return self._chain.reachable()

    @cached_property
    def _all_increments(self) -> Increments:
        return increments(self._chain, self._chain_values, self.gains)

    @cached_property
    def _increments(self) -> Increments:
        """Of the outcomes that can happen from the start."""
        if self._reachable is self._chain:
            return self._all_increments
        return increments(self._reachable, self._chain_values, self.gains)

    def _times(self, T: ArrayLike, *, until_end: bool = False) -> Array:
        """Checked times. A caller that can total a run `until_end` accepts inf undiscounted."""
        steps = checks.times(T, self.horizon, allow_inf=until_end or self.gamma < 1)
        if steps[-1] == np.inf and self.gamma == 1:
            require_end(self._reachable, self.mdp.states)
        return steps

    def _by_time(self, figures: Array) -> Any:
        return read_only(figures) if figures.ndim else float(figures)

    def _by_stage(self, figures: Array) -> Any:
        return self._by_time(np.insert(figures, 0, 0, axis=0) if self.horizon else figures[0])

    def _moments(self, T: ArrayLike) -> tuple[Array, Array]:
        steps = self._times(T, until_end=True)
        mean, variance = moments(self._reachable, steps)
        return mean.clip(*sure_range(self._reachable, steps)), variance

    def _summary(self) -> dict[str, str]:
        mdp, setting = self.mdp, []
        if self.gamma < 1:
            setting.append(f"gamma = {self.gamma}")
        if self.horizon:
            setting.append(f"horizon = {self.horizon}")
        if self._setting.terminal.any():
            setting.append(f"terminal {mdp._unit}s")
        rows = {"setting": ", ".join(setting) or f"average {mdp._unit}"}
        if self.policy.dtype.kind == "f" or self.policy.ndim > 1:
            rows["policy"] = "randomised" if self.policy.dtype.kind == "f" else "by stage"
        else:
            rows["policy"] = listing(
                range(mdp.n_states),
                lambda s: f"{brief(mdp.states[s])} → {brief(mdp.actions[self.policy[s]])}",
            )
        if self._average:
            rows["gain (J)"] = brief(self.gain) + " from the start" * bool(np.ptp(self.gains))
        else:
            rows[f"expected {mdp._unit}"] = brief(mdp.start @ np.atleast_2d(self.values)[0])
        most = "at most " * bool(self.horizon)
        rows["span (H)"] = most + brief(np.max(self.span))
        rows["max deviation (K)"] = most + brief(np.max(self.max_deviation))
        return rows


def evaluate(
    mdp: MDP, policy: Any, *, gamma: float = 1.0, horizon: int | None = None, terminal: Any = None
) -> Evaluation:
    """Find the values of a policy.

    Parameters
    ----------
    mdp : MDP
    policy : array_like or mapping
        Integer action positions, ``(S,)`` or ``(horizon, S)``; float action probabilities,
        ``(S, A)`` or ``(horizon, S, A)``; or a mapping from state label to action label, which
        may leave out states that have a single feasible action. A list of whole numbers that
        means one thing as positions and another as labels is refused.
    gamma : float
        The discount factor. With the default of 1 and no horizon, the setting is average reward.
    horizon : int, optional
        The number of decisions. For a model with stages it is at most their number, the default.
    terminal : array_like or mapping, optional
        What each state pays if the run is there at the horizon, as for `solve`.

    Raises
    ------
    PrecisionError
        If the values are past the range of a double, or a large chain mixes so slowly that the
        answer fails its residual check.

    Examples
    --------
    >>> import mdpconc as mc
    >>> run_to_failure = {"minor": "run", "major": "run"}
    >>> round(mc.evaluate(mc.examples.machine_repair(), run_to_failure).gain, 2)
    1923.08
    """
    check_model(mdp, allow_stages=True)
    setting = as_setting(mdp, gamma, horizon, terminal)
    policy = as_policy(mdp, policy, setting.horizon)
    chain = chain_of(mdp, policy, setting)
    gains, values = chain_values(chain, setting.horizon)
    if setting.horizon:
        values[-1] = setting.terminal
    ev = Evaluation(mdp, policy, setting.gamma, setting.horizon, values, gains)
    vars(ev)["_chain"] = chain
    return ev


def stationary(mdp: MDP, policy: Array, gamma: float, gains: Array, values: Array) -> Evaluation:
    """The evaluation for a solution of `Equation`."""
    gains, values = fold_level(gamma, gains, values)
    return Evaluation(mdp, policy, gamma, None, values, gains)


def check_model(mdp: Any, *, allow_stages: bool = False) -> None:
    if not isinstance(mdp, MDP):
        raise ValueError(f"mdp must be an MDP, not {type(mdp).__name__}; see MDP and from_table.")
    if mdp.n_stages and not allow_stages:
        raise ValueError(
            f"This needs an unchanging model, but mdp has {mdp.n_stages:,} stages. "
            "Pass the model of one stage, or put the time into the state."
        )


def check_evaluation(ev: Any) -> None:
    if not isinstance(ev, Evaluation):
        raise ValueError(
            f"ev must be an Evaluation, not {type(ev).__name__}; call solve or evaluate first."
        )

"""The hypotheses of the paper's results, each as a check that says what fails."""

import numpy as np

from ..common.results import brief
from ..policies.evaluation import Evaluation, check_evaluation
from ..policies.linear_algebra import apply

AVERAGE, DISCOUNTED, FINITE = "average reward", "discounted reward", "a finite horizon"
_HOW = {
    AVERAGE: "neither gamma nor horizon",
    DISCOUNTED: "gamma below 1 and no horizon",
    FINITE: "a horizon and no gamma",
}


def setting_of(ev: Evaluation) -> str:
    check_evaluation(ev)
    if ev.horizon and ev.gamma < 1:
        raise ValueError(
            "The paper has no result for a discount together with a horizon; use interval."
        )
    return FINITE if ev.horizon else DISCOUNTED if ev.gamma < 1 else AVERAGE


def require(ev: Evaluation, setting: str, *, greedy: bool = False) -> None:
    if (found := setting_of(ev)) != setting:
        raise ValueError(
            f"This result is for {setting}, not {found}: solve or evaluate with {_HOW[setting]}."
        )
    require_one_gain(
        ev, "This result needs one gain for all states", "interval and envelope allow for that."
    )
    if greedy:
        _require_greedy(ev)


def require_one_gain(ev: Evaluation, need: str, way_round: str) -> None:
    if np.ptp(ev.gains) > 0:
        low, high = (
            f"{brief(ev.gains[s])} from state {ev.mdp.states[s]!r}"
            for s in (ev.gains.argmin(), ev.gains.argmax())
        )
        raise ValueError(f"{need}, but it is {low} and {high}. {way_round}")


def _require_greedy(ev: Evaluation) -> None:
    mdp, table = ev.mdp, ev.mdp._outcomes
    owner, steps = mdp._pair_state, ev._all_increments
    spread = steps.highest_reward.max() - steps.lowest_reward.min()
    for stage, (now, later) in enumerate(
        zip(np.atleast_2d(ev.values), ev._later_values, strict=False)
    ):
        worth = apply(table, table.mean_reward, ev.gamma, later)
        lead = mdp._sign * (worth - (now + ev.gains)[owner])
        if lead.max() > 1e-9 * (spread + np.ptp(now)) + 1e-13 * np.abs(now + ev.gains).max():
            when = f" at stage {stage}" if ev.horizon else ""
            raise ValueError(
                "This result needs an optimal policy, greedy for its own values, but "
                f"{mdp._name(mdp._keys[lead.argmax()])}{when} is better by {lead.max():.3g}."
            )


def require_two_optimal(ev_a: Evaluation, ev_b: Evaluation, setting: str) -> None:
    for ev in (ev_a, ev_b):
        require(ev, setting, greedy=True)
    a, b = ((ev.mdp._keys, *ev.mdp._outcomes.moves, ev.mdp._outcomes.reward) for ev in (ev_a, ev_b))
    if not all(map(np.array_equal, a, b)):
        raise ValueError("This result compares two optimal policies of the same model.")
    start_a, start_b = ev_a.mdp.start, ev_b.mdp.start
    if setting != AVERAGE and np.count_nonzero(start_a + start_b) > 1:
        raise ValueError("This result needs both runs to start in one fixed state; see with_start.")

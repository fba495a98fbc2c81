"""Models that change from one decision to the next."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..common.checks import Array
from .assembly import Layout, Packed, check_size, end_advice
from .labels import Labels
from .outcomes import Outcomes, joined

if TYPE_CHECKING:
    from .mdp import MDP


def stack(models: list[MDP]) -> tuple[Layout, Packed, Array]:
    """One layer for each distinct model, under common labels, and the layer of each stage."""
    first_stage: dict[int, int] = {}
    for stage, model in enumerate(models):
        first_stage.setdefault(id(model), stage)
    stages = list(first_stage.values())
    schedule = np.searchsorted(stages, [first_stage[id(model)] for model in models])
    check_size(0, sum(models[stage]._outcomes.size for stage in stages))
    widest = max(stages, key=lambda stage: models[stage].n_actions)
    layout = Layout(models[0].states, models[widest].actions, models[0].minimize, stages)
    layers = [_relabelled(models[stage], layout, stage, widest) for stage in stages]
    S, A = len(layout.states), len(layout.actions)
    outcomes = joined([layer.outcomes for layer in layers])
    keys = np.concatenate([i * S * A + layer.keys for i, layer in enumerate(layers)])
    rowless = np.concatenate([i * S + layer.rowless for i, layer in enumerate(layers)])
    return layout, Packed(keys, outcomes, rowless, gaps=rowless[:0]), schedule


def _relabelled(model: MDP, layout: Layout, stage: int, widest: int) -> Packed:
    """The model's pairs, with states and actions at their positions in `layout`."""
    if model.minimize != layout.minimize:
        raise ValueError(f"Stage {stage} has {model._unit}s, but stage 0 has {layout.unit}s.")
    table = model._outcomes
    if (model.states, model.actions) == (layout.states, layout.actions):
        return Packed(model._keys, table, model._rowless, model._gaps)
    states = _matched(model.states, layout.states, "state", stage, 0)
    if states.size < len(layout.states):
        _matched(layout.states, model.states, "state", 0, stage)  # names the one that is missing
    actions = _matched(model.actions, layout.actions, "action", stage, widest)
    keys = states[model._pair_state] * len(layout.actions) + actions[model._pair_action]
    order = np.argsort(keys)
    next_state = states[table.next_state].astype(np.int32)
    table = Outcomes(table.offsets, table.probability, next_state, table.reward).take(order)
    return Packed(keys[order], table, np.sort(states[model._rowless]), model._gaps)


def _matched(given: Labels, labels: Labels, kind: str, stage: int, other: int) -> Array:
    try:
        return labels.positions(given, kind)
    except ValueError as error:
        raise ValueError(
            f"The {kind}s of stage {stage} do not match those of stage {other}. {error} If they "
            "are meant to differ, put the stages in one table and use from_table with stage=."
        ) from None


def check_gaps(mdp: MDP, stage_names: Sequence[Hashable] | None = None) -> None:
    """Refuse a model in which some policy can come to a state at a stage where it has no rows."""
    if mdp._schedule is None or not mdp._gaps.size:
        return
    S, table = mdp.n_states, mdp._outcomes
    first_outcome = table.offsets[mdp._first_pair]
    is_gap = np.zeros(first_outcome.size - 1, bool)
    is_gap[mdp._gaps] = True
    reached = mdp.start > 0
    for stage, layer in enumerate(mdp._schedule.tolist()):
        if (stuck := reached & is_gap[layer * S : (layer + 1) * S]).any():
            state = mdp.states[stuck.argmax()]
            name = stage if stage_names is None else stage_names[stage]
            raise ValueError(
                f"State {state!r} has no rows at stage {name}, where the start can reach it. "
                f"Add them, or check its spelling. {end_advice(state)}"
            )
        bounds = first_outcome[layer * S : (layer + 1) * S + 1]
        onward = table.next_state[bounds[0] : bounds[-1]][np.repeat(reached, np.diff(bounds))]
        reached = np.bincount(onward, minlength=S) > 0

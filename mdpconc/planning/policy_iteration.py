"""The improvement step of policy iteration, for rewards that are to be maximised."""

import numpy as np

from ..common.checks import Array
from ..common.compiled import EPS, exact_kernel, index


@exact_kernel
def improve(
    first_pair: Array,
    offsets: Array,
    probability: Array,
    next_state: Array,
    rewards: Array,
    gamma: float,
    gains: Array,
    values: Array,
    noise: float,
    choice: Array,
) -> float:
    """One step of multichain policy iteration, in place: raise the gain if possible, else value.

    `noise` is the error to allow in a reward. Returns the largest improvement as a multiple of
    what rounding could explain, or 0 if the policy stands.
    """

    def drift(pair: int, s: int, figures: Array) -> tuple[float, float, float]:
        """The expected change, the size of what it is computed from, and the chance to move."""
        change = size = moving = 0.0
        for k in range(index(offsets[pair]), index(offsets[pair + 1])):
            there = figures[index(next_state[k])]
            p = probability[k] if next_state[k] != s else 0.0
            change, size = change + p * (there - figures[s]), size + p * abs(there)
            moving += p
        return change, size + moving * abs(figures[s]), moving

    several_gains = False
    for s in range(choice.size):
        several_gains |= gains[s] != gains[0]
    largest = 0.0
    for s in range(choice.size if several_gains else 0):
        best = 0.0
        for pair in range(first_pair[s], first_pair[s + 1]):
            change, size, moving = drift(pair, s, gains)
            # Per move, not per step: however rare the move, in the long run it happens.
            if pair != choice[s] and change > moving * (best + noise) + 16 * EPS * size:
                best, choice[s], largest = change / moving, pair, np.inf
    if largest > 0:
        return largest
    for s in range(choice.size):
        held = choice[s]
        change, held_size, _ = drift(held, s, values)
        best = rewards[held] + gamma * change
        for pair in range(first_pair[s], first_pair[s + 1]):
            if pair == held:
                continue
            if several_gains:
                change, size, moving = drift(pair, s, gains)
                if change < -moving * noise - 16 * EPS * size:
                    continue
            change, size, _ = drift(pair, s, values)
            lead = rewards[pair] + gamma * change - best
            tie = noise + 4 * EPS * (size + held_size + 2 * abs(rewards[held]))
            if lead > tie:
                best, choice[s], largest = best + lead, pair, max(largest, lead / tie)
    return largest

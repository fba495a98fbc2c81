"""Read the law of the first state."""

from typing import Any

import numpy as np

from ..common.checks import ROW_SUM_TOLERANCE, Array, is_not_one, numbers, without_dust
from ..common.results import read_only
from .labels import Labels


def start_law(start: Any, states: Labels) -> Array:
    """From a label, a list of probabilities, a mapping from label to probability, or None."""
    law = np.zeros(len(states))
    if start is None:
        law[0] = 1
    elif hasattr(start, "items"):
        positions = [states.position(label, "start state") for label, _ in start.items()]
        weights = numbers([weight for _, weight in start.items()], "start")
        if weights.ndim != 1:
            raise ValueError("start must map each label to one probability.")
        np.add.at(law, np.array(positions, int), weights)
    elif isinstance(start, list) or getattr(start, "ndim", 0) > 0:
        law = numbers(start, "start")
        if law.shape != (len(states),):
            raise ValueError(
                f"start has shape {law.shape}; give one label, or {len(states)} probabilities."
            )
    else:
        law[states.position(start, "start state")] = 1
    law = without_dust(law)
    if (wrong := np.flatnonzero(~((law >= 0) & (law <= 1 + ROW_SUM_TOLERANCE)))).size:
        raise ValueError(f"The start probability of {states[wrong[0]]!r} is {law[wrong[0]]}.")
    if is_not_one(law.sum(), np.count_nonzero(law)):
        raise ValueError(f"The start probabilities sum to {law.sum():.9g}, not 1.")
    return read_only(law / law.sum())

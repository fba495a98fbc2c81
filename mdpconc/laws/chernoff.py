"""Chernoff's bound from the return's own moment generating function.

Every step here errs upwards: a weight that would underflow is raised to a floor, and a recursion
that is cut short is continued at its fastest rate of growth. So any tilt gives a valid bound.
"""

import numpy as np

from ..common.checks import Array
from ..common.compiled import EPS, index, kernel
from ..common.threads import run_watched
from ..policies.chain import Chain, ChainArrays, discounted_count

_FLOOR = 1e-140
_PER_OCTAVE = 8  # tilts lie on a geometric grid, so that nearby times share the work


def chernoff(chain: Chain, steps: Array, tail: float, variance: Array, work: float) -> Array:
    """Both ends, each failing with probability at most `tail`; NaN at times that cost too much.

    `variance` is a rough guess, and `work` the outcomes that one tilt may visit.
    """
    ends = np.full((2, steps.size), np.nan)
    cost = effective_steps(chain, steps) * chain.step_size
    affordable = (cost <= work) | chain.homogeneous
    if affordable.any():
        steps, variance = steps[affordable], variance[affordable]
        near = chain.reachable(steps[-1])

        def signed_end(sign: int, meter: Array) -> Array:
            signed = near.with_rewards(sign * near.table.reward)
            return sign * upper_end(signed, steps, tail, variance, work)[0]

        ends[:, affordable] = run_watched(signed_end, (-1, 1), 1000 * near.step_size)
    return ends


def effective_steps(chain: Chain, steps: Array) -> Array:
    """Discounted rewards past this count are given their largest value instead."""
    if chain.gamma == 1:
        return steps
    return steps.clip(max=np.ceil(np.log(1e-6 * (1 - chain.gamma)) / np.log(chain.gamma)))


def upper_end(
    chain: Chain, steps: Array, tail: float, variance: Array, work: float
) -> tuple[Array, Array]:
    """The least of (log E exp(tilt R) - log tail) / tilt that a search finds, and its tilt."""
    top, spread = chain.table.reward.max(), np.ptp(chain.table.reward) or 1.0
    scaled = chain.with_rewards((chain.table.reward - top) / spread)
    times, price = effective_steps(chain, steps).astype(np.int64), -np.log(tail)

    def objective(rungs: Array, which: Array) -> Array:
        out = np.empty(which.size)
        for rung in np.unique(rungs):
            tilt, same = 2.0 ** (rung / _PER_OCTAVE), rungs == rung
            out[same] = (log_mgf(scaled, tilt, times[which[same]], work) + price) / tilt
        return out

    deviation = np.sqrt(variance) / spread + 1e-3
    rung = _PER_OCTAVE * np.ceil(np.log2(np.sqrt(2 * price) / deviation))
    everything = np.arange(steps.size)
    best = objective(rung, everything)
    # The objective has one minimum: walk downhill by octaves, then halve the stride.
    for stride in (8, 4, 2, 1) if chain.step_size < 50_000 else (8, 4):
        untried = np.ones(steps.size, bool)
        for move in (stride, -stride):
            which = np.flatnonzero(untried)
            while which.size:
                trial = objective(rung[which] + move, which)
                gain = best[which] - trial
                better = which[gain > 0]
                best[better], untried[better] = trial[gain > 0], False
                rung[better] += move
                which = which[(gain > 1e-4 * deviation[which]) & (stride == _PER_OCTAVE)]
    highest = top * discounted_count(chain.gamma, steps)
    rounding = 4 * EPS * (np.abs(highest) + spread * times)
    return highest + spread * best + rounding, 2.0 ** (rung / _PER_OCTAVE) / spread


def log_mgf(chain: Chain, tilt: float, times: Array, work: float) -> Array:
    """An upper bound on log E exp(tilt R_T), for rewards of at most 0; tight if work allows."""
    n, last = chain.n_states, int(times[-1])
    patience, squaring = last, np.inf
    if chain.homogeneous:
        squaring = last.bit_length() * (5000 + n**2 * (3 + (n + times.size) / 30))
        patience = int(min(work, squaring / 2) // (chain.step_size + 2 * n + 20)) + 1
    out, settled = _recur(chain.arrays, tilt, times, patience)
    if not settled and squaring <= 10 * work:
        out = _square(chain, tilt, times)
    terms = min(chain.step_size, np.diff(chain.table.offsets).max() * n)
    return out + EPS * (times * (terms + 8.0) + 64 * np.abs(out))


def _square(chain: Chain, tilt: float, times: Array) -> Array:
    table = chain.table
    weights = np.maximum(table.probability * np.exp(tilt * table.reward), _FLOOR)
    power, log_scale = table.matrix(weights).toarray(), 0.0
    mass, out = np.tile(_floored(chain.start), (times.size, 1)), np.zeros(times.size)
    for bit in range(int(times[-1]).bit_length()):
        if (due := np.flatnonzero(times >> bit & 1)).size:
            moved = mass[due] @ power
            total = moved.sum(axis=1)
            mass[due] = _floored(moved / total[:, None])
            out[due] += np.log(total) + log_scale
        power = power @ power
        largest = power.max() or 1.0
        power, log_scale = _floored(power / largest), 2 * log_scale + np.log(largest)
    return out


def _floored(weights: Array) -> Array:
    return np.maximum(weights, _FLOOR * (weights > 0))


@kernel
def _recur(chain: ChainArrays, tilt: float, times: Array, patience: int) -> tuple[Array, bool]:
    """Carry E[exp(tilt R_t); S_t = s] forward, scaled to sum to 1."""
    offsets, probability, next_state, reward, rows, start, gamma = chain
    n, out, due = start.size, np.zeros(times.size), 0
    mass, moved, log_total = start.copy(), np.zeros(n), 0.0
    homogeneous = gamma == 1 and len(rows) == 1
    for t in range(times[-1] + 1):
        while due < times.size and times[due] == t:
            out[due] = log_total
            due += 1
        if due == times.size:
            break
        strength, last_reward, factor = tilt * gamma ** float(t), 0.0, 1.0
        for s in range(n):
            if mass[s] > 0:
                row, here = rows[min(t, len(rows) - 1), s], max(mass[s], _FLOOR)
                for k in range(index(offsets[row]), index(offsets[row + 1])):
                    if reward[k] != last_reward:
                        last_reward, factor = reward[k], np.exp(strength * reward[k])
                    moved[index(next_state[k])] += here * max(probability[k] * factor, _FLOOR)
        total = fastest = 0.0
        for s in range(n):
            total += moved[s]
        for s in range(n):
            if moved[s] > 0:
                fastest = max(fastest, moved[s] / max(mass[s], _FLOOR) if mass[s] > 0 else np.inf)
            mass[s], moved[s] = moved[s] / total, 0.0
        if homogeneous:
            # If no entry grew faster than this, none ever will (Collatz and Wielandt).
            settled = fastest / total - 1 <= 1e-4 / (times[-1] - t) + 16 * EPS
            if settled or t >= patience:
                for j in range(due, times.size):
                    out[j] = log_total + (times[j] - t) * np.log(min(fastest, 1.0))
                return out, settled
        log_total += np.log(total)
    return out, True

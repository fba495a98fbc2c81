"""The ends of an interval, read off the exact law with every error counted against them."""

from contextlib import suppress

import numpy as np

from ..common.checks import Array, TooLargeError
from ..laws import fourier
from ..laws.lattice import Lattice, natural_lattice
from ..laws.plans import BRIEF, INSTANT, LIMIT, Plan
from ..policies.evaluation import Evaluation
from . import martingale


def exact_ends(ev: Evaluation, steps: Array, tail: float, *, insist: bool) -> tuple[Array, Array]:
    """Both ends (NaN where too costly), and whether nothing narrower can exist at each time.

    Unless told to `insist`, this spends little on rewards that need rounding.
    """
    ends, final = np.full((2, steps.size), np.nan), np.zeros(steps.size, bool)
    budget = LIMIT if insist else BRIEF
    plan = Plan(ev, steps)
    if (lattice := natural_lattice(plan.chain)) is not None:
        top = np.ptp(plan.chain.levels) / lattice.step
        small = plan.chain.n_states <= 50 and top <= 20 and steps[-1] <= 1e4  # worth waiting for
        if plan.schedule(lattice, allowed := LIMIT if small else budget)[1] == steps.size:
            ends, final = _read(plan, lattice, tail, allowed)
        elif not insist:  # the early times are cheap, and gain the most
            ends, final = _read(plan, lattice, tail, INSTANT)
    if (left := np.isnan(ends[0])).any() and np.ptp(plan.chain.levels):
        plan = plan if left.all() else Plan(ev, steps[left])
        lattice = plan.grid(finest_error=0.002 if insist else np.inf)
        if lattice is not None and (
            plan.relative_error(lattice) < 0.5
            if insist
            else plan.relative_error(lattice) < 0.03 and plan.cost(lattice) <= BRIEF
        ):
            ends[:, left] = _read(plan, lattice, tail, budget)[0]
    return ends, final


def _read(plan: Plan, lattice: Lattice, tail: float, budget: float) -> tuple[Array, Array]:
    steps = plan.steps
    ends, final = np.full((2, steps.size), np.nan), np.zeros(steps.size, bool)
    for i, law in plan.laws(lattice, budget):
        allowed = (tail - law.absolute_error) / (1 + law.relative_error)
        below, above = (
            np.cumsum(mass).searchsorted(allowed, "right") for mass in (law.mass, law.mass[::-1])
        )
        points = float(law.first) + np.array([below, law.mass.size - 1.0 - above])
        if allowed <= 0:
            points = np.array([-np.inf, np.inf])
        final[i] = law.absolute_error < 1e-5 * tail
        if not final[i] and lattice.natural and plan.costs(lattice)[1][i] * 3 * steps.size < budget:
            with suppress(TooLargeError):
                low, high = _far_quantiles(plan, lattice, i, tail, budget)
                points = np.array([max(points[0], low), min(points[1], high)])
        ends[:, i] = lattice.values(steps[i], points)
    if np.isnan(ends).all():
        return ends, final
    done = ~np.isnan(ends[0])
    ends[:, done] += (errors := lattice.rounding(steps[done]))
    final[done] &= (errors[1] - errors[0]) <= 1e-6 * (ends[1] - ends[0])[done]
    return ends, final


def _far_quantiles(plan: Plan, lattice: Lattice, i: int, tail: float, budget: float) -> Array:
    chain, T = lattice.in_steps(), plan.steps[i : i + 1]
    variance = martingale.rough_variance(plan.ev, T)[0] / lattice.step**2
    signed = ((sign, chain.with_rewards(sign * np.rint(chain.table.reward))) for sign in (-1, 1))
    return np.array(
        [sign * fourier.far_quantile(c, int(T[0]), tail, variance, budget) for sign, c in signed]
    )

"""Models that change with time, from a table or a list of models to a budget."""

import numpy as np

import mdpconc as mc
from tests.benchmarks.timing import best_time, duration, peak_megabytes, row, table


def stages():
    table("Models with stages", "Work", "Time", "Peak memory", "Answer")
    for work, call in _jobs().items():
        answer, seconds = best_time(call)
        row(work, duration(seconds), f"{peak_megabytes(call):.0f} MB", answer)


def _jobs():
    shop, patient = mc.examples.shop().to_frame(), mc.examples.cohort().to_frame()
    months = [mc.examples.random_mdp(200, 4, branching=20, rng=seed) for seed in range(12)]

    def solved_shop():
        model = mc.from_table(shop, stage="stage")
        return mc.solve(model, gamma=1.03 ** (-1 / 365), terminal=-6.41 * np.arange(41))

    def shop_budget():
        return f"{mc.interval(solved_shop(), 365, side='upper').high:,.0f}"

    def cohort_range(copies):
        model = mc.from_table(patient, stage="stage")
        ev = mc.evaluate(model, {"sick": "usual"}, gamma=1.035 ** (-1 / 12))
        band = mc.interval(ev, 900, copies=copies)
        return f"{band.low:,.0f} to {band.high:,.0f}"

    def cycle():
        model = mc.MDP.from_stages([months[t % 12] for t in range(10_000)])
        return f"{mc.solve(model).values[0, 0]:,.1f}"

    return {
        f"shop, {len(shop):,} rows to its policy": lambda: f"{solved_shop().values[0, 0]:,.2f}",
        f"shop, {len(shop):,} rows to its 95% budget": shop_budget,
        f"cohort, {len(patient):,} rows to its 95% range": lambda: cohort_range(1),
        "the same for 500 patients": lambda: cohort_range(500),
        "10,000 stages that repeat 12 models of 200 states, solved": cycle,
    }


if __name__ == "__main__":
    stages()

"""The running examples are the models that their docstrings describe."""

import numpy as np
import pytest

import mdpconc as mc
from mdpconc import examples


def outcomes(model, state, action):
    """(next state, probability, reward) in the stored order."""
    table = model.to_frame()
    rows = table[(table.state == state) & (table.action == action)].iloc[:, 2:].round(12)
    return list(rows.itertuples(index=False, name=None))


@pytest.mark.parametrize(("up", "down"), [(0.1, 0.3), (1, 1), (0.001, 0.5)])
def test_two_state_has_its_closed_forms(up, down):
    ev, rate = mc.solve(examples.two_state(up, down)), up + down
    assert (ev.gain, ev.span) == pytest.approx((up / rate, 1 / rate))
    assert ev.asymptotic_variance == pytest.approx(up * down * (2 - rate) / rate**3)


def test_river_swim():
    river = examples.river_swim()
    assert outcomes(river, 0, "left") == [(0, 1, 0.005)]
    assert outcomes(river, 3, "left") == [(2, 1, 0)]
    assert outcomes(river, 0, "right") == [(0, 0.4, 0), (1, 0.6, 0)]
    assert outcomes(river, 3, "right") == [(2, 0.05, 0), (3, 0.6, 0), (4, 0.35, 0)]
    assert outcomes(river, 5, "right") == [(4, 0.4, 1), (5, 0.6, 1)]


@pytest.mark.parametrize("n", [3, 6, 12])
def test_swimming_upstream_is_a_birth_and_death_chain(n):
    up, down = np.array([0.6] + [0.35] * (n - 2)), np.array([0.05] * (n - 2) + [0.4])
    weights = np.cumprod([1, *(up / down)])
    assert mc.solve(examples.river_swim(n)).gain == pytest.approx(weights[-1] / weights.sum())


def test_a_river_whose_chances_of_moving_add_up_to_one():
    river = examples.river_swim(forward=0.7, backward=0.3)
    assert outcomes(river, 2, "right") == [(1, 0.3, 0), (3, 0.7, 0)]


def test_inventory_lists_the_demands_in_order():
    shop, chances = examples.inventory(), [1 / 8, 3 / 8, 3 / 8, 1 / 8]
    assert shop.states == (-2, -1, 0, 1, 2, 3, 4)
    assert shop.states[shop.start.argmax()] == 0
    for state, action, levels, reward in [
        (3, "wait", [3, 2, 1, 0], 10 - 3),
        (-1, "wait", [-1, -2, -2, -2], 10 - 3),
        (-2, "order", [4, 3, 2, 1], 10 - 4 - 6),
    ]:
        assert outcomes(shop, state, action) == list(
            zip(levels, chances, [reward] * 4, strict=True)
        )


def test_machine_repair():
    machine = examples.machine_repair()
    best = mc.solve(machine)
    assert list(best.to_frame().action) == ["run", "run", "overhaul", "replace"]
    assert best.gain == pytest.approx(5000 / 3)
    assert mc.evaluate(machine, {"minor": "run", "major": "run"}).gain == pytest.approx(25000 / 13)
    dear = mc.solve(examples.machine_repair(overhaul_cost=1e4))
    assert dear.to_frame().action["major"] == "replace"


@pytest.mark.parametrize(("S", "branching", "width"), [(3, None, 3), (40, None, 5), (40, 40, 40)])
def test_random_mdp_has_distinct_successors(S, branching, width):
    table = examples.random_mdp(S, 3, branching=branching, rng=0).to_frame()
    pairs = table.groupby(["state", "action"])
    assert list(pairs.next_state.nunique()) == [width] * (3 * S)
    assert (pairs.reward.nunique() == 1).all()
    assert table.reward.between(0, 1).all()
    assert table.equals(examples.random_mdp(S, 3, branching=branching, rng=0).to_frame())
    assert not table.equals(examples.random_mdp(S, 3, branching=branching, rng=1).to_frame())


def test_random_mdp_favours_no_successor():
    visits = examples.random_mdp(10, 1000, branching=3, rng=0).to_frame().next_state.value_counts()
    assert np.abs(visits - 3000).max() < 4.5 * np.sqrt(10_000 * 0.3 * 0.7)


@pytest.mark.parametrize(
    ("example", "options", "message"),
    [
        (examples.two_state, {"up": 1.5}, "up must"),
        (examples.two_state, {"down": "0.3"}, "down must"),
        (examples.river_swim, {"n_states": 1}, "n_states must"),
        (examples.river_swim, {"hold_goal": -0.1}, "hold_goal must"),
        (examples.river_swim, {"forward": 0.99}, r"forward \+ backward must"),
        (examples.inventory, {"capacity": 2.5}, "capacity must"),
        (examples.inventory, {"backlog": -1}, "backlog must"),
        (examples.inventory, {"demand": [0.5, 0.4]}, "demand must"),
        (examples.random_mdp, {"n_actions": 0}, "n_actions must"),
        (examples.random_mdp, {"branching": 11}, "branching is 11"),
        (examples.random_mdp, {"rng": -1}, "rng must"),
    ],
)
def test_bad_parameters_are_refused_by_name(example, options, message):
    with pytest.raises(ValueError, match=message):
        example(**options)


def check_range(band, low, high):
    """Against the 2.5% and 97.5% points of 1e5 paths or more from an independent simulator."""
    assert band.width == pytest.approx(high - low, rel=0.02)
    assert (band.low, band.high) == pytest.approx((low, high), abs=0.01 * (high - low))


def test_the_shop_has_its_known_mean_and_range():
    ev = mc.solve(examples.shop(), gamma=1.03 ** (-1 / 365), terminal=-6.41 * np.arange(41))
    assert round(ev.mean(365), 2) == 27_472.36
    check_range(mc.interval(ev, 365), 26_266, 28_691)
    assert mc.interval(ev, 365, side="upper").high == pytest.approx(28_491, abs=25)


@pytest.mark.parametrize(
    ("outcome", "copies", "mean", "digits", "low", "high"),
    [
        ("cost", 1, 98_703.53, 2, 30_290, 274_100),
        ("qaly", 1, 17.92053, 5, 7.57, 25.07),
        ("cost", 500, 49_351_767, 0, 46.43e6, 52.35e6),
    ],
)
def test_the_cohort_has_its_known_means_and_ranges(outcome, copies, mean, digits, low, high):
    ev = mc.evaluate(examples.cohort(outcome), {"sick": "usual"}, gamma=1.035 ** (-1 / 12))
    assert round(copies * ev.mean(900), digits) == mean
    check_range(mc.interval(ev, 900, copies=copies), low, high)


@pytest.mark.parametrize("steps_a_year", [12, 365])
def test_the_pump_costs_the_same_at_any_step_length(steps_a_year):
    cost = np.array([812.37, 871.12, 968.45, 1133.9, 1402.66, 1877.03])
    wears, fails = np.array([11, 13, 16, 19, 24, 0]), np.array([0.2, 0.5, 1.2, 3, 7, 18])
    reached = np.cumprod([1, *(wears / (wears + fails))[:-1]])
    total = mc.solve(examples.pump(steps_a_year)).mean(np.inf)
    assert total == pytest.approx(reached @ (100 * cost / (wears + fails)))

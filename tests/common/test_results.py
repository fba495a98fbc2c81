"""Models and results are short to display, safe to share, and independent of the caller's data."""

import pickle
from copy import deepcopy
from dataclasses import FrozenInstanceError, fields
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import sparse

import mdpconc as mc

MARKUP = "<b>&$x$"


def results(model, T):
    ev, staged = mc.solve(model), mc.solve(model, horizon=3)
    return {
        "model": model,
        "average": ev,
        "discounted": mc.solve(model, gamma=0.5),
        "staged": staged,
        "randomised": mc.evaluate(model, np.full((model.n_states, 2), 0.5)),
        "classification": mc.classify(model),
        "interval": mc.interval(ev, T, method="freedman"),
        "law": mc.distribution(ev, 20),
        "paths": mc.simulate(ev, T, n_paths=20, rng=0),
    }


def arrays_of(result):
    names = [name for name in dir(result) if not name.startswith("_") and name != "width"]
    return {n: value for n in names if isinstance(value := getattr(result, n), np.ndarray)}


@pytest.fixture(scope="module")
def small():
    river = mc.examples.river_swim()
    ev = mc.solve(river)
    return results(river, [1, 5]) | {
        "difference": mc.difference(ev, ev),
        "envelope": mc.envelope(ev, [1, 5]),
        "regret": mc.regret(river, mc.learning.UCRL2(), [1, 5], n_paths=2, rng=0),
    }


def test_summaries_are_short_at_any_size(small):
    table = mc.examples.random_mdp(2000, 2, rng=0).to_frame().round({"reward": 1})
    for name in ("state", "action", "next_state"):
        table[name] = table[name].astype(str) + " long\nlabel" * 30
    large = results(mc.from_table(table, start=np.full(2000, 1 / 2000)), np.arange(5000))
    for result in [*small.values(), *large.values()]:
        lines = repr(result).splitlines()
        assert lines[0] == type(result).__name__
        assert len(lines) <= 8
        assert len(repr(result)) < 800
        assert len(list(ElementTree.fromstring(result._repr_html_()).iter("tr"))) == len(lines)


def test_labels_stay_text_in_html():
    model = mc.MDP([[1]], [0], states=[MARKUP], actions=[MARKUP])
    ev = mc.solve(model)
    for result in (model, ev, mc.difference(ev, ev), mc.Interval(1, 0, 0, 0.1, (MARKUP, MARKUP))):
        page = ElementTree.fromstring(result._repr_html_())
        assert page.find(".//b") is None
        assert any(MARKUP in code.text for code in page.iter("code"))


@pytest.mark.parametrize("clone", [lambda x: pickle.loads(pickle.dumps(x)), deepcopy])
def test_copies_are_equal_and_read_only(small, clone):
    for result in small.values():
        copy = clone(result)
        assert repr(copy) == repr(result)
        np.testing.assert_equal(arrays_of(copy), arrays_of(result))
        assert not any(array.flags.writeable for array in arrays_of(copy).values())
    ev = clone(small["average"]).with_start(3)
    assert mc.interval(ev, 100).high == mc.interval(small["average"].with_start(3), 100).high


def test_results_cannot_be_changed(small):
    for name, result in small.items():
        assert [n for n, array in arrays_of(result).items() if array.flags.writeable] == [], name
        with pytest.raises(FrozenInstanceError):
            setattr(result, fields(result)[0].name, None)


def test_editing_a_frame_leaves_its_source_alone(small):
    for result in (small["model"], small["average"], small["staged"], small["randomised"]):
        before, table = result.to_frame().copy(), result.to_frame()
        for name in table.select_dtypes(float):
            table.loc[:, name] = -7.0
        assert result.to_frame().equals(before)


def check_independent(call, *arrays):
    """`call` leaves the arrays as they were, and its result does not follow later changes."""
    before = deepcopy(arrays)
    result = call()
    np.testing.assert_equal(arrays, before)
    saved = pickle.dumps(result)
    for array in arrays:
        array[...] = 0  # raises if the array was locked
    assert pickle.dumps(result) == saved


ROWS = [[0.5, 0.4999999], [0.25, 0.75]]  # the first needs rescaling


@pytest.mark.parametrize("shape", [(2,), (2, 1), (2, 1, 2)])
def test_dense_arrays_stay_the_callers(shape):
    P, r, start = np.array(ROWS), np.ones(shape), np.array(ROWS[0])
    check_independent(lambda: mc.MDP(P, r, start=start), P, r, start)


def test_sparse_arrays_stay_the_callers():
    P = sparse.csr_array(([0.25, 0.5, 0.2499999, 0.0, 1.0], [1, 0, 1, 0, 1], [0, 3, 5]))
    r = P.copy()
    check_independent(lambda: mc.MDP(P, r), P.data, P.indices, P.indptr, r.data, r.indices)


@pytest.mark.parametrize("as_table", [False, True])
def test_columns_stay_the_callers(as_table):
    columns = {"state": [0, 0, 1], "action": [0, 0, 0], "next_state": [0, 1, 0]}
    columns |= {"probability": [*ROWS[0], 1], "reward": [1.0, 2.0, 3.0]}
    columns = {name: np.array(column) for name, column in columns.items()}

    def build():
        if as_table:
            return mc.from_table(columns)
        return mc.MDP.from_outcomes(**columns, states=[0, 1], actions=[0])

    check_independent(build, *columns.values())


@pytest.mark.parametrize("policy", [[1] * 6, [ROWS[0]] * 6, [[1] * 6] * 2])
def test_a_policy_stays_the_callers(small, policy):
    policy = np.array(policy)
    check_independent(lambda: mc.evaluate(small["model"], policy, horizon=2), policy)


@pytest.mark.parametrize("T", [[1, 5], [1.0, 5.0], [1, np.inf]])
@pytest.mark.parametrize("function", [mc.interval, mc.envelope, mc.Evaluation.mean])
def test_times_stay_the_callers(small, function, T):
    T = np.array(T)
    check_independent(lambda: function(small["discounted"], T), T)


def test_other_arguments_stay_the_callers(small):
    ev, (T, start, high) = small["average"], (np.arange(1, 7), np.full(6, 1 / 6), np.ones(6))
    check_independent(lambda: mc.simulate(ev, T, rng=0), T)
    check_independent(lambda: ev.with_start(start), start)
    check_independent(lambda: mc.crossing_probability(ev, -np.inf, high), high)


def test_an_interval_made_by_hand_does_not_lock_the_callers_arrays():
    T = np.arange(3)
    band = mc.Interval(T, -T, T, 0.1, ("paper", "paper"))
    assert T.flags.writeable
    assert not band.T.flags.writeable

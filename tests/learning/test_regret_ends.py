"""Regret is refused where a run ends, since every learner would look optimal."""

import gymnasium as gym
import pytest

import mdpconc as mc


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1"])
def test_an_episode_that_ends_is_refused_with_advice_that_works(name):
    env, learner = gym.make(name), mc.learning.UCRL2()
    with pytest.raises(ValueError, match=r"state 'done'.*on_done=.restart"):
        mc.regret(mc.from_gymnasium(env), learner, 100)
    lost = mc.regret(mc.from_gymnasium(env, on_done="restart"), learner, 200, n_paths=2, rng=0)
    assert lost.interim.mean() > 0

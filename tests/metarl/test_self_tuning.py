"""The summaries by hand, and a toy that cannot be solved without the inverse."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from meta_rl.envs.point import PointGoal
from meta_rl.methods.self_tuning import SelfTuning, Summary, damped_inverse
from rl_adapter.envs.ode import ODE
from support import resumed_history, train
from transferbench import UsageError
from transferbench.control import View


def summarised(observations, actions, rewards, steps=None, episodes=None):
    """One lane's summary. Each action and reward leads to the observation beside it."""
    observations, actions = np.array(observations, float), np.array(actions, float)
    summary = Summary.blank(1, observations.shape[1], actions.shape[1])
    steps, episodes = steps or range(len(rewards)), episodes or [0] * len(rewards)
    for observation, *history in zip(observations, actions, rewards, episodes, steps, strict=True):
        parts = (observation, np.zeros(0), *history)
        summary = summary.after(View(*(np.array([part]) for part in parts)), 0, 1)
    return summary


@given(st.integers(0, 1000), st.floats(0.5, 10), st.sampled_from([-1, 1]))
def test_it_recovers_a_linear_systems_gain_and_trusts_only_that_entry(seed, size, sign):
    rng = np.random.default_rng(seed)
    actions, states = rng.uniform(-1, 1, (60, 1)), [np.ones(2)]
    for (action,) in actions[1:]:
        states.append(np.array([0.5 * states[-1][0] + sign * size * action + 1, rng.normal()]))
    effects, explained = summarised(states, actions, np.zeros(60)).effects()
    assert effects[0, 0, 0] == pytest.approx(sign * size, rel=0.01)
    assert explained[0, 0] > 0.95
    assert explained[0, 1] < 0.3


def test_one_step_is_put_down_to_the_action_as_it_was_clipped():
    effects, _ = summarised([[1], [-2]], [[0], [4]], [0, 0]).effects()
    # The change of -3 is shared among action, state and constant as 1e4 is to 1e2 and 1e2.
    assert effects.item() == pytest.approx(-3 / 1.02, rel=1e-3)


def test_a_reset_is_no_transition_and_a_new_trial_forgets():
    trial = {"observations": [[0], [2], [9], [10]], "actions": [[0], [1], [1], [0.5]]}
    kept = summarised(**trial, rewards=[0, 1, 0, 0], steps=[0, 1, 0, 1], episodes=[0, 0, 1, 1])
    assert kept.squares.item() == 2**2 + 1**2
    assert kept.way_to_best.item() == 2 - 10
    forgotten = summarised(**trial, rewards=[0, 1, 0, 0], steps=[0, 1, 0, 1])
    assert (forgotten.squares.item(), forgotten.way_to_best.item()) == (1, 0)


@pytest.mark.parametrize(("rewards", "way"), [([0, -3, -1, -2], -1), ([0, -1, -1, -1], 0)])
def test_it_points_to_the_best_state_once_a_reward_stands_out(rewards, way):
    assert summarised([[0], [1], [2], [3]], [[0]] * 4, rewards).way_to_best.item() == way


def test_the_damped_inverse_by_hand():
    effects = np.array([[3.0, 0], [-4, 0]])  # Two actions. The second entry feels neither.
    assert damped_inverse(effects, 5) == pytest.approx(np.array([[0.06, 0], [-0.08, 0]]))


def test_it_steers_under_a_hidden_sign_and_only_through_the_inverse():
    task = ODE(horizon=20, train_contexts=(-2, 2), test_axes=((-3, 3),))
    small = {"hidden_size": 16, "trials": 32, "minibatches": 4, "lr": 0.01, "gamma": 0.8}
    learner, history = train(SelfTuning(**small, initial_log_std=-1.5, probe_steps=2), task, 16_000)
    assert history.final_scores()["shifted"]["aer"] > 13
    for parameter in learner.policy.wanted_change.parameters():
        torch.nn.init.zeros_(parameter)
    assert learner.evaluate()[0]["shifted"]["aer"] < 10


@pytest.mark.parametrize("rollout_steps", [None, 4])
def test_resuming_is_exact(tmp_path, rollout_steps):
    task = PointGoal(horizon=5, test_trials=2)
    method = SelfTuning(hidden_size=8, trials=4, epochs=1, rollout_steps=rollout_steps)
    resumed = resumed_history(lambda t: method.learner(task, t, 160), 160, 100, tmp_path / "s")
    assert resumed.records == train(method, task, 160, evaluations=2)[1].records


def test_too_large_a_regression_is_refused(monkeypatch):
    monkeypatch.setattr(PointGoal, "observation_size", 255)
    with pytest.raises(UsageError, match="257 entries here, and the limit is 256"):
        SelfTuning().check(PointGoal())

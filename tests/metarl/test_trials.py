import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from meta_rl.envs.cheetah import CheetahDirection, CheetahVelocity
from meta_rl.envs.walkers import HopperParams
from meta_rl.memory_plots import principal_components
from meta_rl.methods.rl2 import RL2
from meta_rl.schedules import Schedule, tracking_scores
from meta_rl.trials import Sequences
from sign import HiddenSign
from support import assert_close, trainer


def collected(family, lanes=2, **settings):
    learner = RL2(hidden_size=8, trials=lanes, **settings).learner(family, trainer(), 1)
    return learner, learner.collect()


def test_a_trial_feeds_back_its_last_action_reward_and_ending():
    _, trials = collected(HiddenSign(fate="fall"))
    assert trials.lengths[:2].tolist() == [6, 2]
    assert trials.episode[:8].tolist() == [0, 0, 0, 1, 1, 1, 0, 1]
    state, action, reward, done = trials.inputs[:8].T
    assert state == pytest.approx([0, 1, 2, 0, 1, 2, 0, 0])
    assert action == pytest.approx([0, *trials.actions[:5, 0], 0, trials.actions[6, 0]])
    assert reward == pytest.approx([0, *trials.rewards[:5], 0, trials.rewards[6]])
    assert done.tolist() == [0, 0, 0, 1, 0, 0, 0, 1]
    assert trials.totals(trials.rewards)[:, 1] == pytest.approx(trials.rewards[6:8])


def test_a_task_holds_for_its_whole_trial_and_no_longer():
    _, trials = collected(HiddenSign(fate="fall"), lanes=9)
    assert len(trials.contexts) > 9
    paid = trials.contexts[trials.trial, 0] * trials.actions[:, 0].clip(-1, 1)
    assert trials.rewards == pytest.approx(paid)


def test_robots_that_fall_early_make_room_for_more_trials():
    _, trials = collected(HopperParams(), lanes=4)
    assert trials.lengths.mean() < 100
    assert 0.85 < len(trials.rewards) / (4 * 400) < 1.15
    assert (trials.totals(trials.ended) == 1).all()


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_every_trial_starts_with_an_empty_memory_and_is_replayed_as_it_was_played(cell):
    learner, _ = collected(HopperParams(horizon=60), 3, cell=cell, initial_log_std=-10)
    with torch.no_grad():
        learner.policy.head.weight.mul_(1000)
        trials = learner.collect()
        whole = Sequences(trials.starts, trials.lengths)
        means = whole.read_in_order(learner.policy, torch.tensor(trials.inputs))
    assert len(trials.contexts) > 3
    assert_close(means, torch.tensor(trials.actions), 1e-3)


@given(st.lists(st.integers(1, 200), min_size=1, max_size=8))
def test_padded_blocks_equal_one_trial_at_a_time(lengths):
    cell, lengths, seen = torch.nn.GRU(2, 3), np.array(lengths), []
    cell.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].numel()))
    inputs = torch.randn(lengths.sum(), 2)
    fast = Sequences(lengths.cumsum() - lengths, lengths).read_in_order(cell, inputs)
    assert sum(seen) <= 2 * inputs.numel() + 2 * 256, "too much padding"
    assert_close(fast, torch.cat([cell(trial)[0] for trial in inputs.split(lengths.tolist())]))


def test_the_first_epoch_sees_the_policy_that_played():
    learner, trials = collected(HiddenSign(fate="fall"))
    metrics = learner.learn(learner.prepare(trials), Sequences(trials.starts, trials.lengths))
    assert (metrics["kl"], metrics["policy_loss"]) == pytest.approx((0, 0), abs=1e-6)


def test_a_schedule_switches_silently_and_the_control_forgets():
    family = HiddenSign(horizon=4, test_trials=1, schedules={"flip": ((1, 2), (-1, 2))})
    learner = RL2(hidden_size=8).learner(family, trainer(), 1)
    player, steps = learner.agent(), []
    learner.policy.register_forward_hook(lambda _, given, got: steps.append((given[0], got[0])))
    for forgets in (False, True):
        (results,) = learner.evaluator.play(player, Schedule(family, "flip", forgets))
    inputs, actions = (torch.cat(column).view(2, 4, -1) for column in zip(*steps, strict=True))
    assert results.traces["reward"][0] / actions[1, :, 0].numpy() == pytest.approx([1, 1, -1, -1])
    assert not inputs[..., -1].any()
    assert (actions[0] == actions[1])[:, 0].tolist() == [True, True, False, False]
    assert_close(learner.policy(inputs[1, 2:, None])[0][:, 0], actions[1, 2:])


def test_tracking_error_and_settling_by_hand():
    family = CheetahVelocity(horizon=40, schedules={"up": ((1, 20), (2, 20))})
    late, never = [1.0] * 25 + [2.0] * 15, [1.0] * 40
    # The first window with at most three stale steps of ten starts 2 steps after the switch.
    assert tracking_scores(family, "up", np.array([late, never]) + 1e-9) == pytest.approx(
        {
            "tracking_error": 25 / 80,
            "tracking_error_part_1": 0,
            "tracking_error_part_2": 25 / 40,
            "settling_steps": (2 + 20) / 2,
        },
        abs=1e-6,
    )


def test_any_brisk_speed_the_right_way_tracks_a_direction():
    errors = CheetahDirection().tracking_error(np.array(-1), np.array([-5, -1, 0, 2]))
    assert errors.tolist() == [0, 0, 1, 3]


def test_principal_components_of_a_cross():
    rows = np.array([[3, 0, 0], [-3, 0, 0], [0, 0, 1], [0, 0, -1]]) + 5.0
    assert np.abs(principal_components(rows)) == pytest.approx(np.repeat([[3, 0], [0, 1]], 2, 0))

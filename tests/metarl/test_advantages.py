import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from meta_rl.methods.rl2 import RL2
from meta_rl.player import record
from sign import HiddenSign
from support import trainer
from transferbench.control.advantages import estimate_advantages
from transferbench.control.scaling import Moments

REWARDS, VALUES = np.array([1.0, 2, 3, 9]), np.array([4.0, 6, 8, 9])


def test_a_trials_advantage_crosses_episodes_but_not_trials():
    # The errors are 1 + 3 - 4 = 0, 2 + 4 - 6 = 0 and 3 - 8 = -5; the next trial's is 0.
    stops = np.array([0, 0, 1, 1], bool)
    assert estimate_advantages(REWARDS, VALUES, stops, 0, 0.5, 0.5).tolist() == [
        -5 / 16,
        -5 / 4,
        -5,
        0,
    ]


def test_a_time_out_bootstraps_and_a_fall_does_not():
    # The errors are 0, then 2 + 5 - 6 = 1 at the time-out, and 3 - 8 = -5 at the fall.
    stops, beyond = np.array([0, 1, 1, 1], bool), np.array([0, 10, 0, 0])
    assert estimate_advantages(REWARDS, VALUES, stops, beyond, 0.5, 0.5).tolist() == [
        1 / 4,
        1,
        -5,
        0,
    ]


class CountingCritic(torch.nn.Module):
    """Its value is the sum of the states that it has read."""

    def forward(self, inputs, memory):
        return inputs[..., :1].cumsum(dim=0), None


@pytest.mark.parametrize(
    ("returns", "timing_out", "falling"),
    [("trial", [4, 3, 2, 1], [2, 1]), ("episode", [2 + 3, 1 + 3, 2 + 4, 1 + 4], [1, 1])],
)
def test_the_learner_ends_returns_in_the_right_places(returns, timing_out, falling):
    """States run 0, 1 and then 2 unseen, so a time-out is worth 0 + 1 + 2, or 0 + 1 + 0 + 1 + 2."""
    family = HiddenSign(horizon=2, fate="fall")
    learner = RL2(returns=returns, gamma=1, gae_lambda=1, trials=2).learner(family, trainer(), 1)
    lanes = learner.evaluator.lanes([np.array([[1.0], [-1.0]])], [learner.rng])
    trials = record(learner.agent(), lanes)
    trials.rewards[:], learner.critic = 1, CountingCritic()
    learner.return_moments.add = lambda _: None
    assert learner.prepare(trials).value_targets.tolist() == pytest.approx(timing_out + falling)


@given(st.lists(st.lists(st.floats(-50, 50), min_size=1, max_size=5), min_size=1, max_size=5))
def test_moments_do_not_depend_on_how_rows_were_batched(batches):
    moments, rows = Moments(), np.concatenate(batches)
    for batch in batches:
        moments.add(np.array(batch))
    assert (moments.mean, moments.variance) == pytest.approx((rows.mean(), rows.var()), abs=1e-9)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from meta_rl.advantages import episode_advantages, trial_advantages
from meta_rl.scaling import Moments

REWARDS, VALUES = np.array([1.0, 2, 3, 9]), np.array([4.0, 6, 8, 9])
LIVE = np.array([True, True, True, False])


def test_a_trials_advantage_crosses_episodes_and_ignores_padding():
    # The errors are 1 + 3 - 4 = 0, 2 + 4 - 6 = 0 and 3 - 8 = -5.
    advantages = trial_advantages(REWARDS, VALUES, LIVE, gamma=0.5, lam=0.5)
    assert advantages.tolist() == [-5 / 16, -5 / 4, -5, 0]


def test_a_time_out_bootstraps_and_a_fall_does_not():
    ends = {"ended": np.array([0, 1, 1, 0], bool), "terminated": np.array([0, 0, 1, 0], bool)}
    followers = np.array([6.0, 10, 10, 9])
    advantages = episode_advantages(
        REWARDS, VALUES, followers, live=LIVE, **ends, gamma=0.5, lam=0.5
    )
    # The errors are 0, then 2 + 5 - 6 = 1 at the time-out, and 3 - 8 = -5 at the fall.
    assert advantages.tolist() == [1 / 4, 1, -5, 0]


@given(st.lists(st.lists(st.floats(-50, 50), min_size=1, max_size=5), min_size=1, max_size=5))
def test_moments_do_not_depend_on_how_rows_were_batched(batches):
    moments, rows = Moments(), np.concatenate(batches)
    for batch in batches:
        moments.add(np.array(batch))
    assert (moments.mean, moments.variance) == pytest.approx((rows.mean(), rows.var()), abs=1e-9)

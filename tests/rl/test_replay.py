import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rl_adapter.envs.ode import ODE
from rl_adapter.replay import Replay


def filled(endings, lanes, capacity, strata):
    """A buffer whose rewards number its rows, and a plain list of what it should hold."""
    replay, rows = Replay(ODE(), capacity, lanes, strata), []
    episode, begun, x = np.arange(lanes), lanes, 1000.0 * np.arange(lanes)
    for lane in range(lanes):
        replay.begin_episode(lane, [lane % 3], lane % 3)
    for step, ending in enumerate(endings):
        numbers, ended = step * lanes + np.arange(lanes), np.arange(lanes) == ending
        replay.add(x[:, None], np.zeros((lanes, 2)), numbers, x[:, None] + 1, ended)
        rows += zip(episode % 3, x, x + 1, ended, strict=True)
        x = x + 1
        if ending < lanes:
            episode[ending], x[ending], begun = begun, 1000.0 * begun, begun + 1
            replay.begin_episode(ending, [episode[ending] % 3], episode[ending] % 3)
    return replay, dict(list(enumerate(rows))[-len(replay) :])


def draw(replay, uniform, rng):
    return replay.sample_uniform(12, rng) if uniform else replay.sample_grouped(12, 4, rng)


@pytest.mark.parametrize("uniform", [False, True])
@pytest.mark.parametrize("strata", [0, 3])
class TestSampling:
    @given(
        st.lists(st.integers(0, 5), min_size=1, max_size=30), st.integers(1, 3), st.integers(1, 40)
    )
    def test_rows_are_stored_ones_under_their_context(self, strata, uniform, endings, lanes, size):
        replay, rows = filled(endings, lanes, size, strata)
        sample = draw(replay, uniform, np.random.default_rng(0))
        assert sample.weight.sum() == pytest.approx(1)
        for place in zip(*np.nonzero(sample.weight), strict=True):
            ends = (*sample.observation[place], *sample.next_observation[place])
            found = (*sample.context[place[0]], *ends, sample.terminal[place])
            assert found == rows[int(sample.reward[place])]

    def test_every_row_gets_the_same_weight_in_expectation(self, strata, uniform):
        replay, rows = filled([5, 0, 5, 5, 5, 5, 5, 0, 1, 5, 5, 5], 2, 16, strata)
        rng, totals = np.random.default_rng(0), np.zeros(24)
        for _ in range(2000):
            sample = draw(replay, uniform, rng)
            np.add.at(totals, sample.reward.astype(int), sample.weight / 2000)
        assert totals[list(rows)] == pytest.approx(1 / 16, rel=0.12)

    def test_a_restored_buffer_draws_the_same_rows(self, strata, uniform):
        replay, _ = filled([0, 5, 1, 5, 0, 5, 5, 1, 5], 2, 10, strata)
        restored = Replay(ODE(), 10, 2, strata)
        restored.load_state_dict(replay.state_dict())
        np.testing.assert_equal(
            *(draw(each, uniform, np.random.default_rng(0)) for each in (replay, restored))
        )

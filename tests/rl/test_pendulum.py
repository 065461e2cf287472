import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from hypothesis import given
from hypothesis import strategies as st

import rl_adapter  # noqa: F401
from support import results, run
from transferbench import UsageError
from transferbench.registry import discover

SIZES = st.floats(0.3, 3)


@given(st.floats(0, 20), SIZES, SIZES, st.sampled_from([-1, 1]), st.integers(0, 1000))
def test_it_matches_gymnasiums_from_the_same_seed(gravity, mass, length, actuator, seed):
    ours, theirs = gymnasium.make("rl_adapter/Pendulum-v0"), PendulumEnv(g=gravity)
    theirs.m, theirs.l = mass, length
    seen, _ = ours.reset(seed=seed, options={"context": [gravity, mass, length, actuator]})
    np.testing.assert_array_equal(seen["obs"], theirs.reset(seed=seed)[0])
    # Held actions, some of them too strong, reach the limits of torque and of speed.
    for action in np.random.default_rng(seed).uniform(-1.5, 1.5, (3, 1)).repeat(15, axis=0):
        (seen, reward, *_), expected = ours.step(action), theirs.step(2 * actuator * action)
        np.testing.assert_allclose(seen["obs"], expected[0], atol=1e-5)
        assert reward == pytest.approx(expected[1])


def test_hanging_still_is_the_bottom_of_its_scale():
    env = gymnasium.make("rl_adapter/Pendulum-v0")
    env.reset(options={"state": [-1, 0, 0]})
    steps = [env.step([0]) for _ in range(200)]
    (scale,) = discover().shelf("rl").tasks["pendulum"].scales
    assert sum(step[1] for step in steps) == pytest.approx(scale.low, abs=0.5)
    assert [step[2:4] for step in steps[-2:]] == [(False, False), (False, True)]


def test_a_massless_pendulum_is_refused():
    with pytest.raises(UsageError, match="mass and length must be above 0"):
        gymnasium.make("rl_adapter/Pendulum-v0").reset(options={"context": [10, 0, 1, 1]})


def test_its_experiment_has_every_size_and_split(tmp_path):
    chosen = ("--suite", "rl", "--experiment", "pendulum", "--methods", "adapter")
    for preset in ("quick", "standard", "paper"):
        assert run(tmp_path, *chosen, "--preset", preset, "--dry-run") == 0
    assert run(tmp_path, *chosen) == 0
    splits = {row["split"] for row in results(tmp_path) if row["metric"] == "aer"}
    assert splits == {"all", "source", "shifted", "interpolation", "extrapolation"}


def test_a_policy_can_be_shown_part_of_the_context():
    env = gymnasium.make(
        "rl_adapter/Pendulum-v0", shown_variables=["actuator", "gravity"], distractors=1
    )
    seen, info = env.reset(options={"context": [6, 1, 1, -1]})
    assert (seen["context"].tolist(), len(info["context"])) == ([0.5, -1, 1], 4)
    assert seen in env.observation_space


@pytest.mark.parametrize(
    ("shown", "message"), [("mas", "Did you mean 'mass'"), ("[]", "this task shows none")]
)
def test_what_cannot_be_shown_is_refused(shown, message, tmp_path, capsys):
    chosen = ("--suite", "rl", "--experiment", "pendulum")
    assert run(tmp_path, *chosen, "--set", f"shown_variables={shown}") == 2
    assert message in capsys.readouterr().err

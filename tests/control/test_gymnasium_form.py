"""What every built-in environment offers as a Gymnasium environment."""

import copy
import ctypes.util
import os
import pickle
import subprocess
import sys
import warnings
from importlib.resources import files

import gymnasium
import mujoco
import numpy as np
import pytest

import meta_rl  # noqa: F401
import rl_adapter  # noqa: F401
from transferbench.control.physics import Robots

NAMES = [
    name
    for name in gymnasium.registry
    if name.startswith(("rl_adapter/", "meta_rl/")) and "MetaWorld" not in name
]


def play(env, actions):
    """Some steps of the episode under way, and then some of the next."""
    steps = [env.step(action)[:4] for action in actions]
    return [*steps, env.reset(), *(env.step(action)[:4] for action in actions)]


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_goes_on_as_its_original_does(name):
    env = gymnasium.make(name, split="shifted")
    copy.deepcopy(env).reset(seed=0)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(8)]
    play(env, actions)
    twins = copy.deepcopy(env), pickle.loads(pickle.dumps(env))
    expected = play(env, actions)
    for twin in twins:
        np.testing.assert_equal(play(twin, actions), expected)


@pytest.mark.parametrize("name", ["ODE", "CartPole", "GoalWorld", "Pendulum"])
def test_frames_follow_the_state(name):
    env = gymnasium.make(f"rl_adapter/{name}-v0", render_mode="rgb_array")
    env.reset(seed=0)
    first = env.render()
    for _ in range(9):
        env.step(np.eye(*env.action_space.shape)[0])
    assert (first.dtype, first.shape[2], env.render().shape) == (np.uint8, 3, first.shape)
    assert (first != env.render()).any()


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs libosmesa6")
def test_the_ant_is_drawn_without_a_display_and_still_pickles():
    code = """if True:
        import gymnasium, pickle, rl_adapter
        env = gymnasium.make("rl_adapter/Ant-v0", render_mode="rgb_array")
        env.reset(seed=0)
        frame = env.render()
        assert frame.shape == (368, 480, 3) and frame.std() > 10
        assert (pickle.loads(pickle.dumps(env)).render() == frame).all()
    """
    subprocess.run(
        [sys.executable, "-c", code], check=True, env=os.environ | {"MUJOCO_GL": "osmesa"}
    )


def test_an_unknown_reset_option_is_warned_of():
    env = gymnasium.make("meta_rl/PointGoal-v0")
    with pytest.warns(UserWarning, match="unknown reset option 'tsak'. Did you mean 'task'"):
        env.reset(options={"tsak": 1.0})
    with warnings.catch_warnings(action="error"):
        env.reset(options={"task": 1.0})


@pytest.mark.parametrize("episodes", [1, 2, 3])
def test_a_new_task_can_be_drawn_for_each_trial(episodes):
    env = gymnasium.make("meta_rl/PointGoal-v0", hold_context=False, episodes=episodes)
    infos = [env.reset(seed=0)[1], *(env.reset()[1] for _ in range(4 * episodes - 1))]
    tasks = np.reshape([info["task"] for info in infos], (4, episodes))
    assert (tasks == tasks[:, :1]).all()
    assert len(np.unique(tasks)) == 4
    assert [info["new_trial"] for info in infos] == 4 * [True, *[False] * (episodes - 1)]


def test_a_seed_or_a_given_task_begins_a_trial():
    env = gymnasium.make("meta_rl/PointGoal-v0", hold_context=False)
    first = env.reset(seed=0)[1]["task"]
    assert env.reset(seed=0)[1]["task"] == first
    tasks = [env.reset(options=options)[1]["task"] for options in ({"task": 9}, None, None)]
    assert tasks[0] == tasks[1] == 9 != tasks[2]


def test_noise_on_the_context_holds_through_a_trial():
    env = gymnasium.make("rl_adapter/ODE-v0", episodes=2, train_noise=1, train_contexts=[1])
    shown = [env.reset()[0]["context"] for _ in range(3)]
    assert shown[0] == shown[1] != shown[2]


def test_the_cheetah_has_gymnasiums_numbers_without_settotalmass():
    with warnings.catch_warnings(action="error"):
        ours = Robots("half_cheetah.xml", 1, 5).model
    assert ours.body_mass.sum() == pytest.approx(14)
    with warnings.catch_warnings(action="ignore"):
        path = files("gymnasium") / "envs/mujoco/assets/half_cheetah.xml"
        theirs = mujoco.MjModel.from_xml_path(str(path))
    assert ours.stat.meaninertia == theirs.stat.meaninertia
    for name in dir(theirs):
        if isinstance(expected := getattr(theirs, name), np.ndarray):
            np.testing.assert_array_equal(getattr(ours, name), expected, err_msg=name)

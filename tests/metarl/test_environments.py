import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from meta_rl.envs.maze import CELLS, EDGES, Maze
from transferbench import UsageError

NAMES = [n for n in gymnasium.registry if n.startswith("meta_rl/") and "MetaWorld" not in n]


def make(name, **settings):
    return gymnasium.make(f"meta_rl/{name}-v0", **settings).unwrapped


@pytest.mark.parametrize("name", NAMES)
def test_passes_gymnasiums_checker_and_leaves_no_trace(name, tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    check_env(gymnasium.make(name).unwrapped, skip_render_check=True)
    assert not list(tmp_path.iterdir())
    assert not [warning for warning in recwarn if "settotalmass" in str(warning.message)]


@pytest.mark.parametrize("name", NAMES)
def test_the_batch_does_what_single_environments_do(name):
    envs = [gymnasium.make(name, split="shifted").unwrapped for _ in range(3)]
    family, ids = envs[0].family, np.arange(3)
    simulator = family.simulator(3)
    simulator.set_tasks(ids, np.array([env.reset(seed=k)[1]["task"] for k, env in enumerate(envs)]))
    for k in ids:
        rng = np.random.default_rng(k)
        family.draw_tasks(1, "shifted", rng)
        simulator.reset(ids[k, None], rng)
    envs[0].action_space.seed(0)
    for _ in range(12):
        actions = [envs[0].action_space.sample() for _ in envs]
        rows = np.eye(family.action_size)[actions] if family.discrete else np.array(actions, float)
        outcome = simulator.step(ids, rows)
        seen, rewards, *_ = zip(
            *(e.step(a) for e, a in zip(envs, actions, strict=True)), strict=True
        )
        np.testing.assert_array_equal(seen, outcome.observation.astype(np.float32))
        np.testing.assert_array_equal(rewards, outcome.reward)


@pytest.mark.parametrize("name", NAMES)
def test_a_task_holds_across_resets_and_can_be_set_again(name):
    env = gymnasium.make(name, split="shifted")
    first, second = (env.reset(seed=seed)[1]["task"] for seed in (0, 1))
    np.testing.assert_array_equal(env.reset()[1]["task"], second)
    env.reset(options={"task": first})
    np.testing.assert_array_equal(env.reset(seed=5)[1]["task"], first)


def test_a_schedule_switches_the_goal_for_one_episode():
    env, still = make("HalfCheetahRandVel"), np.zeros(6)
    env.reset(seed=0, options={"task": 9, "schedule": [(10, 2), (20, 1)]})
    steps = [env.step(still) for _ in range(4)]
    env.reset()
    steps.append(env.step(still))
    goals = [info["x_velocity"] - reward for _, reward, *_, info in steps]
    assert goals == pytest.approx([10, 10, 20, 20, 9])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("HalfCheetahRandDirec", {"task": 0.5}, "task must be a direction, 1 or -1"),
        ("HalfCheetahRandVel", {"task": [1, 2]}, r"task must be one finite number.*\(2,\)"),
        ("HalfCheetahRandVel", {"task": np.nan}, "task must be one finite"),
        ("HalfCheetahRandVel", {"task": "fast"}, "task must be one finite"),
        ("HalfCheetahRandVel", {"schedule": [(1, 150), (2, 51)]}, "schedule lasts 201 steps"),
        ("HalfCheetahRandVel", {"schedule": [(1, 0)]}, "part of schedule must last 1 step"),
        ("HalfCheetahRandVel", {"schedule": [1, 2]}, "schedule must list"),
        ("HalfCheetahRandDirec", {"schedule": [(2, 5)]}, "in schedule, task must be a direction"),
        ("HopperRandParams", {"task": 1.0}, "task must be a list of 41"),
        ("HopperRandParams", {"task": [99] * 41}, "exponents within"),
        ("HopperRanges", {"task": [1, 0, 1]}, "positive multipliers"),
        ("Maze", {"task": [25] + [0] * 40}, "a cell from 0 to 24"),
    ],
)
def test_bad_tasks_and_schedules_are_refused_by_name(name, options, message):
    with pytest.raises(UsageError, match=message):
        make(name).reset(options=options)


def test_the_point_is_paid_only_near_its_goal():
    env = make("PointGoal")
    env.reset(options={"task": np.pi / 2})
    rewards = [env.step([0, 5])[1] for _ in range(13)]
    assert rewards[:7] + rewards[8:11] + rewards[12:] == pytest.approx([0] * 7 + [0.9, 1, 0.9, 0])


def test_walls_block_the_maze_and_are_seen():
    env, walls = make("Maze"), np.zeros(len(EDGES))
    walls[EDGES.index((1, 2))] = 1
    env.reset(options={"task": [6, *walls]})
    stay, right, down = 0, 1, 2
    seen, rewards, *_ = zip(*map(env.step, (right, right, down, stay)), strict=True)
    assert seen[0].tolist() == seen[1].tolist() == [0, 1, 1, 0, 0, 1]
    assert rewards == (-0.1, -0.1, 1, 1)


@given(walls=st.integers(0, 16), seed=st.integers(0, 1000))
def test_every_cell_of_a_maze_can_be_reached(walls, seed):
    ((goal, *built),) = Maze(walls=walls).draw_tasks(1, "source", np.random.default_rng(seed))
    reached = {0}
    for _ in range(CELLS):
        for edge, wall in zip(EDGES, built, strict=True):
            if not wall and reached & set(edge):
                reached |= set(edge)
    assert (len(reached), sum(built)) == (CELLS, walls)
    assert goal not in (0, 1, 5, 6)

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from meta_rl.envs.cheetah import CheetahDirection
from transferbench import UsageError

ACTIONS = np.random.default_rng(0).uniform(-1.5, 1.5, (20, 6))


def make():
    return gymnasium.make("meta_rl/HalfCheetahRandDirec-v0").unwrapped


def test_passes_gymnasiums_checker_and_leaves_no_trace(tmp_path, monkeypatch, recwarn):
    monkeypatch.chdir(tmp_path)
    check_env(make(), skip_render_check=True)
    assert not list(tmp_path.iterdir())
    assert not [warning for warning in recwarn if "settotalmass" in str(warning.message)]


@pytest.mark.filterwarnings("ignore:.*settotalmass")
@pytest.mark.parametrize("direction", [1, -1])
def test_matches_gymnasiums_cheetah(direction):
    ours = make()
    ours.reset(seed=0, options={"task": direction})
    ours.reset()
    weights = {"forward_reward_weight": direction, "ctrl_cost_weight": 0.05}
    theirs = gymnasium.make("HalfCheetah-v5", **weights).unwrapped
    theirs.reset(seed=0)
    theirs.set_state(ours._simulator.robots.qpos[0], ours._simulator.robots.qvel[0])
    for action in ACTIONS:
        (seen, reward, *_, info), expected = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(seen, expected[0], atol=1e-5)
        assert (reward, info["x_velocity"]) == pytest.approx(
            (expected[1], expected[4]["x_velocity"])
        )


def final_states(tasks, repeats=1):
    simulator, ids = CheetahDirection().simulator(len(tasks)), np.arange(len(tasks))
    for _ in range(repeats):
        simulator.set_tasks(ids, np.array(tasks, dtype=float))
    for index in ids:
        simulator.reset(ids[index, None], np.random.default_rng(0))
    return [simulator.step(ids, np.tile(action, (len(ids), 1))) for action in ACTIONS][-1][0]


def test_each_multiplier_changes_only_its_own_robot_and_never_compounds():
    tasks = [[1, 1, 1, 1], [1, 1.4, 1, 1], [1, 1, 1.4, 1], [1, 1, 1, 1.4]]
    together = final_states(tasks, repeats=2)
    np.testing.assert_array_equal(together, [final_states([task])[0] for task in tasks])
    assert not any(np.allclose(together[0], other) for other in together[1:])


def test_shifted_dynamics_lie_outside_the_moderate_range():
    family, rng = CheetahDirection(), np.random.default_rng(0)
    source, shifted = (family.draw_tasks(200, split, rng) for split in family.splits)
    assert (source[:, 1:] == 1).all()
    assert source[:, 0].sum() == shifted[:, 0].sum() == 0
    distance = np.abs(shifted[:, 1:] * [0.9, 1000, 0.8] - [0.9, 1000, 0.8])
    assert ((distance >= [0.2, 250, 0.3]) & (distance <= [0.4, 500, 0.6])).all()


def test_a_task_must_be_a_direction():
    with pytest.raises(UsageError, match="1 or -1"):
        make().reset(options={"task": 0.5})

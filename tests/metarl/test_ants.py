import gymnasium
import mujoco
import numpy as np
import pytest

from meta_rl.envs.ant import AntDirection, AntGoal
from transferbench.registry import discover

ACTIONS = np.random.default_rng(0).uniform(-0.3, 0.3, (15, 8))


def beside_gymnasiums(name, task):
    """For each action: our step, and Gymnasium's observation, velocity, place and contact cost."""
    ours = gymnasium.make(f"meta_rl/{name}-v0").unwrapped
    ours.reset(seed=0, options={"task": task})
    robots = ours._simulator.robots
    theirs = gymnasium.make("Ant-v5", exclude_current_positions_from_observation=False).unwrapped
    theirs.reset(seed=0)
    theirs.set_state(robots.qpos[0], robots.qvel[0])
    contact_costs = []
    for action in ACTIONS:
        start = theirs.data.qpos[:2].copy()
        theirs.data.ctrl = action
        mujoco.mj_step(theirs.model, theirs.data, 4)
        # Ours are the forces at the start of the last of the five steps.
        mujoco.mj_forward(theirs.model, theirs.data)
        mujoco.mj_rnePostConstraint(theirs.model, theirs.data)
        contact_costs.append(theirs.contact_cost)
        mujoco.mj_step(theirs.model, theirs.data)
        state = theirs.state_vector()
        yield action, ours.step(action), state, (state[:2] - start) / theirs.dt, contact_costs[-1]
    assert max(contact_costs) > 0


def test_the_direction_pays_for_speed_along_it():
    for action, (seen, reward, *_), state, velocity, cost in beside_gymnasiums("AntRandDirec", 2):
        np.testing.assert_allclose(seen, state[2:], atol=1e-5)
        speed = velocity @ [np.cos(2), np.sin(2)]
        assert reward == pytest.approx(speed + 1 - 0.5 * action @ action - cost, abs=1e-5)


def test_the_goal_charges_for_the_distance_to_it():
    for action, (seen, reward, *_), state, _, cost in beside_gymnasiums("AntRandGoal", [1, -2]):
        np.testing.assert_allclose(seen, state, atol=1e-5)
        gap = abs(state[0] - 1) + abs(state[1] + 2)
        assert reward == pytest.approx(-gap - 0.1 * action @ action - cost, abs=1e-5)


@pytest.mark.parametrize(("name", "ends"), [("AntRandDirec", True), ("AntRandGoal", False)])
def test_only_the_direction_ends_with_a_fall(name, ends):
    env = gymnasium.make(f"meta_rl/{name}-v0").unwrapped
    env.reset(seed=0)
    env._simulator.robots.qpos[0, 2] = 2
    assert env.step(np.zeros(8))[2] == ends


def test_directions_are_balanced_and_shift_by_up_to_45_degrees():
    family, rng = AntDirection(), np.random.default_rng(0)
    source, shifted = (family.labels(family.draw_tasks(40, s, rng)) for s in family.splits)
    assert sorted(source[:, 0]) == [-1] * 20 + [1] * 20
    assert np.sign(shifted[:, 0]).sum() == 0
    assert np.sqrt(0.5) <= np.abs(shifted).min() < 0.75


def test_goals_fill_the_disc_and_then_the_ring_that_sets_the_scale():
    family, rng = AntGoal(), np.random.default_rng(0)
    source, shifted = (family.draw_tasks(4000, split, rng) for split in family.splits)
    inner, outer = (np.linalg.norm(goals, axis=1) for goals in (source, shifted))
    assert inner.max() <= 3 <= outer.min() < outer.max() <= 4
    assert np.mean(inner < 1.5) == pytest.approx(1 / 4, abs=0.01)
    assert family.labels(source).std(axis=0) == pytest.approx([1, 1], abs=0.03)
    (scale,) = discover().shelf("metarl").tasks["ant-goal"].scales
    assert -200 * np.abs(shifted).sum(axis=1).mean() == pytest.approx(scale.low, rel=0.01)

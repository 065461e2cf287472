import gymnasium
import mujoco
import numpy as np
import pytest

from meta_rl.envs.cheetah import CheetahDirection, CheetahRanges, CheetahVelocity
from meta_rl.envs.walkers import BASES, HopperParams, HopperRanges, WalkerParams, relevance

ACTIONS = np.random.default_rng(0).uniform(-1.5, 1.5, (40, 6))


def make(name, task):
    env = gymnasium.make(f"meta_rl/{name}-v0").unwrapped
    env.reset(seed=0, options={"task": task})
    env.reset()
    return env


def in_the_same_pose(ours, name, **options):
    theirs = gymnasium.make(name, **options).unwrapped
    theirs.reset(seed=0)
    theirs.set_state(ours._simulator.robots.qpos[0], ours._simulator.robots.qvel[0])
    return theirs


@pytest.mark.filterwarnings("ignore:.*settotalmass")
@pytest.mark.parametrize(
    ("name", "task", "pay"),
    [
        ("HalfCheetahRandDirec", -1, lambda v: -v),
        ("HalfCheetahRandVel", 2.0, lambda v: -abs(v - 2)),
        ("HalfCheetahRanges", [1, 1, 1], lambda v: v),
    ],
)
def test_cheetahs_match_gymnasiums(name, task, pay):
    ours = make(name, task)
    theirs = in_the_same_pose(ours, "HalfCheetah-v5")
    for action in ACTIONS[:20]:
        (seen, reward, *_, info), expected = ours.step(action), theirs.step(action)
        velocity = expected[4]["x_velocity"]
        np.testing.assert_allclose(seen, expected[0], atol=1e-5)
        assert info["x_velocity"] == pytest.approx(velocity)
        assert reward == pytest.approx(pay(velocity) - 0.05 * action @ action)


@pytest.mark.parametrize(
    ("name", "family", "stock", "model_file"),
    [
        ("HopperRandParams", HopperParams(), "Hopper-v5", "hopper.xml"),
        ("WalkerRandParams", WalkerParams(), "Walker2d-v5", "walker2d.xml"),
    ],
)
def test_randomised_walkers_match_gymnasiums_with_the_same_edits(name, family, stock, model_file):
    (task,) = family.draw_tasks(1, "source", np.random.default_rng(1))
    ours = make(name, task)
    theirs = in_the_same_pose(ours, stock, xml_file=model_file)
    theirs.model.opt.timestep, exponents = 0.004, iter(task)
    for field, base in BASES.items():
        entries = getattr(theirs.model, field).reshape(-1)
        entries *= [base ** next(exponents) for _ in entries]
    mujoco.mj_setConst(theirs.model, mujoco.MjData(theirs.model))
    for action in np.tile(ACTIONS[:, : family.action_size], (5, 1)):
        (seen, reward, fell, _, info), expected = ours.step(action), theirs.step(action)
        np.testing.assert_allclose(seen, expected[0], atol=1e-4)
        assert fell == expected[2] == info["fallen"]
        assert reward == pytest.approx(expected[1] + fell, abs=1e-4)  # The falling step is paid.
        if fell:
            break
    assert fell


def final_states(family, tasks, repeats=1):
    simulator, ids = family.simulator(len(tasks)), np.arange(len(tasks))
    for _ in range(repeats):
        simulator.set_tasks(ids, np.array(tasks, dtype=float))
    for index in ids:
        simulator.reset(ids[index, None], np.random.default_rng(0))
    actions = np.tile(ACTIONS[:, None, : family.action_size], (1, len(ids), 1))
    return [simulator.step(ids, rows) for rows in actions][-1].observation


def one_change_each(family):
    if isinstance(family, HopperParams | WalkerParams):
        sizes = [entries.size for entries in relevance(family.body).values()]
        return np.repeat(np.eye(5, 4, -1), sizes, axis=1)
    multipliers = 1 + 0.4 * np.eye(4, 3, -1)
    return np.insert(multipliers, 0, 1, 1) if isinstance(family, CheetahDirection) else multipliers


@pytest.mark.parametrize(
    "family", [CheetahDirection(), CheetahRanges(), HopperRanges(), HopperParams(), WalkerParams()]
)
def test_each_field_changes_only_its_own_robot_and_never_compounds(family):
    tasks = one_change_each(family)
    together = final_states(family, tasks, repeats=2)
    np.testing.assert_array_equal(together, [final_states(family, [task])[0] for task in tasks])
    assert not any(np.allclose(together[0], other) for other in together[1:])


@pytest.mark.parametrize("family", [HopperParams(), WalkerParams()])
def test_entries_that_are_left_out_of_the_labels_change_nothing(family):
    (task,) = family.draw_tasks(1, "source", np.random.default_rng(0))
    relevant = np.concatenate([entries.ravel() for entries in relevance(family.body).values()])
    full, pruned = final_states(family, [task, task * relevant])
    np.testing.assert_allclose(full, pruned, atol=1e-6)
    assert family.labels(task[None]).shape == (1, relevant.sum())


def test_shifted_tasks_lie_outside_the_source_ones():
    rng = np.random.default_rng(0)
    source, shifted = (HopperParams().draw_tasks(50, split, rng) for split in HopperParams.splits)
    assert np.abs(source).max() <= 3 <= np.abs(shifted).min() <= np.abs(shifted).max() <= 4
    source, shifted = (CheetahVelocity().draw_tasks(50, s, rng) for s in CheetahVelocity.splits)
    assert 0 <= source[:, 0].min() < source[:, 0].max() <= 3 <= shifted[:, 0].min()
    source, shifted = (CheetahDirection().draw_tasks(50, s, rng) for s in CheetahDirection.splits)
    assert (source[:, 1:] == 1).all()
    assert (shifted[:, 1:] != 1).all()
    assert source[:, 0].sum() == shifted[:, 0].sum() == 0


@pytest.mark.parametrize(
    ("family", "default", "inner", "outer"),
    [
        (CheetahRanges, [0.9, 1000, 0.8], [0.2, 250, 0.3], [0.4, 500, 0.6]),
        (HopperRanges, [0.75, 1000, 0.8], [0.15, 250, 0.3], [0.35, 500, 0.6]),
    ],
)
def test_packers_ranges(family, default, inner, outer):
    rng = np.random.default_rng(0)
    d, r, e = (
        np.abs(family(train_range="D").draw_tasks(200, split, rng) - 1) * default
        for split in family.splits
    )
    assert not d.any()
    assert ((r <= inner) & (e >= inner) & (e <= outer)).all()


def test_changing_the_body_in_mid_episode_keeps_the_pose():
    family, only = HopperParams(), np.zeros(1, int)
    simulator = family.simulator(1)
    simulator.reset(only, np.random.default_rng(0))
    simulator.step(only, ACTIONS[:1, :3])
    before = simulator.robots.batch.state.copy()
    simulator.set_tasks(only, family.dial(2)[None])
    np.testing.assert_array_equal(simulator.robots.batch.state, before)


@pytest.mark.parametrize("family", [CheetahVelocity(), HopperParams()])
def test_a_blow_up_ends_only_that_episode(family, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulator, ids, rng = family.simulator(2), np.arange(2), np.random.default_rng(0)
    actions = np.zeros((2, family.action_size))
    simulator.reset(ids, rng)
    simulator.robots.qvel[1] = 1e12
    outcome = simulator.step(ids, actions)
    assert outcome.unstable.tolist() == outcome.terminated.tolist() == [False, True]
    assert np.abs([*outcome.observation.flat, *outcome.reward]).max() < 100
    simulator.reset(ids[1:], rng)
    assert not simulator.step(ids, actions).unstable.any()
    assert not list(tmp_path.iterdir())

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import SAC

import rl_adapter  # noqa: F401
from transferbench import UsageError

ENVS = [
    ("ODE-v0", {}),
    ("ODE-v0", {"dimensions": 3}),
    ("CartPole-v0", {}),
    ("Ant-v0", {}),
    ("GoalWorld-v0", {}),
    ("Pendulum-v0", {}),
]
every_env = pytest.mark.parametrize(("name", "settings"), ENVS)


def make(name, **settings):
    return gymnasium.make(f"rl_adapter/{name}", **settings).unwrapped


def trajectory(env, context, steps=8):
    """Observations and rewards under fixed actions."""
    env.reset(seed=0, options={"context": context})
    actions = np.random.default_rng(0).uniform(0, 0.3, (steps, *env.action_space.shape))
    return np.array([[*seen["obs"], reward] for seen, reward, *_ in map(env.step, actions)])


@every_env
def test_passes_gymnasiums_checker(name, settings):
    env = make(name, **settings)
    check_env(env, skip_render_check=True)
    assert set(env.observation_space) == {"obs", "context"}


@every_env
def test_stable_baselines_trains_on_it(name, settings):
    options = {"buffer_size": 50, "learning_starts": 10, "batch_size": 4, "device": "cpu"}
    model = SAC(
        "MultiInputPolicy", make(name, **settings), policy_kwargs={"net_arch": [8]}, **options
    )
    assert model.learn(20)._n_updates == 10


@every_env
def test_a_batch_matches_single_environments(name, settings):
    env = make(name, **settings)
    contexts, ids = env.task.listed_contexts[:3], np.arange(3)
    simulator = env.task.simulator(3)
    simulator.set_contexts(ids, contexts)
    for index in ids:
        simulator.reset(ids[index, None], np.random.default_rng(0))
    actions = np.random.default_rng(0).uniform(0, 0.3, (8, env.task.action_size))
    batched = [np.column_stack(simulator.step(ids, np.tile(a, (3, 1)))[:2]) for a in actions]
    single = np.stack([trajectory(env, context) for context in contexts], axis=1)
    np.testing.assert_allclose(batched, single, rtol=1e-6, atol=1e-7)


@every_env
def test_every_variable_matters_and_distractors_do_not(name, settings):
    env = make(name, **settings)
    context = np.array([3.0, 3.0]) if name == "GoalWorld-v0" else env.task.listed_contexts[0]
    usual = trajectory(env, context)
    for change in np.eye(len(context)):
        assert not np.allclose(usual, trajectory(env, context + 3 * change))
    blurred = make(name, **settings, distractors=3, gaussian_distractors=True, train_noise=1)
    np.testing.assert_array_equal(usual, trajectory(blurred, context))


def test_ode_steps_by_hand():
    env = make("ODE-v0")
    seen, _ = env.reset(options={"context": [-5], "state": [1]})
    assert seen["context"] == [-1]
    assert env.step([0.1, 0.7])[0]["obs"] == pytest.approx([0.5])
    env = make("ODE-v0", dimensions=2)
    env.reset(options={"context": [2, 3], "state": [0]})
    assert env.step([0.5, 0.2])[0]["obs"] == pytest.approx([0.1 * 2 * 0.5 + 3 * (0.25 - 0.04)])


@pytest.mark.parametrize(
    ("x", "reward"), [(0.049, 1), (0.05, 1 / 2), (-0.15, 1 / 3), (0.3, 1 / 4), (1, 1 / 20), (2, 0)]
)
def test_ode_rewards(x, reward):
    env = make("ODE-v0")
    env.reset(options={"context": [1], "state": [x]})
    assert env.step([0, 0])[1] == reward


def test_ode_training_order():
    env = make("ODE-v0")
    resets = [env.reset() for _ in range(17)]
    assert [seen["obs"][0] for seen, _ in resets[:5]] == [1, 0.5, -0.5, -1, 1]
    assert [info["context"][0] for _, info in resets[::4]] == [-5, -1, 1, 5, -5]


@pytest.mark.parametrize(("name", "terminal"), [("ODE-v0", False), ("Ant-v0", True)])
def test_only_the_ants_time_limit_is_terminal(name, terminal):
    env = make(name, horizon=1)
    env.reset(seed=0)
    assert env.step(np.zeros(env.action_space.shape))[2:4] == (terminal, True)


def test_cartpole_matches_gymnasiums_at_its_constants():
    ours, theirs = make("CartPole-v0"), CartPoleEnv()
    theirs.reset(seed=0)
    ours.reset(options={"context": [9.8, 1, 0.1, 0.5, 10], "state": theirs.state})
    fallen = False
    while not fallen:
        seen, reward, fallen, *_ = ours.step([1.0])
        expected, *outcome = theirs.step(1)[:3]
        np.testing.assert_allclose(seen["obs"], expected, rtol=1e-6)
        assert [reward, fallen] == outcome


def test_ant_matches_gymnasiums_at_stock_density():
    ours, theirs = make("Ant-v0"), gymnasium.make("Ant-v5").unwrapped
    ours.reset(seed=0, options={"context": [5]})
    robots, touched = ours._simulator.robots, False
    theirs.reset(seed=0)
    theirs.set_state(robots.qpos[0], robots.qvel[0])
    for action in np.random.default_rng(0).uniform(-0.2, 0.2, (20, 8)):
        seen, expected = ours.step(action)[0]["obs"], theirs.step(action)[0]
        np.testing.assert_allclose(seen[:27], expected[:27], atol=1e-5)
        touched |= seen[27:].any()
    assert touched


def test_an_ant_that_does_not_observe_forces_still_pays_for_them():
    whole, blind = make("Ant-v0"), make("Ant-v0", observe_forces=False)
    first, blind_first = (env.reset(seed=0)[0] for env in (whole, blind))
    assert blind_first["obs"].tolist() == first["obs"][:27].tolist()
    touched = False
    for action in np.random.default_rng(0).uniform(-0.2, 0.2, (20, 8)):
        (seen, reward), (blind_seen, blind_reward) = whole.step(action)[:2], blind.step(action)[:2]
        assert blind.observation_space.contains(blind_seen)
        assert (blind_seen["obs"].tolist(), blind_reward) == (seen["obs"][:27].tolist(), reward)
        touched |= seen["obs"][27:].any()
    assert touched


def test_ant_density_scales_mass_and_inertia_without_compounding():
    env = make("Ant-v0")
    robots = env._simulator.robots
    for _ in range(2):
        env.reset(options={"context": [35]})
    for field in ("body_mass", "body_inertia"):
        np.testing.assert_allclose(robots.batch.expand(field)[0], 7 * getattr(robots.model, field))


@pytest.mark.parametrize("context", [[1, 2], [np.nan], [0], "heavy"])
def test_impossible_contexts_are_refused(context):
    with pytest.raises(UsageError, match="context"):
        make("Ant-v0").reset(options={"context": context})

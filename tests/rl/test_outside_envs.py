"""Gymnasium environments as tasks: by subclassing `GymTask`, and from a config file."""

import copy
import sys
import warnings
from dataclasses import dataclass, replace
from importlib.util import find_spec
from types import SimpleNamespace

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

from rl_adapter import GymTask
from rl_adapter.envs.configured import ConfiguredEnv
from rl_adapter.methods.plain import Concat
from support import ROOT, results, resumed_history, run, train, trainer
from transferbench import UsageError, load_agent, load_run
from transferbench.control import Agent, ControlEnv, Evaluator

needs_carl = pytest.mark.skipif(not find_spec("carl"), reason="see docs/environments.md")
ONE_VARIABLE = {"train_contexts": [1, 2], "test_axes": [[0.5, 3]]}


def configured(env="Pendulum-v1", variables="l", **settings):
    return ConfiguredEnv.from_values({"env": env, "variables": variables} | ONE_VARIABLE | settings)


def assert_alike(task, context, theirs, steps=10):
    """Our form of the task, in `context`, goes as `theirs` does from the same seed."""
    ours = ControlEnv(task)
    ours.reset(seed=0, options={"context": np.multiply(context, 1.5)})  # Must leave no trace.
    seen, _ = ours.reset(options={"context": context})
    expected, _ = theirs.reset(seed=ours._simulator._logs[0]["seed"])
    for action in np.random.default_rng(0).uniform(-1, 1, (steps, task.action_size)):
        expected = expected["obs"] if isinstance(expected, dict) else expected
        np.testing.assert_allclose(seen, expected, atol=1e-5)
        seen, reward, *_ = ours.step(action)
        expected, their_reward, *_ = theirs.step((action * theirs.action_space.high).astype("f"))
        assert reward == pytest.approx(their_reward, abs=1e-5)


class Toy(gymnasium.Env):
    """Its reward is the sum of its many kinds of attribute, and it succeeds by choosing 6."""

    observation_space = Dict({"cell": Discrete(3), "place": Box(-9, 9, (2, 2))})
    action_space = Discrete(2, start=5)
    shared = np.array([1, 2])

    def __init__(self, **spaces):
        self.parts, self.table = [SimpleNamespace(size=(1.0, 2.0))], {"mass": 1}
        self.name, self.library = "toy", np
        vars(self).update(spaces)

    def reset(self, *, seed=None, options=None):
        self.wind = 0.0
        return {"cell": 2, "place": np.eye(2)}, {}

    def step(self, action):
        reward = sum(self.shared) + sum(self.parts[0].size) + self.table["mass"] + self.wind
        info = {"is_success": True} if action == 6 else {}
        return {"cell": 0, "place": np.eye(2)}, reward, action == 6, False, info


@pytest.fixture(autouse=True)
def toys(monkeypatch):
    for name, limit, spaces in (
        ("Toy", 3, {}),
        ("Endless", None, {}),
        ("Camera", 3, {"observation_space": Box(0, 1, (96, 96, 3))}),
        ("Keyboard", 3, {"action_space": MultiDiscrete([2, 2])}),
    ):
        spec = gymnasium.envs.registration.EnvSpec(
            f"{name}-v0", Toy, max_episode_steps=limit, kwargs=spaces
        )
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("attributes", "adapter"),
        ("mujoco_fields", "concat"),
        pytest.param("carl", "oracle", marks=needs_carl),
    ],
)
def test_the_example_configs_run_and_their_runs_load(name, method, tmp_path):
    assert run(tmp_path, "--config", ROOT / "examples" / f"{name}.yaml", "--methods", method) == 0
    folder = next(tmp_path.glob("*/*/*/seed-0"))
    (again,) = load_run(folder).evaluate()
    rows = (row for row in results(tmp_path) if (row["split"], row["metric"]) == ("shifted", "aer"))
    *_, stored = (row["value"] for row in rows)
    assert again["shifted"]["aer"] == float(stored)


def test_the_example_that_is_ignored_is_refused_and_its_advice_works(tmp_path, capsys):
    config = ("--config", ROOT / "examples" / "ignored_context.yaml")
    assert run(tmp_path / "out", *config) == 2
    assert "seems to ignore masscart" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
    for setting in ("variables=total_mass", "probe_context=false"):
        assert run(tmp_path / "out", *config, "--set", setting, "--dry-run") == 0


def test_sizes_the_time_limit_and_the_divisor_come_by_themselves():
    task = configured("Hopper-v5", "model.opt.gravity.2", train_contexts=[-8, -12])
    assert (task.observation_size, task.action_size, task.discrete) == (11, 3, False)
    assert (task.horizon, task.divisor) == (1000, (12,))
    assert configured(env_kwargs={"max_episode_steps": 7}).horizon == 7


def test_attributes_are_set_as_by_hand():
    theirs = gymnasium.make("Pendulum-v1", g=3.5)
    theirs.unwrapped.l = 0.7
    assert_alike(configured(env_kwargs={"g": 3.5}), [0.7], theirs)


def test_mujoco_fields_are_set_as_by_hand_and_multipliers_compound():
    theirs = gymnasium.make("Hopper-v5")
    model = theirs.unwrapped.model
    model.body_mass *= 2
    model.body("torso").mass *= 3
    model.joint("leg_joint").damping, model.geom("floor").friction[0] = 0.25, 0.25
    mujoco.mj_setConst(model, mujoco.MjData(model))
    task = configured(
        "Hopper-v5",
        "all,torso,slip",
        scales={"all": "model.body_mass", "torso": ["model.body_mass.torso"]},
        sets={"slip": ["model.dof_damping.leg_joint", "model.geom_friction.floor.0"]},
        train_contexts=[[1, 1, 1]],
        test_axes=[[1]] * 3,
    )
    assert_alike(task, [2, 3, 0.25], theirs, steps=20)


@pytest.mark.parametrize(
    ("path", "before"), [("shared.1", 2), ("parts.0.size.1", 2), ("table.mass", 1), ("wind", 0)]
)
def test_paths_lead_through_objects_and_each_copy_keeps_its_own_value(path, before):
    simulator, ids = configured("Toy-v0", path).simulator(2), np.arange(2)
    simulator.set_contexts(ids, np.array([[0.5], [10]]))
    assert simulator.reset(ids, np.random.default_rng(0))[0].tolist() == [0, 0, 1, 1, 0, 0, 1]
    assert simulator.step(ids, np.eye(2)).reward.tolist() == [7.5 - before, 17 - before]
    assert Toy.shared.tolist() == [1, 2]


class Choosing(Agent):
    def act(self, view):
        return (view.context[:, 0] > 0.6).astype(int)


def test_discrete_actions_and_success_are_scored():
    (scores,) = Evaluator(configured("Toy-v0", "wind"), trainer(), told=True).scores(Choosing())
    assert scores["source"] == {"aer": (3 * 8 + 9) / 2, "success": 0.5}


def test_a_loaded_agent_acts_in_the_environment_itself(tmp_path):
    settings = ["env=Toy-v0", "variables=wind", "train_contexts=1,2", "test_axes=[[0,3]]"]
    chosen = ("--suite", "rl", "--experiment", "gymnasium", "--methods", "oracle")
    assert run(tmp_path, *chosen, *(f"--set={setting}" for setting in settings)) == 0
    agent = load_agent(next(tmp_path.rglob("seed-0")))
    theirs = agent.act({"cell": 2, "place": np.eye(2, dtype="f")}, context=[1])
    assert theirs in (5, 6)
    assert theirs == agent.act([0, 0, 1, 1, 0, 0, 1], context=[1])


def test_a_context_changes_in_mid_episode_and_a_copy_remembers_when():
    env = ControlEnv(configured("Hopper-v5", "model.opt.gravity.2"))
    env.reset(seed=0, options={"schedule": [(0, 2), (20, 2), (-20, 2)]})
    climbs = [env.step(np.zeros(3))[0][6] for _ in range(3)]
    assert np.diff(climbs) == pytest.approx([0, 20 * 0.008], abs=1e-3)
    twin = copy.deepcopy(env)
    for _ in range(3):
        np.testing.assert_equal(twin.step(np.ones(3)), env.step(np.ones(3)))


def test_a_run_resumes_exactly_across_time_outs(tmp_path):
    task = configured(env_kwargs={"max_episode_steps": 6}, horizon=9, test_episodes=1)
    method = Concat(width_scale=0.05, batch_size=8, warmup_steps=4)
    resumed = resumed_history(lambda t: method.learner(task, t, 20), 20, 10, tmp_path / "state")
    assert resumed.records == train(method, task, 20, evaluations=2)[1].records


def test_an_edited_model_file_makes_another_task(tmp_path):
    path = tmp_path / "robot.xml"
    with gymnasium.make("InvertedPendulum-v5").unwrapped as stock, open(stock.fullpath) as file:
        text = file.read()
    task, found = {"env_kwargs": {"xml_file": str(path)}}, []
    for ending in ("", "<!-- edited -->"):
        path.write_text(text + ending)
        found.append(configured("InvertedPendulum-v5", "model.body_mass.cart", **task).prepare())
    assert found[0] != found[1]


HOPPER = {"env": "Hopper-v5"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"env": ""}, "name an environment"),
        ({"env": "Pendulum-v7"}, "Did you mean 'Pendulum-v1'"),
        ({"env_kwargs": {"gee": 1}}, "cannot make Pendulum-v1.*gee"),
        ({"variables": ""}, "variables must name"),
        ({"variables": "max_sped"}, "Did you mean 'max_speed'"),
        ({"variables": "l.0"}, "too much follows it"),
        ({"variables": "state"}, "holds 2 numbers"),
        ({"variables": "state.2"}, "index from 0 to 1"),
        ({"variables": "screen_dim"}, "seems to ignore screen_dim"),
        ({"scales": {"m": "m"}}, "unknown variable in sets or scales"),
        ({"train_contexts": []}, "train_contexts is empty"),
        ({"train_contexts": [1, [1, 2]]}, r"needs a value for each of \(l\)"),
        ({"test_axes": [list(range(1, 1002))]}, "the limit is 5,000"),
        (HOPPER | {"variables": "dt"}, "read-only"),
        (HOPPER | {"variables": "model.body_mass.tors"}, "Did you mean 'torso'"),
        (HOPPER | {"variables": "model.geom_bodyid.1"}, "sizes and addresses"),
        ({"env": "Toy-v0", "variables": "name"}, "holds a str"),
        ({"env": "Toy-v0", "variables": "library.pi"}, "only through the environment's own"),
        ({"env": "Toy-v0", "variables": "step.__globals__.x"}, "only through the environment's"),
        ({"env": "Endless-v0", "variables": "wind"}, "no time limit"),
        ({"env": "Camera-v0", "variables": "wind"}, "27,648 numbers"),
        ({"env": "Keyboard-v0", "variables": "wind"}, "Box or Discrete"),
    ],
)
def test_mistakes_are_refused_with_their_cause(settings, message):
    with pytest.raises(UsageError, match=message):
        configured(**settings).prepare()


@pytest.fixture
def script(tmp_path, monkeypatch):
    """A module on the path, which registers an environment."""
    entry = "gymnasium.envs.classic_control:PendulumEnv"
    code = f"import gymnasium\ngymnasium.register('Mine-v0', {entry!r}, max_episode_steps=4)"
    (tmp_path / "my_script.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    yield "my_script"
    sys.modules.pop("my_script", None)
    gymnasium.registry.pop("Mine-v0", None)


@pytest.mark.parametrize(
    "settings",
    [
        {"env": "my_script:Mine-v0"},
        {"env": "GymV26Environment-v0", "env_kwargs": {"env_id": "my_script:Mine-v0"}},
        {"env": "rl_adapter/ODE-v0", "env_kwargs": {"task": "my_script.Task"}},
        {"env_kwargs": {"g": {"class_path": "my_script.Thing"}}},
    ],
)
def test_settings_import_nothing(settings, script):
    with pytest.raises(UsageError):
        configured(**settings)
    assert script not in sys.modules


def test_the_user_can_allow_a_module(script, monkeypatch):
    monkeypatch.setenv("TRANSFERBENCH_ENV_MODULES", f"other, {script}")
    assert configured(f"{script}:Mine-v0").horizon == 4


def test_arguments_reach_the_environment_as_they_were_written():
    written = {"a": "4x4", "b": 1, "c": 1.5, "d": False, "e": None, "f": [1, 2.5], "g": ["SF"]}
    assert repr(ConfiguredEnv.from_values({"env_kwargs": written}).env_kwargs) == repr(written)


class Told(gymnasium.Wrapper):
    """Takes its context as the attribute `name`."""

    def __init__(self, name, env):
        super().__init__(env)
        self.name = name

    def reset(self, *, seed=None, options=None):
        setattr(self.unwrapped, self.name, options["context"][0])
        return super().reset(seed=None if self.name == "unseeded" else seed)


@dataclass(frozen=True, kw_only=True)
class Subclassed(GymTask):
    env: str = "Pendulum-v1"
    attribute: str = ""
    variables: tuple = ("l",)
    train_contexts: tuple = (1.0, 2.0)
    test_axes: tuple = ((0.5, 3.0),)
    divisor: tuple = (1.0,)

    def make_env(self):
        env = gymnasium.make(self.env, max_episode_steps=5, disable_env_checker=True)
        return Told(self.attribute, env) if self.attribute else env


def test_the_environments_time_out_is_no_termination():
    task = Subclassed(attribute="l", horizon=9)
    env = ControlEnv(task)
    env.reset(seed=0)
    assert [env.step([0])[2:4] for _ in range(5)][-2:] == [(False, False), (False, True)]
    # Only runs that the mistake touched lose their ids.
    assert (task.version, replace(task, horizon=5).version) == (2, 1)


def test_a_subclass_is_refused_only_if_its_environment_never_reads_the_context():
    with pytest.raises(UsageError, match="ignores its context"):
        Subclassed().prepare()
    with pytest.warns(UserWarning, match="seems to ignore l"):
        Subclassed(attribute="unused").prepare()
    with pytest.warns(UserWarning, match="does not repeat itself"):
        Subclassed(attribute="unseeded").prepare()
    with warnings.catch_warnings(action="error"):
        Subclassed(attribute="l").prepare()


def test_an_episode_that_the_first_release_saved_goes_on():
    task, only, log = Subclassed(attribute="l"), np.array([0]), {"seed": 3}
    simulator, theirs = task.simulator(1), task.make_env()
    simulator.load_state_dict({"0": log | {"context": np.ones(1), "actions": np.ones((2, 1))}})
    theirs.reset(seed=3, options={"context": [1.0]})
    expected = [theirs.step(np.float32([2]))[0] for _ in range(3)][-1]
    np.testing.assert_allclose(simulator.step(only, np.ones((1, 1))).observation[0], expected)
    simulator.set_contexts(only, np.zeros((1, 1)))
    with pytest.raises(UsageError, match="cannot change its context in mid-episode"):
        simulator.step(only, np.ones((1, 1)))


@needs_carl
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", [configured, Subclassed])
def test_carl_gets_its_context_through_its_own_interface(form):
    # CARL's reset reads this feature from its context, and not from an attribute.
    configured("carl/CARLPendulum-v0")
    task = form(env="carl/CARLPendulum-v0", variables=("initial_angle_max",))
    task.prepare()
    contexts = {0: {"initial_angle_max": 2.0}}
    theirs = gymnasium.make("carl/CARLPendulum-v0", contexts=contexts, disable_env_checker=True)
    assert_alike(task, [2.0], theirs, steps=5)


@needs_carl
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variables": "gravity"}, "seems to ignore gravity"),  # Its pendulum feels only `g`.
        ({"variables": "length"}, "unknown feature"),
        ({"train_contexts": [-1]}, "CARL wants l from"),
        ({"scales": {"l": "l"}}, "neither sets nor scales"),
    ],
)
def test_mistakes_with_carl_are_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        configured("carl/CARLPendulum-v0", **settings).prepare()

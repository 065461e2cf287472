"""Any control method on any control task, and what each of them is allowed to see."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from meta_rl.envs.maze import Maze
from meta_rl.envs.point import PointGoal
from meta_rl.envs.walkers import HopperParams
from meta_rl.methods.rl2 import RL2
from rl_adapter.envs.cartpole import CartPole
from rl_adapter.envs.ode import ODE
from rl_adapter.methods.plain import Concat
from sign import HiddenSign, SignSimulator
from support import fit, results, resumed_history, run, train, trainer
from transferbench import Registry, UsageError
from transferbench.control import Agent, Evaluator, Need, Outcome
from transferbench.planning.plan import plan
from transferbench.planning.request import Request
from transferbench.registry import discover

METHODS = discover().shelf("rl").methods
TINY = {
    **{"width_scale": 0.05, "batch_size": 8, "warmup_steps": 8, "envs": 4, "round_steps": 4},
    **{"dynamics_steps": 64, "dynamics_updates": 2, "fit_steps": 2},
    **{"hidden_size": 8, "trials": 4, "epochs": 1, "lanes": 4, "batch_contexts": 4},
}


def names(suite):
    return set(discover().shelf(suite).methods)


def test_the_control_suites_have_the_same_methods_and_keep_their_baselines():
    registry = discover()
    assert names("rl") == names("metarl")
    assert "rl2" not in names("nlp")
    assert [next(iter(registry.shelf(s).methods)) for s in ("rl", "metarl")] == ["unaware", "ppo"]


def test_a_plugin_is_shared_too_and_may_reuse_a_name_of_the_other_suite():
    def plugin(registry: Registry):
        registry.add_method("rl", "mine", Concat)
        registry.add_method("rl", "rl2", Concat)

    registry = discover([plugin])
    assert registry.shelf("metarl").methods["mine"].load() is Concat
    assert [registry.shelf(s).methods["rl2"].load() for s in ("rl", "metarl")] == [Concat, RL2]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [10, 3]),
        ({"evaluations": 0}, [0, 0]),
        ({"evaluations": 1, "overrides": {"adapter.evaluations": "7"}}, [7, 1]),
    ],
)
def test_each_learner_has_its_number_of_evaluations_until_the_user_gives_one(options, expected):
    chosen = {"preset": "standard", "methods": ("adapter", "ppo-adapter"), "seeds": 1}
    runs = plan(Request(suite="rl", experiment="cartpole", **chosen, **options), discover())
    assert [each.recipe.evaluations for each in runs] == expected


def test_a_plugins_namesake_gets_none_of_our_methods_preset_settings():
    registry = discover([lambda registry: registry.add_method("rl", "ppo-adapter", Concat)])
    request = Request(suite="rl", experiment="ant", preset="standard", methods=("ppo-adapter",))
    recipe = plan(request, registry)[0].recipe
    assert (recipe.method, recipe.steps) == (Concat(envs=4), 400_000)


@pytest.mark.parametrize(
    ("suite", "experiment", "metric", "unsuited"),
    [("rl", "goal-world", "aer", set()), ("metarl", "point-goal", "return", {"flap"})],
)
def test_every_guest_runs_and_is_scored_by_the_task(tmp_path, suite, experiment, metric, unsuited):
    guests = discover().shelf(suite).guests.keys() - unsuited
    arguments = ("--suite", suite, "--experiment", experiment, "--steps", 64)
    assert run(tmp_path, *arguments, "--methods", ",".join(guests)) == 0
    scored = [row for row in results(tmp_path) if row["split"] == "shifted"]
    assert {row["method"] for row in scored if row["metric"] == metric} == guests
    assert not {"aer", "return"} <= {row["metric"] for row in scored}


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("--suite metarl --experiment maze --methods adapter", "needs continuous actions"),
        ("--suite metarl --experiment point-goal --methods flap", "needs a list of train_contexts"),
        ("--suite rl --methods rl2 --set horizon=1", "trials last one step"),
    ],
)
def test_an_impossible_pair_is_refused_with_the_reason(tmp_path, capsys, arguments, reason):
    assert run(tmp_path, *arguments.split()) == 2
    message = " ".join(capsys.readouterr().err.split())
    assert "cannot run on" in message
    assert reason in message


@dataclass(frozen=True, kw_only=True)
class Mislabelled(ODE):
    """Its dynamics are the ODE's, but in the phases `lies` it shows the opposite context."""

    lies: tuple[str, ...] = ()

    def show_contexts(self, contexts, rng, training):
        lying = ("training" if training else "testing") in self.lies
        return super().show_contexts(contexts, rng, training) * (-1 if lying else 1)


def shifted_actions(method, task):
    """What the trained method does in the test contexts."""
    learner, _ = train(method.training(), task, 48)
    test_trainer = trainer()
    if phase := method.test_phase(learner, test_trainer):
        learner, steps = phase
        fit(test_trainer, learner, steps, evaluations=0)
    agent, actions = learner.agent(), []
    lanes = learner.evaluator.lanes([task.test_contexts], [np.random.default_rng(0)])
    agent.start()
    for _ in range(task.horizon):
        actions.append(agent.act(lanes.view()))
        lanes.step(lanes.ids, actions[-1])
    return np.array(actions)


@pytest.mark.parametrize("name", METHODS)
def test_a_method_reads_the_context_only_where_it_says_so(name):
    method, task = METHODS[name].load().from_values(TINY), Mislabelled(horizon=3)
    lies = ("testing",) if Need.TRAINING_CONTEXT in method.needs else ("training", "testing")
    honest, misled = (shifted_actions(method, each) for each in (task, replace(task, lies=lies)))
    assert np.array_equal(honest, misled) != method.told


class Pushing(Agent):
    """Pushes the way that its context says, or else the way that paid last time."""

    def act(self, view):
        if view.context.size:
            return view.context
        return np.where(view.new_trial, 1, view.last_action[:, 0] * view.last_reward)[:, None]


@pytest.mark.parametrize(("told", "first"), [(True, 3), (False, 2)])
def test_the_evaluator_scores_a_fixed_agent(told, first):
    (scores,) = Evaluator(HiddenSign(), trainer(), told=told).scores(Pushing())
    assert scores["shifted"] == {"return": 3, "return_episode_1": first, "unstable_episodes": 0}


def test_actions_of_the_wrong_shape_are_refused():
    with pytest.raises(UsageError, match=r"must return actions \(40, 2\), not \(40, 1\)"):
        Evaluator(PointGoal(), trainer(), told=False).scores(Pushing())


class Succeeding(SignSimulator):
    """At sign 1 it succeeds in the first step alone, and the second cuts the episode short."""

    def step(self, ids, actions):
        observation, reward, *_ = super().step(ids, actions)
        age = observation[:, 0]
        success = (age == 1) & (self.signs[ids] > 0)
        return Outcome.of(observation, reward, success=success, truncated=age == 2)


@dataclass(frozen=True, kw_only=True)
class Successes(HiddenSign):
    def simulator(self, count):
        return Succeeding(count, "")


def test_success_counts_at_any_step_and_a_time_out_is_no_termination():
    evaluator = Evaluator(Successes(), trainer(), told=True)
    (scores,) = evaluator.scores(Pushing())
    assert (scores["source"]["success"], scores["source"]["return"]) == (0.5, 2)
    lanes = evaluator.lanes([np.ones((1, 1))], [np.random.default_rng(0)])
    steps = [lanes.step(lanes.ids, np.ones((1, 1))) for _ in range(2)]
    assert [(step.terminated[0], step.truncated[0]) for step in steps] == [(0, 0), (0, 1)]


@pytest.mark.parametrize(
    "task", [ODE(), CartPole(), PointGoal(), Maze(), HopperParams()], ids=lambda t: type(t).__name__
)
def test_a_restored_simulator_goes_on_as_the_saved_one_does(task):
    ids, rng = np.arange(3), np.random.default_rng(0)
    saved, restored = task.open_simulator(3), task.open_simulator(3)
    saved.set_contexts(ids, task.draw_contexts(3, "shifted", rng))
    saved.reset(ids, rng)
    first, second = np.eye(task.action_size)[rng.integers(task.action_size, size=(2, 3))]
    saved.step(ids, first)
    restored.load_state_dict(saved.state_dict())
    expected, found = saved.step(ids, second), restored.step(ids, second)
    assert np.array_equal(expected.observation, found.observation)
    assert np.array_equal(expected.reward, found.reward)


@pytest.mark.parametrize(
    ("method", "task"),
    [
        (Concat.from_values(TINY), HopperParams(horizon=30, test_trials=2)),
        (RL2(trials=3, hidden_size=8), ODE(horizon=4, episodes=2, test_axes=((1.0, 2.0),))),
    ],
)
def test_a_guest_resumes_exactly(tmp_path, method, task):
    resumed = resumed_history(lambda t: method.learner(task, t, 80), 80, 40, tmp_path / "state")
    assert resumed.records == train(method, task, 80, evaluations=2)[1].records

"""A finished run's agent, in a loop of the user's."""

import json
import runpy
import sys

import gymnasium
import numpy as np
import pytest

import transferbench
from support import ROOT, run
from toy import register, run_toy
from transferbench import Trainer, UsageError, load_agent
from transferbench.control import ControlEnv, Evaluator

RL = ("adapter", "unaware", "flap", "adapter-memory", "rl2", "ppo-adapter")


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    out = tmp_path_factory.mktemp("runs")
    cartpole = ("--suite", "rl", "--experiment", "cartpole")
    assert run(out, "--suite", "rl", "--methods", ",".join(RL)) == 0
    assert run(out, *cartpole, "--methods", "concat") == 0
    assert run(out, "--suite", "metarl", "--experiment", "maze", "--methods", "rl2") == 0
    return out


def folder(out, experiment, method):
    (found,) = out.glob(f"*/{experiment}-smoke/{method}-{'?' * 12}/seed-0")
    return found


@pytest.mark.parametrize("method", RL)
def test_it_earns_in_gymnasium_what_its_run_reported(out, method):
    agent = load_agent(path := folder(out, "ode-1d", method))
    rows = [json.loads(line) for line in (path / "contexts.jsonl").open()]
    env = ControlEnv(agent.task, told=True)
    for row in (rows[0], rows[-1]):
        context, reward, total, ended = list(row["context"].values()), None, 0, False
        observation, _ = env.reset(options={"context": context})
        agent.reset()
        while not ended:
            action = agent.act(observation, reward)
            assert env.action_space.contains(action)
            observation, reward, terminated, truncated, _ = env.step(action)
            total, ended = total + reward, terminated or truncated
        assert total == pytest.approx(row["return"], abs=1e-4)


class Spy:
    """Stands between the evaluator and an agent, and keeps the first lane's steps."""

    def __init__(self, agent):
        self.agent, self.steps = agent, []

    def act(self, view):
        actions = self.agent.act(view)
        self.steps.append(([np.copy(part[0]) for part in view], actions[0].copy()))
        return actions

    def __getattr__(self, name):
        return getattr(self.agent, name)


@pytest.mark.parametrize(("experiment", "method"), [("maze", "rl2"), ("ode-1d", "rl2")])
def test_its_memory_follows_a_trial_as_in_the_evaluator(out, experiment, method):
    agent = load_agent(path := folder(out, experiment, method))
    task, spy = agent.task, Spy(transferbench.load_run(path).agent())
    Evaluator(task, Trainer(device="cpu"), told=False).play(spy, task.scenarios()[0])
    assert len(spy.steps) == task.episodes * task.horizon
    for _ in range(2):  # The second trial must know nothing of the first.
        for (observation, _, _, reward, episode, step), expected in spy.steps:
            if not step:
                agent.reset(keep_memory=episode > 0)
            action = agent.act(observation, reward)
            assert action == pytest.approx(
                expected.argmax() if task.discrete else expected, abs=1e-5
            )


def test_a_raw_context_is_shown_as_in_testing_and_may_change_in_mid_episode(out):
    agent = load_agent(folder(out, "cartpole", "concat"))
    env, actions = ControlEnv(agent.task, told=True), []
    for length in (1.0, 7.0):
        context = agent.task.listed_contexts[0] * length
        observation, _ = env.reset(seed=0, options={"context": context})
        actions.append(agent.act(observation["obs"], context=context))
        assert actions[-1] == pytest.approx(agent.act(observation), abs=1e-6)
    assert actions[0] != pytest.approx(actions[1], abs=1e-6)


def test_actions_take_the_bounds_of_the_users_environment(out):
    path, inputs = folder(out, "ode-1d", "unaware"), np.array([0.5])
    plain = load_agent(path).act(inputs)
    space = gymnasium.spaces.Box(0.0, 10.0, plain.shape)
    assert load_agent(path, action_space=space).act(inputs) == pytest.approx(5 + 5 * plain)
    with pytest.raises(UsageError, match="bounded action"):
        load_agent(path, action_space=gymnasium.spaces.Discrete(2))


def test_what_it_needs_and_is_not_given_is_an_error(out, tmp_path):
    with pytest.raises(UsageError, match="pass its values as `context`"):
        load_agent(folder(out, "ode-1d", "adapter")).act([0.5])
    remembering = load_agent(folder(out, "ode-1d", "rl2"))
    with pytest.raises(UsageError, match="the observation must be one finite number"):
        remembering.act([0.5, 1.0])
    remembering.act([0.5])
    with pytest.raises(UsageError, match="previous action's reward"):
        remembering.act([0.5])
    run_toy(tmp_path, "--seeds", 1, "--steps", 1, "--methods", "crawl")
    with pytest.raises(UsageError, match="has no agent"):
        load_agent(next(tmp_path.rglob("seed-0")), plugins=[register])


def test_the_example_of_a_loop_runs(out, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(folder(out, "ode-1d", "adapter"))])
    runpy.run_path(str(ROOT / "examples" / "own_loop.py"), run_name="__main__")
    assert capsys.readouterr().out.count("return") == 2

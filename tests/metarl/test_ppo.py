from dataclasses import dataclass

import numpy as np
import pytest
import torch

from meta_rl.envs.cheetah import CheetahDirection
from meta_rl.family import Outcome, Simulator, TaskFamily
from meta_rl.ppo import PPO
from meta_rl.rl2 import RL2, StackedRL2
from support import DEVICES, assert_close, results, resumed_history, run, scores, train, trainer


@dataclass(frozen=True, kw_only=True)
class HiddenSign(TaskFamily):
    """Pays the action times a sign that only rewards reveal. `falls` ends episodes at sign -1."""

    horizon: int = 3
    falls: bool = False
    observation_size = action_size = 1

    def simulator(self, count):
        return SignSimulator(count, self.falls)

    def draw_tasks(self, count, split, rng):
        return np.resize([1.0, -1.0], (count, 1))

    def parse_task(self, value):
        return np.array([value])


class SignSimulator(Simulator):
    def __init__(self, count, falls):
        self.signs, self.falls = np.ones(count), falls

    def set_tasks(self, ids, tasks):
        self.signs[ids] = tasks[:, 0]

    def reset(self, ids, rng):
        return np.zeros((len(ids), 1))

    def step(self, ids, actions):
        reward, fallen = self.signs[ids] * actions[:, 0].clip(-1, 1), self.signs[ids] < 0
        return Outcome(np.zeros((len(ids), 1)), reward, fallen & self.falls, fallen & False, {})


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("method", "low", "high"), [(RL2, 2, 3), (StackedRL2, 2, 3), (PPO, 0, 0)])
def test_only_memory_finds_the_hidden_sign(method, low, high, device):
    small = method(hidden_size=16, trials=64, lr=0.01)
    _, history = train(small, HiddenSign(), 25_000, device=device)
    assert low - 1e-6 <= history.final_scores()["source"]["return"] <= high + 1e-6


def played(family):
    learner = RL2(hidden_size=8, trials=2).learner(family, trainer(), 1)
    tasks = family.draw_tasks(2, "source", learner.rng)
    return learner, learner.player.play(learner.simulator, tasks, learner.rng, sample=True)


def test_a_trial_feeds_back_its_last_action_reward_and_ending():
    _, trials = played(HiddenSign(falls=True))
    assert trials.live.sum(axis=0).tolist() == [6, 2]
    assert trials.episode[:, 0].tolist() == [0, 0, 0, 1, 1, 1]
    _, action, reward, done = trials.inputs[:, 0].T
    assert action == pytest.approx([0, *trials.actions[:-1, 0, 0]])
    assert reward == pytest.approx([0, *trials.rewards[:-1, 0]])
    assert done.tolist() == [0, 0, 0, 1, 0, 0]
    assert trials.returns()[:, 1] == pytest.approx(trials.rewards[:2, 1])


def test_a_whole_trial_in_one_call_equals_step_by_step():
    learner, trials = played(HiddenSign())
    inputs, memory, means = torch.tensor(trials.inputs), None, []
    for step in inputs:
        mean, memory = learner.policy(step[None], memory)
        means.append(mean)
    assert_close(learner.policy(inputs)[0], torch.cat(means))


def test_the_first_epoch_sees_the_policy_that_played():
    learner, trials = played(HiddenSign(falls=True))
    metrics = learner.learn(learner.prepare(trials))
    assert (metrics["kl"], metrics["policy_loss"]) == pytest.approx((0, 0), abs=1e-6)


def test_resuming_is_exact(tmp_path):
    method, family = StackedRL2(trials=2), CheetahDirection(horizon=10, test_trials=2)
    resumed = resumed_history(lambda own: method.learner(family, own, 160), 160, 80, tmp_path / "s")
    assert resumed.records == train(method, family, 160, evaluations=2)[1].records


def test_the_backends_agree(tmp_path):
    pinned = ("--suite", "metarl", "--set", "hidden_size=16", "--set", "epochs=2")
    for backend in ("fabric", "accelerate"):
        assert run(tmp_path / backend, *pinned, "--backend", backend) == 0
    assert scores(tmp_path / "fabric") == scores(tmp_path / "accelerate")
    reported = {
        (row["method"], row["split"], row["metric"]) for row in results(tmp_path / "fabric")
    }
    assert {(name, "shifted", "return") for name in ("ppo", "rl2", "rl2-stacked")} <= reported


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_every_cell_learns_in_bf16(cell, device):
    method = StackedRL2(cell=cell, hidden_size=16, trials=64, lr=0.01)
    _, history = train(method, HiddenSign(), 12_000, precision="bf16", device=device)
    assert history.final_scores()["source"]["return"] > 1.5

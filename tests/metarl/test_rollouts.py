import numpy as np
import pytest
import torch

from meta_rl.envs.walkers import HopperParams
from meta_rl.methods.embedding import SystemIdentification
from meta_rl.methods.memoryless import PPO, Oracle
from meta_rl.methods.rl2 import RL2, StackedRL2
from meta_rl.trials import Sequences
from sign import HiddenSign
from support import assert_close, resumed_history, train, trainer


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_a_piece_of_a_trial_is_replayed_from_the_memory_that_it_was_played_with(cell):
    method = RL2(cell=cell, hidden_size=8, trials=5, rollout_steps=4, initial_log_std=-10)
    learner = method.learner(HiddenSign(fate="fall"), trainer(), 1)
    with torch.no_grad():
        learner.policy.head.weight.mul_(1000)
        for _ in range(3):
            trials = learner.collect()
            batch, pieces = learner.prepare(trials), Sequences(trials.starts, trials.lengths)
            means = pieces.read_in_order(learner.policy, batch.inputs, batch.policy_memory)
            values = pieces.read_in_order(learner.critic, batch.critic_inputs, batch.critic_memory)
            assert_close(means, batch.actions, 1e-3)
            assert_close(values[:, 0], batch.values)
        assert len(trials.rewards) == 20 > len(trials.contexts) > 5
        assert not torch.allclose(pieces.read_in_order(learner.policy, batch.inputs), means)


class SummingCritic(torch.nn.Module):
    """Its value is the sum of the states that it has read in the trial."""

    def forward(self, inputs, memory):
        sums = inputs[..., :1].cumsum(dim=0) + (0 if memory is None else memory)
        return sums, sums[-1]


@pytest.mark.parametrize(
    ("returns", "targets"),
    [
        ("trial", [[3 + 2, 2 + 2, 1 + 2], [1, 2 + 1, 1 + 1]]),
        ("episode", [[2 + 3, 1 + 3, 1 + 2], [1 + 4, 2 + 3, 1 + 3]]),
    ],
)
def test_returns_end_or_bootstrap_in_the_right_places(returns, targets):
    """Rewards are 1. A trial's states are 0, 1, 0, 1, and each time-out ends in an unseen 2."""
    method = RL2(returns=returns, gamma=1, gae_lambda=1, trials=1, rollout_steps=3)
    learner = method.learner(HiddenSign(horizon=2), trainer(), 1)
    learner.critic = SummingCritic()
    learner.return_scale.scaled = lambda rewards, _: np.ones_like(rewards)
    assert [learner.prepare(learner.collect()).value_targets.tolist() for _ in targets] == targets


@pytest.mark.parametrize(
    ("kind", "first", "second", "precision"),
    [
        (PPO, 0, 0, "fp32"),
        (Oracle, 3, 3, "fp32"),
        (RL2, 2, 3, "fp32"),
        (StackedRL2, 2, 3, "bf16"),
        (SystemIdentification, 2, 3, "fp32"),
    ],
)
def test_memory_lasts_across_rollouts_shorter_than_a_trial(kind, first, second, precision):
    method = kind(hidden_size=16, trials=64, lr=0.01, rollout_steps=4, epochs=3, anneal_lr=True)
    learner, history = train(method, HiddenSign(), 12_000, precision=precision)
    scores = history.final_scores()["source"]
    assert (scores["return_episode_1"], scores["return"]) == pytest.approx((first, second), abs=0.4)
    assert learner.policy_optimizer.param_groups[0]["lr"] < 0.001
    logged = {record["metric"] for record in history.records[0] if record["split"] == "train"}
    assert {"entropy", "clip_fraction", "explained_variance"} <= logged


@pytest.mark.parametrize("kind", [PPO, StackedRL2])
def test_resuming_in_mid_trial_is_exact(tmp_path, kind):
    method, task = (
        kind(trials=3, rollout_steps=8, epochs=1),
        HopperParams(horizon=10, test_trials=1),
    )
    resumed = resumed_history(lambda t: method.learner(task, t, 120), 120, 40, tmp_path / "state")
    assert resumed.records == train(method, task, 120, evaluations=2)[1].records

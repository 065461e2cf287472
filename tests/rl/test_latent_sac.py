"""DMA*-SH and PEARL: each on a toy that needs its mechanism, and its mathematics by hand."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch

from rl_adapter.methods.dma_sh import DMASH, SharedBottleneck, average_l1_norm, simplicial_norm
from rl_adapter.methods.pearl import PEARL, natural_parameters, posterior
from sign import HiddenSign, SignSimulator
from support import assert_close, resumed_history, train, trainer
from transferbench.control import View

SMALL = {
    **{"width_scale": 0.125, "batch_size": 64, "envs": 8, "warmup_steps": 200, "gamma": 0.5},
    **{"actor_lr": 3e-3, "critic_lr": 0.01, "temperature_lr": 0.03},
}
TINY = {"width_scale": 0.05, "batch_size": 8, "envs": 2, "warmup_steps": 8}


@dataclass(frozen=True, kw_only=True)
class InvertedMotor(HiddenSign):
    """The state is what the last action paid, so the dynamics reveal the sign too.

    An episode starts at 0. So without memory, its first step is a guess, and 2 is the most to earn.
    """

    def simulator(self, count):
        return MotorSimulator(count, "")


class MotorSimulator(SignSimulator):
    def step(self, ids, actions):
        outcome = super().step(ids, actions)
        return outcome._replace(observation=outcome.reward[:, None])


def last_return(learner):
    return learner.evaluate()[0]["source"]["return"]


def test_dma_sh_finds_an_inverted_motor_and_only_through_its_window():
    method = DMASH(**SMALL, dynamics_lr=3e-3, history_steps=4, kept_share=1)
    learner, _ = train(method, InvertedMotor(), 2000)
    assert last_return(learner) > 2.6
    torch.nn.init.zeros_(learner.dynamics.embedding.weight)
    assert last_return(learner) <= 2


def test_only_the_dynamics_loss_trains_the_shared_weights():
    learner, _ = train(DMASH(**TINY), InvertedMotor(), 20)
    for optimizer in (learner.actor_optimizer, learner.critic_optimizer):
        trained = {id(weight) for group in optimizer.param_groups for weight in group["params"]}
        assert trained.isdisjoint(map(id, learner.dynamics.parameters()))
    assert not [*learner.actor.blocks.parameters(), *learner.critics.blocks.parameters()]
    assert learner.dynamics.lstm.weight_hh_l0.grad.any()


def test_the_norms_and_the_bottleneck_by_hand():
    assert average_l1_norm(torch.tensor([[1.0, -3], [0, 0]])).tolist() == [[0.5, -1.5], [0, 0]]
    logits = torch.tensor([1.0, 1, 2, 4, 5, 5, 5, 5]).log()
    assert_close(simplicial_norm(logits), torch.tensor([1.0, 1, 2, 4, 2, 2, 2, 2]) / 8)
    # W₁ = (1, 1), b₁ = -1, W₂ = (2, -3) and b₂ = (0, 1), so h = (1, 2) gets (4, -5) added.
    block = SharedBottleneck(2, 1)
    weights = block.generate(torch.tensor([[[1.0, 1, -1, 2, -3, 0, 1]]]))
    assert block(torch.tensor([[[[1.0, 2]]]]), weights).flatten().tolist() == [5, 0]


def view(state, step, episode=0):
    row = np.array([[float(state)]])
    return View(row, row[:, :0], row / 10, row[0], np.array([episode]), np.array([step]))


def test_the_window_is_read_evenly_and_never_spans_a_reset():
    learner = DMASH(**TINY, history_steps=5, kept_share=0.6).learner(HiddenSign(), trainer(), 20)
    agent, read, shared_weights = learner.agent(), [], learner.dynamics.shared_weights

    def spy(windows):
        read.append(windows[:, 0, 0].tolist())
        return shared_weights(windows)

    learner.dynamics.shared_weights = spy
    for step in range(8):
        agent.act(view(step + 1, step))
    agent.act(view(50, 0, episode=1))
    agent.act(view(60, 0))
    assert read[:2] == [[0, 0, 0], [1, 1, 1]]
    assert read[-3:] == [[3, 5, 7], [3, 5, 7], [0, 0, 0]]


def test_pearl_explores_for_an_episode_and_then_knows_the_sign():
    method = PEARL(**SMALL | {"envs": 4}, context_steps=8, kl_weight=0.001)
    learner, history = train(method, HiddenSign(horizon=8), 1600)
    scores = history.final_scores()["source"]
    assert abs(scores["return_episode_1"]) < 3 < 5 < scores["return"]
    torch.nn.init.zeros_(learner.encoder[-1].weight)
    assert abs(last_return(learner)) < 3


def test_the_product_of_gaussians_by_hand():
    """N(1, 1) · N(4, 1/2) has precision 3, and mean (1 + 8) / 3."""
    factors = natural_parameters(torch.tensor([[1.0], [4]]), torch.tensor([[1.0], [0.5]]))
    assert torch.cat(posterior(factors.sum(dim=0))).tolist() == pytest.approx([3, 1 / 3])
    assert torch.cat(posterior(factors[:0].sum(dim=0))).tolist() == [0, 1]


def test_pearls_kl_term_by_hand():
    """Every factor is N(2, 1), and a posterior rests on one, in each of 5 entries."""
    learner, _ = train(PEARL(**TINY, context_steps=1), HiddenSign(), 20)
    with torch.no_grad():
        learner.encoder[-1].weight.zero_()
        learner.encoder[-1].bias.copy_(torch.tensor([2.0] * 5 + [math.log(math.e - 1)] * 5))
    assert learner.update(20).metrics["belief_kl"].item() == pytest.approx(5 * 2**2 / 2)


@pytest.mark.parametrize(("episodes", "draws"), [(2, 1), (1, 3)])
def test_pearl_keeps_a_draw_for_an_episode_unless_there_is_no_other(episodes, draws):
    agent, latents = PEARL(**TINY).learner(HiddenSign(episodes=episodes), trainer(), 9).agent(), []
    for step in range(3):
        agent.act(view(step, step))
        latents.append(agent.memory["latent"][0, 0])
    assert len(set(latents)) == draws


@pytest.mark.parametrize("kind", [DMASH, PEARL])
def test_resuming_is_exact(tmp_path, kind):
    method, task = kind(**TINY, replay_size=20), InvertedMotor(test_trials=2)
    resumed = resumed_history(lambda t: method.learner(task, t, 48), 48, 32, tmp_path / "s")
    assert resumed.records == train(method, task, 48, evaluations=2)[1].records

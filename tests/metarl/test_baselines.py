"""RMA, VariBAD and MAML: each on a toy that needs its mechanism, and its mathematics by hand."""

import math

import numpy as np
import pytest
import torch

from meta_rl.envs.point import PointGoal
from meta_rl.methods.maml import MAML, support_advantages
from meta_rl.methods.memoryless import PPO
from meta_rl.methods.rma import RMA, Student, histories_at
from meta_rl.methods.varibad import VariBAD, sequential_kl, standardised
from meta_rl.player import collect
from meta_rl.trials import Sequences
from sign import HiddenButton, HiddenSign
from support import assert_close, resumed_history, train, trainer
from transferbench import UsageError
from transferbench.planning.plan import plan
from transferbench.planning.request import Request
from transferbench.registry import discover

SMALL = {"hidden_size": 16, "trials": 64, "lr": 0.01}
TINY = {"hidden_size": 8, "trials": 4, "epochs": 1}


def returns(history):
    scores = history.final_scores()["source"]
    return scores["return_episode_1"], scores["return"]


def test_no_fixed_policy_earns_anything_under_a_hidden_sign():
    assert returns(train(PPO(**SMALL), HiddenSign(), 4000)[1]) == pytest.approx((0, 0), abs=1e-6)


def test_rma_finds_the_sign_in_one_step_and_only_through_its_module():
    adaptation = {"adaptation_lr": 0.003, "adaptation_share": 0.5}
    learner, history = train(RMA(**SMALL, **adaptation, history_steps=4), HiddenSign(), 10_000)
    assert returns(history) == pytest.approx((2, 3), abs=0.3)
    torch.nn.init.zeros_(learner.module.head.weight)
    assert learner.evaluate()[0]["source"]["return"] == pytest.approx(0, abs=1e-6)


def test_rma_freezes_its_policy_for_the_last_share_of_the_budget():
    learner = RMA(**TINY).learner(HiddenSign(), trainer(), 96)  # Four batches of 24 steps.
    assert all("policy_loss" in learner.update(step).metrics for step in (0, 24, 48))
    frozen = {name: weight.clone() for name, weight in learner.teacher.policy.state_dict().items()}
    assert set(learner.update(72).metrics) == {"adaptation_loss"}
    assert_close(learner.teacher.policy.state_dict(), frozen, 0)


def test_rma_trains_both_phases_on_the_smallest_budget():
    update = RMA(**TINY).learner(HiddenSign(), trainer(), 1).update(0)
    assert update.env_steps == 48
    assert {"policy_loss", "adaptation_loss"} <= set(update.metrics)


def test_rma_regresses_on_the_histories_that_it_acted_on():
    learner = RMA(**TINY, history_steps=3).learner(HiddenSign(), trainer(), 96)
    student = Student(learner, np.random.default_rng(0))
    trials = collect(student, learner.lanes, 0)
    # The state counts an episode's steps. These rows are the second trial's third and second.
    states = histories_at(trials, np.array([8, 7]), 3)[..., 0]
    assert np.allclose(states.T, [[2, 1, 0], [1, 0, 0]])
    assert not histories_at(trials, np.array([7]), 3)[2].any()
    assert np.array_equal(histories_at(trials, np.flatnonzero(trials.last), 3), student.memory)


@pytest.mark.parametrize("rollout_steps", [None, 6])
def test_varibad_finds_the_sign_in_one_step_and_only_through_its_belief(rollout_steps):
    vae = {"vae_lr": 0.005, "elbo_terms": 4, "decoded_steps": 4, "vae_trials": 32}
    method = VariBAD(**SMALL, **vae, rollout_steps=rollout_steps)
    learner, history = train(method, HiddenSign(), 12_000)
    assert returns(history) == pytest.approx((2, 3), abs=0.3)
    # Without the sign, the squared error of a standardised reward is 1 at each of 6 steps.
    assert learner.elbo_terms(*learner.buffer.draw(64, learner.rng))["reconstruction_loss"] < 3
    torch.nn.init.zeros_(learner.vae.encoder.head.weight)
    assert learner.evaluate()[0]["source"]["return"] == pytest.approx(0, abs=1e-6)


def test_each_belief_is_held_to_the_one_before():
    means, variances = torch.tensor([1.0, 3.0, 3.0]), torch.tensor([4.0, 1.0, 1.0])
    expected = [(4 + 1 - 1 - math.log(4)) / 2, (1 / 4 + 4 / 4 - 1 + math.log(4)) / 2, 0]
    found = sequential_kl(means.view(3, 1, 1), variances.log().view(3, 1, 1))
    assert found.flatten().tolist() == pytest.approx(expected)


def test_a_change_of_state_that_is_constant_is_no_target():
    changes = torch.tensor([[1.0, 5.0], [5.0, 5.000001]])
    assert_close(standardised(changes), torch.tensor([[-1.0, 0], [1, 0]]), 1e-3)


def test_the_vae_rebuilds_the_beliefs_that_ppo_acted_on_and_ppo_never_trains_it():
    learner = VariBAD(**TINY, vae_updates=0).learner(HiddenSign(), trainer(), 24)
    weights = {name: weight.clone() for name, weight in learner.vae.state_dict().items()}
    learner.update(0)
    assert_close(learner.vae.state_dict(), weights, 0)
    trials = learner.collect()  # The buffer holds one batch, so these replace the first.
    steps = learner.buffer.steps(24 + trials.starts + np.arange(6)[:, None])
    mean, log_variance = learner.beliefs(steps).transpose(0, 1).flatten(0, 1).chunk(2, dim=1)
    rebuilt = torch.cat([mean, (log_variance / 2).exp()], dim=1)
    assert_close(rebuilt, torch.tensor(trials.inputs[:, :10]))


@pytest.mark.parametrize(("inner_lr", "second"), [(0.1, 10), (0, 0)])
def test_maml_finds_the_sign_by_its_gradient_step(inner_lr, second):
    method = MAML(**SMALL, inner_lr=inner_lr, inner_gamma=0.5)
    _, history = train(method, HiddenSign(horizon=10), 20_000)
    assert returns(history) == pytest.approx((0, second), abs=1)


def test_a_supports_advantages_by_hand():
    """Rewards 3, 0, 0 less their mean are 2, -1, -1, and return 1.25, -1.5 and -1."""
    rewards, support = np.array([[9.0, 3, 0, 0, 9]]).T, np.array([[0, 1, 1, 1, 0]], bool).T
    expected = np.array([0, 1.25, -1.5, -1, 0]) / math.sqrt(4.8125 / 3) / 3
    assert support_advantages(rewards, support, 0.5)[:, 0] == pytest.approx(expected)


def test_the_inner_step_and_its_second_derivative_by_hand():
    """Two steps that each took action ±1 and were paid the same, under a policy N(b, 2²).

    The gradient of b is mean(A · (a - b)) / 4, and so the derivative of b' by b is
    1 - α · mean(A) / 4. The advantages A are (1, -1) at γ = 0, and (0, -√2) at γ = 1.
    """
    inputs = torch.tensor([[0.0, 0, 0, 0], [0, 1, 1, 0], [0, -1, -1, 0]])[:, None]
    for gamma, bias, slope in [(0, 0.1, 1), (1, 0.1 * 0.5**0.5, 1 + 0.1 * 0.5**0.5)]:
        method = MAML(inner_lr=0.4, inner_gamma=gamma, initial_log_std=math.log(2))
        policy = method.policy(HiddenSign())
        torch.nn.init.zeros_(policy.head.weight)
        adapted = policy.adapted(policy.initial_weights(1), inputs, np.ones((2, 1), bool))[-1]
        assert adapted.item() == pytest.approx(bias)
        assert torch.autograd.grad(adapted, policy.head.bias)[0].item() == pytest.approx(slope)


@pytest.mark.parametrize("task", [HiddenSign(horizon=5, fate="fall"), HiddenButton(horizon=5)])
def test_training_repeats_the_gradient_steps_that_the_player_took(task):
    method = MAML(**TINY, inner_steps=3, support_steps=3, inner_lr=0.5)
    learner = method.learner(task, trainer(), 100)
    player, lanes, played = learner.player(learner.rng), learner.lanes, []
    act_on = player.act_on

    def spy(inputs, new_trial):
        actions = act_on(inputs, new_trial)
        played.extend(player._outputs[lanes.live].tolist())
        return actions

    player.act_on = spy
    trials = collect(player, lanes, 0)
    inputs = torch.tensor(trials.inputs)
    replayed = Sequences(trials.starts, trials.lengths).read(learner.policy, inputs)
    assert replayed.abs().max() > 0.1  # Before a gradient step, outputs are close to 0.
    assert_close(replayed.sort(dim=0).values, torch.tensor(played).sort(dim=0).values)


def test_maml_refuses_short_rollouts():
    with pytest.raises(UsageError, match="whole trials"):
        MAML(rollout_steps=8).check(HiddenSign())


def test_the_ants_short_rollouts_leave_maml_out():
    methods = ("maml", "varibad")
    request = Request(suite="metarl", experiment="ant-goal", preset="quick", methods=methods)
    recipes = (run.recipe for run in plan(request, discover()))
    assert {r.name: r.method.rollout_steps for r in recipes} == {"maml": None, "varibad": 32}


@pytest.mark.parametrize(
    ("method", "stop"),
    [
        (RMA(**TINY, adaptation_share=0.5), 120),
        (RMA(**TINY, rollout_steps=4, adaptation_share=0.5), 48),
        (VariBAD(**TINY, vae_updates=1, vae_buffer_steps=50), 120),
        (VariBAD(**TINY, vae_updates=1, rollout_steps=4), 100),
        (MAML(**TINY), 80),
    ],
)
def test_resuming_is_exact(tmp_path, method, stop):
    task = PointGoal(horizon=5, test_trials=2)
    resumed = resumed_history(lambda t: method.learner(task, t, 160), 160, stop, tmp_path / "s")
    assert resumed.records == train(method, task, 160, evaluations=2)[1].records

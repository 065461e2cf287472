import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Categorical, Normal
from torch.nn.utils import clip_grad_norm_
from torch.optim import Adam

from meta_rl.envs.maze import Maze
from rl_adapter.envs.cartpole import CartPole
from rl_adapter.envs.ode import ODE
from rl_adapter.methods.adapter import Adapter, PPOAdapter
from rl_adapter.methods.cgate import PPOCGate
from rl_adapter.methods.plain import PPOConcat, PPOUnaware
from rl_adapter.rollouts import GroupedLanes
from sign import HiddenButton, HiddenSign
from support import DEVICES, assert_close, fit, resumed_history, train, trainer
from transferbench import UsageError

SMALL = {"width_scale": 0.1, "lanes": 6, "rollout_steps": 8, "epochs": 2, "minibatches": 2}
POLE = CartPole(horizon=12, test_axes=((9.8,), (1,), (0.1,), (2,), (10,)), test_episodes=1)
MAZE = Maze(horizon=5, test_trials=2)


def plain_step(policy, critic, optimizer, batch, contexts):
    """One step of textbook PPO for one seed, in which every row generates its own weights."""
    states, actions, old_log_probs, advantages, targets = (
        x.flatten(1, 2)[:, :, None] for x in batch
    )
    contexts = contexts.repeat_interleave(batch.states.shape[2], dim=1)
    outputs = policy.actor(states, policy.actor.condition(contexts))[0]
    if policy.discrete:
        choice = Categorical(logits=outputs)
        log_probs, entropy = choice.log_prob(actions.argmax(-1)), choice.entropy()
    else:
        normal = Normal(outputs, policy.log_std.exp())
        log_probs, entropy = normal.log_prob(actions).sum(-1), normal.entropy().sum(-1)
    ratio = (log_probs[..., None] - old_log_probs).exp()
    objective = torch.minimum(ratio * advantages, ratio.clamp(0.99, 1.01) * advantages).mean()
    values = critic(states, states[..., :0], critic.condition(contexts))
    optimizer.zero_grad()
    (0.5 * ((values - targets) ** 2).mean() - objective - 0.1 * entropy.mean()).backward()
    for network in (policy, critic):
        clip_grad_norm_(network.parameters(), 0.05)
    optimizer.step()
    return {"entropy": entropy.mean(), "clip_fraction": ((ratio - 1).abs() > 0.01).float().mean()}


@pytest.mark.parametrize(("kind", "task"), [(PPOAdapter, POLE), (PPOCGate, MAZE)])
def test_the_update_matches_the_written_out_one(kind, task):
    method = kind(**SMALL, clip=0.01, entropy_weight=0.1, max_grad_norm=0.05, lr=0.01)
    learner = method.learner(task, trainer(), 1000)
    policy, critic = copy.deepcopy((learner.policy, learner.critic))
    optimizer = Adam([*policy.parameters(), *critic.parameters()], 0.01, eps=1e-5)
    contexts = torch.tensor(learner.lanes.shown)
    batch, _ = learner.prepare(learner.collect(contexts), contexts)
    for minibatch in 2 * learner.minibatches(batch):
        logged = learner.learn(minibatch, contexts)
        expected = plain_step(policy, critic, optimizer, minibatch, contexts)
        assert_close({name: logged[name][0] for name in expected}, expected)
    assert expected["clip_fraction"] > 0
    assert_close(learner.policy.state_dict(), policy.state_dict(), 1e-4)
    assert_close(learner.critic.state_dict(), critic.state_dict(), 1e-4)


def test_time_outs_and_the_end_of_a_rollout_bootstrap_and_falls_do_not():
    """Rewards are 1 and a state is worth 10 times its step. One lane falls at once every time."""
    method = PPOConcat(lanes=2, rollout_steps=4, gamma=1, gae_lambda=1, scale_states=False)
    learner = method.learner(HiddenSign(fate="fall"), trainer(), 1)
    learner.values = lambda states, _: 10 * states
    learner.return_scale.scaled = lambda rewards, _: np.ones_like(rewards)
    contexts = torch.tensor(learner.lanes.shown)
    batch, _ = learner.prepare(learner.collect(contexts), contexts)
    assert batch.value_targets.view(2, 4).tolist() == [[33, 32, 31, 11], [1, 1, 1, 1]]


@pytest.mark.parametrize(
    "task",
    [
        ODE(horizon=5),
        ODE(horizon=5, train_ranges=((1, 5),)),
        ODE(horizon=5, train_contexts=tuple(range(1, 10))),
    ],
)
def test_every_lane_plays_the_context_that_its_group_is_shown(task):
    lanes, seen = GroupedLanes(task, trainer([0, 1]).rngs, 4, 3), set()
    for _ in range(8):
        lanes.renew_contexts()
        rollout = lanes.play(lambda *_: np.tile([0.01, 0], (2, 12, 1)), 3)
        moves = (rollout.next_observations - rollout.observations).reshape(3, 2, 4, 3)
        assert moves == pytest.approx(np.broadcast_to(0.05 * lanes.shown, moves.shape))
        seen.update(lanes.shown[0].ravel().tolist())
    assert len(seen) > 12 if task.train_ranges else len(seen) == len(task.train_contexts)


@pytest.mark.parametrize(
    ("kind", "task"),
    [(PPOAdapter, replace(POLE, train_noise=0.1)), (PPOConcat, POLE), (PPOCGate, MAZE)],
)
def test_a_stacked_seed_trains_as_it_does_alone(kind, task):
    (alone, history), (stacked, histories) = (
        train(kind(**SMALL), task, 150, seeds) for seeds in ([4], [3, 4, 5])
    )
    assert_close(stacked.model_state(1), alone.model_state(0), 1e-4)
    logged = [[record["value"] for record in r] for r in (history.records[0], histories.records[1])]
    assert logged[0] == pytest.approx(logged[1], abs=1e-4)
    with pytest.raises(AssertionError):
        assert_close(stacked.model_state(0), alone.model_state(0), 1e-4)


@pytest.mark.parametrize("task", [POLE, MAZE])
def test_a_diverged_seed_fails_alone(task):
    method, pair = PPOAdapter(**SMALL), trainer([0, 1])
    learner = method.learner(task, pair, 100)
    learner.policy.actor.first.weight.data[0] = torch.nan
    history = fit(pair, learner, 100, evaluations=0)
    assert "diverged" in history.failures[0]
    assert history.failures[1] is None
    assert_close(learner.model_state(1), train(method, task, 100, [1])[0].model_state(0), 1e-4)


@pytest.mark.parametrize("task", [POLE, MAZE])
def test_resuming_is_exact_and_a_finished_seed_repeats_its_scores(tmp_path, task):
    method = PPOAdapter(**SMALL)
    resumed = resumed_history(
        lambda fresh: method.learner(task, fresh, 240), 240, 90, tmp_path / "state", seeds=[0, 1]
    )
    learner, history = train(method, task, 240, [0, 1], evaluations=2)
    assert resumed.records == history.records
    reloaded = method.learner(task, trainer([1]), 240)
    reloaded.load_model_state(learner.model_state(1))
    assert reloaded.evaluate() == [history.final_scores(1)]


def sign_return(kind, task, **options):
    """Of three steps that each pay up to 1, if the context says which way to push."""
    method = kind(lanes=32, rollout_steps=6, lr=0.005, gamma=0, epochs=2)
    _, history = train(method, task(test_trials=2), 2500, seeds=(0, 1), **options)
    return np.mean([history.final_scores(index)["source"]["return"] for index in (0, 1)])


@pytest.mark.parametrize("task", [HiddenSign, HiddenButton])
@pytest.mark.parametrize(
    ("kind", "best"), [(PPOUnaware, 0), (PPOConcat, 3), (PPOCGate, 3), (PPOAdapter, 3)]
)
def test_it_learns_what_needs_the_context_only_when_told(kind, best, task):
    assert sign_return(kind, task) == pytest.approx(best, abs=0.3)


@pytest.mark.parametrize("device", DEVICES)
def test_it_learns_in_bf16_and_under_accelerate(device):
    options = {"precision": "bf16", "backend": "accelerate", "device": device}
    assert sign_return(PPOAdapter, HiddenSign, **options) > 2.7


def test_its_networks_are_those_of_sac_without_log_std_and_action():
    sac, ppo = Adapter().actor(POLE), PPOAdapter(width_scale=1).policy(POLE).actor
    shapes = [{name: p.shape for name, p in actor.named_parameters()} for actor in (sac, ppo)]
    assert type(sac) is type(ppo)
    assert {name: s for name, s in shapes[0].items() if "log_std" not in name} == shapes[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"state_inputs": 5}, "size of an observation"), ({"minibatches": 17}, r"context \(16\)")],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        PPOAdapter(**SMALL | settings).check(POLE)

import copy
from dataclasses import replace

import pytest
import torch
from torch.distributions import Normal
from torch.optim import Adam

from rl_adapter.envs.ant import Ant
from rl_adapter.envs.cartpole import CartPole
from rl_adapter.envs.ode import ODE
from rl_adapter.methods.adapter import Adapter
from rl_adapter.methods.flap import FLAP
from rl_adapter.methods.plain import Concat, Unaware
from support import DEVICES, assert_close, fit, resumed_history, train, trainer

SMALL = {"width_scale": 0.1, "batch_size": 16, "warmup_steps": 20}
SHORT = ODE(horizon=5, test_axes=((-2, 0, 2),))


class PlainSAC:
    """The paper's update for one seed, written out: every row generates its own weights."""

    def __init__(self, learner):
        self.actor, self.critics, self.targets = copy.deepcopy(
            (learner.actor, learner.critics, learner.targets)
        )
        self.log_alpha = torch.zeros((), requires_grad=True)
        self.actor_adam = Adam(self.actor.parameters(), 3e-4)
        self.critic_adam = Adam(self.critics.parameters(), 1e-3)
        self.alpha_adam = Adam([self.log_alpha], 1e-3)

    def act(self, state, context, noise):
        outputs = self.actor(state[None, :, None], self.actor.condition(context[None]))
        mean, raw = (output[0, :, 0] for output in outputs)
        gaussian = Normal(mean, (-5 + 3.5 * (raw.tanh() + 1)).exp())
        drawn = mean + gaussian.scale * noise
        action = drawn.tanh()
        return action, (gaussian.log_prob(drawn) - (1 - action**2 + 1e-6).log()).sum(dim=1)

    def q(self, twins, state, action, context):
        state, action, context = (torch.stack([x, x]) for x in (state, action, context))
        return twins(state[:, :, None], action[:, :, None], twins.condition(context))[:, :, 0, 0]

    def step(self, optimizer, loss):
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    def learn(self, batch, with_actor):
        real = batch.weight > 0
        s, a, r, next_s, terminal = (column[real] for column in batch[1:6])
        c, noise = batch.context[real.nonzero(as_tuple=True)[:2]], batch.noise[:, real]
        with torch.no_grad():
            action, log_prob = self.act(next_s, c, noise[0])
            value = self.q(self.targets, next_s, action, c).min(dim=0).values
            target = r + 0.99 * (1 - terminal) * (value - self.log_alpha.exp() * log_prob)
        self.step(self.critic_adam, ((self.q(self.critics, s, a, c) - target) ** 2).mean(1).sum())
        for first in (1, 3) if with_actor else ():
            action, log_prob = self.act(s, c, noise[first])
            value = self.q(self.critics, s, action, c).min(dim=0).values
            self.step(self.actor_adam, (self.log_alpha.exp().item() * log_prob - value).mean())
            log_prob = self.act(s, c, noise[first + 1])[1].detach()
            self.step(self.alpha_adam, (-self.log_alpha * (log_prob - a.shape[1])).mean())
        for old, new in zip(self.targets.parameters(), self.critics.parameters(), strict=True):
            old.data = 0.995 * old.data + 0.005 * new.data


@pytest.mark.parametrize("task", [SHORT, CartPole(test_episodes=1, train_noise=0.1)])
@pytest.mark.parametrize("method", [Adapter, Concat])
def test_the_update_matches_the_written_out_one(method, task):
    learner = method(**SMALL, envs=16, sampling="uniform").learner(task, trainer(), 1000)
    for _ in range(40):
        learner.collector.step(learner.collector.random_actions())
    plain = PlainSAC(learner)
    for step in range(6):
        batch = learner.sample(draws=5)
        learner.learn(batch, with_actor=step % 2 == 0)
        plain.learn(batch, with_actor=step % 2 == 0)
    for name in ("actor", "critics", "targets"):
        assert_close(getattr(learner, name).state_dict(), getattr(plain, name).state_dict())
    assert_close(learner.log_temperature[0].squeeze(), plain.log_alpha)


@pytest.mark.parametrize(
    "method",
    [Adapter(**SMALL), Adapter(**SMALL, sampling="uniform"), FLAP(**SMALL, round_steps=5)],
)
def test_a_stacked_seed_trains_as_it_does_alone(method):
    alone, stacked = (train(method, SHORT, 60, seeds)[0] for seeds in ([4], [3, 4, 5]))
    assert_close(stacked.model_state(1), alone.model_state(0))
    with pytest.raises(AssertionError):
        assert_close(stacked.model_state(0), alone.model_state(0))


def test_a_diverged_seed_fails_alone():
    method, pair = Adapter(**SMALL), trainer([0, 1])
    learner = method.learner(SHORT, pair, 60)
    learner.actor.first.weight.data[0] = torch.nan
    history = fit(pair, learner, 60)
    assert "diverged" in history.failures[0]
    assert history.failures[1] is None
    assert_close(learner.model_state(1), train(method, SHORT, 60, [1])[0].model_state(0))


def test_evaluation_does_not_disturb_training():
    task = replace(SHORT, train_noise=0.1, test_noise=0.1)
    rare, often = (train(Adapter(**SMALL), task, 40, evaluations=n)[0] for n in (0, 10))
    assert_close(rare.model_state(0), often.model_state(0), tolerance=0)


@pytest.mark.parametrize(
    ("method", "task"),
    [
        (Adapter(**SMALL, envs=2, replay_size=30), SHORT),
        (FLAP(**SMALL, round_steps=4), SHORT),
        (Concat(**SMALL), Ant(horizon=25, test_axes=((5.0,),), test_episodes=1)),
    ],
)
def test_resuming_is_exact(tmp_path, method, task):
    resumed = resumed_history(
        lambda fresh: method.learner(task, fresh, 60), 60, 37, tmp_path / "state", seeds=[0, 1]
    )
    assert resumed.records == train(method, task, 60, [0, 1], evaluations=2)[1].records


def sign_task_score(method, **options):
    """Only the context says which way to push. Knowing it earns up to 1, and guessing 0.525."""
    task = ODE(train_contexts=(-1.5, 1.5), test_axes=((-1.5, 1.5),), divisor=(1.5,), horizon=1)
    rates = {"actor_lr": 1e-3, "critic_lr": 3e-3, "temperature_lr": 1e-2, "gamma": 0.0}
    small = method(width_scale=0.25, batch_size=64, envs=8, warmup_steps=2000, **rates)
    _, history = train(small, task, 10_000, seeds=range(3), **options)
    return sum(history.final_scores(index)["source"]["aer"] for index in range(3)) / 3


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_adapter_learns_what_needs_the_context(precision, device):
    assert sign_task_score(Adapter, precision=precision, device=device) > 0.7


def test_an_unaware_policy_cannot():
    assert sign_task_score(Unaware) < 0.53


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("method", "setting"),
    [
        (Adapter(**SMALL), "capture"),
        (Adapter(**SMALL), "compile"),
        (Adapter(**SMALL | {"batch_size": 160}, sampling="uniform"), "capture"),
        (FLAP(**SMALL, round_steps=5), "capture"),
    ],
)
def test_the_captured_update_matches_the_eager_one(method, setting):
    eager, captured = (
        train(variant, SHORT, 80, [0, 1], device="cuda")[0]
        for variant in (method, replace(method, **{setting: True}))
    )
    assert_close(captured.model_state(0), eager.model_state(0), tolerance=1e-3)

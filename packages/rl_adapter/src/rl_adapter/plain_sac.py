"""SAC's update for the plain networks, with its gradients written out instead of by autograd.

It takes the steps of `SACLearner.learn_by_autograd`, on the same parameters and optimisers, so a
checkpoint is the same with either. Tensors are `[seeds, size, rows]`, as `Backprop` takes them.
In the equations, w is a row's weight, α the temperature and Σ a sum over the rows.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rl_adapter.actor_critic import ActorCritic, Batch
from rl_adapter.conditioning.plain import as_columns, plain_layers
from rl_adapter.networks import LOG_STD_SCALE, SQUASH_EPSILON, log_std_of, sample_action
from transferbench.nn.backprop import Backprop, can_write_out


class _Draw(NamedTuple):
    action: Tensor
    log_prob: Tensor


class PlainUpdate:
    """Build it only for a learner that it `suits`."""

    @staticmethod
    def suits(learner: ActorCritic) -> bool:
        networks = (learner.actor, learner.critics)
        return all(can_write_out(learner.trainer, plain_layers(network)) for network in networks)

    def __init__(self, learner: ActorCritic) -> None:
        self._learner = learner
        self._actor, self._critics, self._targets = (
            Backprop(plain_layers(network))
            for network in (learner.actor, learner.critics, learner.targets)
        )

    @torch.no_grad()
    def __call__(self, batch: Batch, with_actor: bool) -> dict[str, Tensor]:
        learner = self._learner
        weight, noise = _by_row(batch.weight), batch.noise.flatten(2, 3)
        states = as_columns(learner.critics, batch.observation, batch.context)
        metrics = {"critic_loss": self._step_critics(batch, states, weight, noise[0])}
        if with_actor:
            actor_states = as_columns(learner.actor, batch.observation, batch.context)
            policy = self._actor.forward(actor_states)
            for actor_noise, temperature_noise in (noise[1:3], noise[3:5]):
                loss = self._step_actor(policy, states, weight, actor_noise)
                # The temperature's draw and the next actor step share this forward pass.
                policy = self._actor.forward(actor_states)
                self._step_temperature(_draw(policy, temperature_noise).log_prob, weight)
            metrics |= {"actor_loss": loss, "temperature": learner.temperature.flatten()}
        learner.update_targets()
        return metrics

    @torch.no_grad()
    def noisy_actions(self, contexts: Tensor, observations: Tensor, noise: Tensor) -> Tensor:
        """As in `ActorCritic`, but without the log-probabilities, which acting has no use for."""
        states = as_columns(self._learner.actor, observations.unsqueeze(2), contexts)
        mean, raw_log_std = self._actor.forward(states).mT.chunk(2, dim=-1)
        return torch.addcmul(mean, log_std_of(raw_log_std).exp(), noise.squeeze(2)).tanh()

    def _step_critics(self, batch: Batch, states: Tensor, weight: Tensor, noise: Tensor) -> Tensor:
        """L = Σ w (Q - y)² for each twin, so ∂L/∂Q = 2 w (Q - y).

        The target is y = r + γ (1 - terminal) (min Q'(s', a') - α log π(a' | s')).
        """
        learner, upcoming = self._learner, (batch.next_observation, batch.context)
        draw = _draw(self._actor.forward(as_columns(learner.actor, *upcoming)), noise)
        q = _twin_q(self._targets, as_columns(learner.critics, *upcoming), draw.action)
        value = q.amin(dim=1, keepdim=True) - learner.temperature * draw.log_prob
        discount = learner.method.gamma * (1 - _by_row(batch.terminal))
        target = _by_row(batch.reward) + discount * value
        error = _twin_q(self._critics, states, batch.action.flatten(1, 2).mT) - target
        weighted = weight * error
        self._critics.set_gradients(_by_twin(2 * weighted))
        learner.critic_optimizer.step()
        return (weighted * error).sum(dim=(1, 2))

    def _step_actor(self, policy: Tensor, states: Tensor, weight: Tensor, noise: Tensor) -> Tensor:
        """L = Σ w (α log π - min Q), at the action a = tanh(μ + σ ε).

        There, log π = constant - log σ - log(1 - a²), and so
            ∂L/∂a = w α 2a / (1 - a²) - w ∂min Q/∂a
            ∂L/∂μ = (1 - a²) ∂L/∂a
            ∂L/∂log σ = σ ε ∂L/∂μ - w α
        """
        action, log_prob = _draw(policy, noise)
        entropy_weight = weight * self._learner.temperature
        q = _twin_q(self._critics, states, action)
        lower = q.amin(dim=1, keepdim=True)
        is_lower = q == lower
        for_q = -weight * is_lower / is_lower.sum(dim=1, keepdim=True)  # Equal twins share it.
        by_twin = self._critics.input_gradient(_by_twin(for_q), slice(states.shape[1], None))
        squash_slope = 1 - action.square()
        for_action = entropy_weight * 2 * action / (1 + SQUASH_EPSILON - action.square())
        for_mean = squash_slope * (for_action + by_twin.unflatten(0, (-1, 2)).sum(dim=1))
        raw_log_std = policy.chunk(2, dim=1)[1]
        for_log_std = for_mean * log_std_of(raw_log_std).exp() * noise.mT - entropy_weight
        for_raw_log_std = for_log_std * LOG_STD_SCALE * (1 - raw_log_std.tanh().square())
        self._actor.set_gradients(torch.cat([for_mean, for_raw_log_std], dim=1))
        self._learner.actor_optimizer.step()
        return (entropy_weight * log_prob - weight * lower).sum(dim=(1, 2))

    def _step_temperature(self, log_prob: Tensor, weight: Tensor) -> None:
        """L = -log α Σ w (log π + target entropy), and the target is minus the action's size."""
        learner = self._learner
        shortfall = log_prob - learner.task.action_size
        learner.log_temperature[0].grad = -(weight * shortfall).sum(dim=2, keepdim=True)
        learner.temperature_optimizer.step()


def _draw(policy: Tensor, noise: Tensor) -> _Draw:
    """`policy` holds the means and then the raw log σ. `noise` is `[seeds, rows, size]`."""
    mean, raw_log_std = policy.mT.chunk(2, dim=-1)
    action, log_prob = sample_action(mean, raw_log_std, noise)
    return _Draw(action.mT, log_prob.unsqueeze(1))


def _twin_q(critics: Backprop, states: Tensor, action: Tensor) -> Tensor:
    """Q as `[seeds, 2, rows]`."""
    inputs = torch.cat([states, action], dim=1).repeat_interleave(2, dim=0)
    return critics.forward(inputs).view(len(states), 2, -1)


def _by_twin(values: Tensor) -> Tensor:
    """`[seeds, 2, rows]` as the critics' outputs, `[seeds × 2, 1, rows]`."""
    return values.reshape(-1, 1, values.shape[2])


def _by_row(values: Tensor) -> Tensor:
    """`[seeds, groups, rows]` as `[seeds, 1, groups × rows]`."""
    return values.reshape(len(values), 1, -1)

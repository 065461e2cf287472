"""PPO (Schulman et al., 2017) that is told the context, on short rollouts and with seeds stacked.

It trains the networks that SAC does. The actor has no log σ output, and the critic no action input.
Every seed has its own data, scales and gradient norm, so none affects another.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam

from rl_adapter.networks import Conditioning, ContextNetwork, Sizes
from rl_adapter.plain_ppo import PlainPasses
from rl_adapter.policies import Policy
from rl_adapter.rollouts import GroupedLanes, Rollout, group_count
from transferbench import Learner, Range, Trainer, Update, UsageError, setting
from transferbench.control import ControlLearner, ControlMethod, ControlTask, Need, Part, View
from transferbench.control.advantages import estimate_advantages
from transferbench.control.grouped import GroupedAgent
from transferbench.control.scaling import Moments, ReturnScale
from transferbench.control.simulator import Array
from transferbench.control.surrogate import clipped_surrogate, explained_variance, set_rate
from transferbench.interfaces import Stateful
from transferbench.nn import stack
from transferbench.nn.stacked import clip_member_norms, member_state
from transferbench.training.memory import parameter_bytes

# The arrays of [rows, width] that a pass over a whole rollout holds at once, with room to spare.
_ACTIVATION_ARRAYS = 12


@dataclass(frozen=True, kw_only=True)
class ContextPPO(ControlMethod):
    """A method adds its `conditioning`. The rate falls linearly from `lr` to zero.

    An update follows `rollout_steps` in each of `lanes` environments. Those play at most
    `batch_contexts` contexts at a time, and are rounded up so that each context has equally many.
    With `state_inputs`, the networks read only that many leading entries of an observation.
    """

    width_scale: float = setting(0.25, above=0, at_most=16)
    lanes: int = setting(64, at_least=1, at_most=65_536)
    batch_contexts: int = setting(16, at_least=1, at_most=65_536)
    rollout_steps: int = setting(32, at_least=1, at_most=100_000)
    epochs: int = setting(4, at_least=1, at_most=1000)
    minibatches: int = setting(4, at_least=1)
    lr: float = setting(2e-3, above=0, search=Range(1e-3, 1e-2, log=True))
    clip: float = setting(0.2, above=0)
    gamma: float = setting(0.99, at_least=0, at_most=1, search=(0.9, 0.97, 0.99))
    gae_lambda: float = setting(0.95, at_least=0, at_most=1, search=(0.8, 0.9, 0.95))
    entropy_weight: float = setting(0.0, at_least=0)
    initial_log_std: float = setting(-0.5, at_least=-10, at_most=5, search=Range(-1.5, 0.0))
    max_grad_norm: float = setting(0.5, above=0)
    scale_states: bool = True
    state_inputs: int | None = setting(None, at_least=1)

    conditioning = Part(Conditioning)  # type: ignore[type-abstract]
    needs = Need.CONTEXT
    most_stacked_seeds = 8

    def sizes(self, task: ControlTask) -> Sizes:
        states = self.state_inputs or task.observation_size
        return Sizes(states, task.context_size, task.action_size, 0, self.width_scale)

    def policy(self, task: ControlTask) -> Policy:
        return Policy(self.conditioning.actor(self.sizes(task)), task, self.initial_log_std)

    def critic(self, task: ControlTask) -> ContextNetwork:
        return self.conditioning.critic(self.sizes(task)._replace(action=0))

    def layout(self, task: ControlTask) -> tuple[int, int]:
        """How many groups of lanes a seed has, and how many lanes are in each."""
        groups = group_count(task, self.lanes, self.batch_contexts)
        return groups, -(-self.lanes // groups)

    def check(self, task: ControlTask) -> None:
        super().check(task)
        if self.minibatches > (rows := self.layout(task)[1] * self.rollout_steps):
            raise UsageError(
                f"minibatches ({self.minibatches}) must be at most the steps that a rollout takes "
                f"in each context ({rows}). Raise lanes or rollout_steps."
            )
        if self.sizes(task).observation > task.observation_size:
            raise UsageError(
                f"state_inputs ({self.state_inputs}) must be at most the size of an observation "
                f"({task.observation_size})."
            )

    def memory_bytes(self, task: ControlTask, steps: int) -> int:
        # A weight comes with its gradient and Adam's two moments.
        weights = 4 * parameter_bytes(lambda: nn.ModuleList([self.policy(task), self.critic(task)]))
        activations = _ACTIVATION_ARRAYS * self.sizes(task).scaled(256) + 2 * task.context_size
        stored = 10 * (task.observation_size + task.action_size)
        return weights + 4 * self.lanes * self.rollout_steps * (activations + stored)

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        return ContextPPOLearner(self, task, trainer, steps)


class Batch(NamedTuple):
    """Each is `[seeds, groups, rows, size]`, and the last three have size 1."""

    states: Tensor
    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    value_targets: Tensor


class ContextPPOLearner(ControlLearner):
    def __init__(self, method: ContextPPO, task: ControlTask, trainer: Trainer, steps: int) -> None:
        super().__init__(task, trainer, told=method.told)
        self.method, self.steps = method, steps
        policies, critics = zip(
            *trainer.per_seed(lambda: (method.policy(task), method.critic(task))), strict=True
        )
        self.policy, self.critic = trainer.place(stack(policies)), trainer.place(stack(critics))
        networks = [list(network.parameters()) for network in (self.policy, self.critic)]
        optimizer = Adam([{"params": each} for each in networks], method.lr, eps=1e-5, fused=True)

        def clip_gradients(*_: object) -> None:
            for parameters in networks:
                clip_member_norms(parameters, method.max_grad_norm)

        optimizer.register_step_pre_hook(clip_gradients)
        self.optimizer = trainer.prepare(optimizer)
        # A subclass may use the networks in ways that the written-out passes know nothing of.
        written_out = type(self) is ContextPPOLearner and PlainPasses.suits(
            self.policy, self.critic, trainer
        )
        self.plain_passes = PlainPasses(self.policy, self.critic) if written_out else None
        seeds, (self.groups, self.rows) = len(trainer.seeds), method.layout(task)
        self.lanes = GroupedLanes(task, trainer.rngs, self.groups, self.rows)
        self._state_size = method.sizes(task).observation
        self.state_moments, self.return_moments = (
            Moments(seeds, 1, self._state_size),
            Moments(seeds),
        )
        self.return_scale = ReturnScale(self.return_moments, self.groups * self.rows, method.gamma)

    def update(self, step: int) -> Update:
        method = self.method
        self.lanes.renew_contexts()
        contexts = self.trainer.tensor(self.lanes.shown[..., : None if method.told else 0])
        rollout = self.collect(contexts)
        batch, metrics = self.prepare(rollout, contexts)
        if method.scale_states:
            by_row = np.moveaxis(rollout.observations[..., : self._state_size], 2, 1)
            self.state_moments.add(by_row.reshape(-1, *self.state_moments.mean.shape))
        set_rate(self.optimizer, method.lr * (1 - step / self.steps))
        losses = [
            self.learn(minibatch, contexts)
            for _ in range(method.epochs)
            for minibatch in self.minibatches(batch)
        ]
        metrics |= {key: torch.stack([loss[key] for loss in losses]).mean(0) for key in losses[0]}
        steps = rollout.rewards[:, 0].size
        return Update(steps=steps, updates=len(losses), env_steps=steps, metrics=metrics)

    def states(self, observations: Array) -> Tensor:
        """What the networks read of `observations`, which are `[..., seeds, lanes, size]`."""
        states = observations[..., : self._state_size]
        scaled = self.state_moments.standardise(states) if self.method.scale_states else states
        return self.trainer.tensor(scaled)

    @torch.no_grad()
    def collect(self, contexts: Tensor) -> Rollout:
        policy, trainer, steps = self.policy, self.trainer, self.method.rollout_steps
        shape = (steps, self.groups, self.rows, self.task.action_size)
        noise = trainer.tensor(np.stack([policy.noise(shape, rng) for rng in trainer.rngs], axis=1))

        def act(time: int, observations: Array) -> Array:
            states = self.states(observations).unflatten(1, shape[1:3])
            outputs = self._outputs(states, contexts, condition)
            return policy.sample(outputs, noise[time]).flatten(1, 2).cpu().numpy()

        with trainer.autocast():
            condition = policy.actor.condition(contexts)
            return self.lanes.play(act, steps)

    @torch.no_grad()
    def prepare(self, rollout: Rollout, contexts: Tensor) -> tuple[Batch, dict[str, Tensor]]:
        method, tensor = self.method, self.trainer.tensor
        states = self._by_group(self.states(rollout.observations))
        next_states = self._by_group(self.states(rollout.next_observations))
        actions = self._by_group(tensor(rollout.actions))
        with self.trainer.autocast():
            outputs = self._outputs(states, contexts, self.policy.actor.condition(contexts))
            values, next_values = (self.values(each, contexts) for each in (states, next_states))
        rewards = self.return_scale.scaled(rollout.rewards, rollout.ended)
        # A time-out and the rollout's end are worth the next state's value, and a termination 0.
        stops = np.concatenate([rollout.ended[:-1], np.ones_like(rollout.ended[:1])])
        final_values = np.where(rollout.terminated, 0, self._by_time(next_values))
        estimates = estimate_advantages(
            rewards, self._by_time(values), stops, final_values, method.gamma, method.gae_lambda
        )
        advantages = self._by_group(tensor(estimates[..., None]))
        targets = advantages + values
        spread, mean = torch.std_mean(advantages, dim=(1, 2), correction=0, keepdim=True)
        log_probs = self.policy.log_prob_and_entropy(outputs, actions)[0].view_as(values)
        metrics = {
            "explained_variance": explained_variance(values.flatten(1), targets.flatten(1)),
            "reward": tensor(rollout.rewards.mean(axis=(0, 2))),
        }
        standardised = (advantages - mean) / (spread + 1e-8)
        return Batch(states, actions, log_probs, standardised, targets), metrics

    def minibatches(self, batch: Batch) -> list[Batch]:
        """Each takes equally many rows from every group, in an order that its seed draws."""
        table, widths = torch.cat(batch, dim=-1), [column.shape[-1] for column in batch]
        drawn = np.stack([rng.permutation(table.shape[2]) for rng in self.trainer.rngs])
        orders = self.trainer.tensor(drawn, torch.long)
        shuffled = torch.stack(
            [rows.index_select(1, order) for rows, order in zip(table, orders, strict=True)]
        )
        return [
            Batch(*(column.contiguous() for column in part.split(widths, dim=-1)))
            for part in shuffled.tensor_split(self.method.minibatches, dim=2)
        ]

    def learn(self, batch: Batch, contexts: Tensor) -> dict[str, Tensor]:
        method, policy = self.method, self.policy
        if self.plain_passes:
            outputs, values = self.plain_passes.forward(batch.states, contexts)
        else:
            with self.trainer.autocast():
                outputs = policy(batch.states, policy.actor.condition(contexts))
                values = self.values(batch.states, contexts)
        log_probs, entropy = policy.log_prob_and_entropy(outputs, batch.actions)
        surrogate, drift = clipped_surrogate(
            log_probs - batch.log_probs.flatten(1), batch.advantages.flatten(1), method.clip
        )
        policy_loss = surrogate - method.entropy_weight * entropy
        value_loss = 0.5 * (values - batch.value_targets).square().mean(dim=(1, 2, 3))
        total = (policy_loss + value_loss).sum()
        if self.plain_passes:
            self.plain_passes.backward(total)
            self.optimizer.step()
        else:
            self.trainer.optimize(total, self.optimizer)
        losses = {"policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return {name: loss.detach() for name, loss in losses.items()} | drift

    def values(self, states: Tensor, contexts: Tensor) -> Tensor:
        if self.plain_passes and not torch.is_grad_enabled():
            return self.plain_passes.outputs(self.critic, states, contexts)
        no_action = states[..., :0]
        return self.critic(states, no_action, self.critic.condition(contexts))

    def _outputs(self, states: Tensor, contexts: Tensor, condition: Any) -> Tensor:
        """The policy's, where no gradient is wanted."""
        if self.plain_passes:
            return self.plain_passes.outputs(self.policy.actor, states, contexts)
        return self.policy(states, condition)

    def _by_group(self, steps: Tensor) -> Tensor:
        """`[time, seeds, lanes, size]` as `[seeds, groups, rows × time, size]`."""
        return steps.movedim(0, 2).reshape(steps.shape[1], self.groups, -1, steps.shape[-1])

    def _by_time(self, values: Tensor) -> Array:
        """`[seeds, groups, rows × time, 1]` as `[time, seeds, lanes]`."""
        return values.view(len(values), -1, self.method.rollout_steps).movedim(2, 0).cpu().numpy()

    def agent(self) -> GroupedAgent:
        return LikeliestActions(self)

    def parts(self) -> Mapping[str, Stateful]:
        model = ("policy", "critic", "state_moments", "return_moments")
        return {
            name: getattr(self, name) for name in (*model, "optimizer", "lanes", "return_scale")
        }

    def model_state(self, index: int) -> Mapping[str, Any]:
        seeds = len(self.trainer.seeds)
        return {
            "policy": member_state(self.policy, index, seeds),
            "critic": member_state(self.critic, index, seeds),
            "state_moments": self.state_moments.member_state(index),
            "return_moments": self.return_moments.member_state(index),
        }


class LikeliestActions(GroupedAgent):
    def __init__(self, learner: ContextPPOLearner) -> None:
        super().__init__(learner.trainer)
        self._learner = learner

    def condition(self, contexts: Tensor) -> Any:
        return self._learner.policy.actor.condition(contexts)

    def decide(self, observations: Tensor, condition: Any, view: View | None = None) -> Tensor:
        learner = self._learner
        states = learner.states(observations.flatten(1, 2).cpu().numpy())
        outputs = learner.policy(states.view(*observations.shape[:3], -1), condition)
        actions = learner.policy.likeliest(outputs)
        return actions.clamp(-1, 1) if learner.task.clips_actions else actions

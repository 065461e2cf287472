"""Soft actor-critic with a context input, on the schedule of Beukman et al. (2023)."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from rl_adapter.actor_critic import ActorCritic, Batch, SoftActorCritic
from rl_adapter.collector import Collector
from rl_adapter.networks import Conditioning, ContextNetwork, Sizes, sample_action
from rl_adapter.plain_sac import PlainUpdate
from transferbench import Learner, Trainer, Update, setting
from transferbench.control import ControlTask, Part


@dataclass(frozen=True, kw_only=True)
class SAC(SoftActorCritic):
    """One update follows each step of `envs` environments.

    A method names its `conditioning`, or else overrides `actor` and `critic`.

    `grouped` sampling draws up to `batch_contexts` contexts and equally many rows from each, so
    that little is spent on generating weights. `uniform` is the paper's. `compile` compiles
    the networks, and implies `capture`.
    """

    envs: int = setting(1, at_least=1, at_most=4096)
    sampling: Literal["grouped", "uniform"] = "grouped"
    batch_contexts: int = setting(16, at_least=1, at_most=65_536)
    compile: bool = setting(False, affects_results=False)

    conditioning = Part(Conditioning)  # type: ignore[type-abstract]

    def actor(self, task: Any) -> ContextNetwork:
        return self.conditioning.actor(self._sizes(task))

    def critic(self, task: Any) -> ContextNetwork:
        return self.conditioning.critic(self._sizes(task))

    def _sizes(self, task: ControlTask) -> Sizes:
        actions = task.action_size
        return Sizes(task.observation_size, task.context_size, actions, actions, self.width_scale)

    def fewest_steps(self, task: ControlTask) -> int:
        """The actor learns on every second step of the environments, once the warm-up is over."""
        period = 2 * self.envs
        return (self.warmup_steps // period + 1) * period + 1

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        return SACLearner(self, task, trainer, steps)


class SACLearner(ActorCritic):
    method: SAC

    def __init__(self, method: SAC, task: ControlTask, trainer: Trainer, steps: int) -> None:
        fixed = None if task.is_blurred(training=True) else task.fixed_contexts
        listed = 0 if fixed is None else len(fixed)
        collector = Collector(
            task,
            trainer.rngs,
            lanes=method.envs,
            capacity=min(method.replay_size, steps),
            strata=listed if listed <= method.batch_contexts else 0,
        )
        super().__init__(method, task, trainer, collector, capturable=method.compile)
        if method.compile:
            for network in (self.actor, self.critics, self.targets):
                network.compile()
        # A subclass may have losses of its own, which the written-out gradients would ignore.
        written_out = type(self) is SACLearner and not method.compile and PlainUpdate.suits(self)
        self.plain_update = PlainUpdate(self) if written_out else None
        if self.plain_update:
            self._act = self.plain_update.noisy_actions
        self._learn = self.graphed(self.learn)

    def update(self, step: int) -> Update:
        envs = self.method.envs
        self.collector.step(self.explore(step))
        if step <= max(self.method.warmup_steps, self.refilled_at):
            return Update(steps=envs, updates=0, env_steps=envs)
        with_actor = step // envs % 2 == 0
        metrics = self._learn(self.sample(draws=5 if with_actor else 1), with_actor)
        return Update(steps=envs, updates=1, env_steps=envs, metrics=metrics)

    def sample(self, draws: int) -> Batch:
        method = self.method
        samples = [
            replay.sample_grouped(method.batch_size, method.batch_contexts, rng)
            if method.sampling == "grouped"
            else replay.sample_uniform(method.batch_size, rng)
            for replay, rng in zip(self.collector.replays, self.trainer.rngs, strict=True)
        ]
        return self.collate(samples, draws)

    def learn(self, batch: Batch, with_actor: bool) -> dict[str, Tensor]:
        """The critics step once. On every other batch, actor and temperature then step twice."""
        return (self.plain_update or self.learn_by_autograd)(batch, with_actor)

    def learn_by_autograd(self, batch: Batch, with_actor: bool) -> dict[str, Tensor]:
        metrics = {"critic_loss": self.update_critics(batch)}
        if with_actor:
            condition, policy = self.critic_condition(batch), self.policy(batch)
            for repeat in range(2):
                actor_noise, temperature_noise = batch.noise[1 + 2 * repeat : 3 + 2 * repeat]
                loss = self.actor_loss(batch, *sample_action(*policy, actor_noise), condition)
                self.trainer.optimize(loss.sum(), self.actor_optimizer)
                # The temperature's draw and the next actor step share this forward pass.
                with torch.set_grad_enabled(repeat == 0):
                    policy = self.policy(batch)
                with torch.no_grad():
                    _, log_prob = sample_action(*policy, temperature_noise)
                shortfall = self.temperature_loss(batch, log_prob)
                self.trainer.optimize(shortfall.sum(), self.temperature_optimizer)
            metrics |= {"actor_loss": loss, "temperature": self.temperature.flatten()}
        self.update_targets()
        return {name: value.detach() for name, value in metrics.items()}

"""Soft actor-critic's networks and losses. `sac` and `methods.flap` put them on a schedule.

Seeds are members of stacked networks, and each has its own data, optimiser state and temperature.
Losses are summed over seeds, so no gradient crosses from one to another.
"""

import copy
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Adam, Optimizer

from rl_adapter.collector import Collector
from rl_adapter.graphs import Graphed
from rl_adapter.networks import ContextNetwork, sample_action, scaled_width
from rl_adapter.replay import Sample
from transferbench import Range, Trainer, setting
from transferbench.control import ControlLearner, ControlMethod, ControlTask, Need, View
from transferbench.control.grouped import GroupedAgent
from transferbench.control.simulator import Array
from transferbench.interfaces import Stateful
from transferbench.nn import stack
from transferbench.nn.stacked import member_state
from transferbench.training.memory import parameter_bytes

_CAPTURED_ROWS = 32  # Groups are padded to a multiple of it, since each shape needs its own graph.
_RATES = Range(1e-4, 1e-2, log=True)
# An update of plain two-layer networks was measured to hold 12 arrays of [batch, width] at its
# peak. Twice that leaves room for the layers that bring in the context.
_ACTIVATION_ARRAYS = 24


@dataclass(frozen=True, kw_only=True)
class SoftActorCritic(ControlMethod):
    """What every method on this learner can set. A method adds its actor and its critic.

    `width_scale` multiplies the size of every hidden layer, which keeps the methods' sizes matched.
    On CUDA, `capture` replays acting and updating as graphs.
    """

    width_scale: float = setting(1.0, above=0, at_most=16)
    batch_size: int = setting(256, at_least=1, at_most=65_536)
    replay_size: int = setting(1_000_000, at_least=1, at_most=100_000_000)
    warmup_steps: int = setting(5000, at_least=0)
    gamma: float = setting(0.99, at_least=0, at_most=1, search=(0.8, 0.9, 0.97, 0.99))
    polyak: float = setting(0.005, above=0, at_most=1, search=Range(0.002, 0.05, log=True))
    actor_lr: float = setting(3e-4, above=0, search=_RATES)
    critic_lr: float = setting(1e-3, above=0, search=_RATES)
    temperature_lr: float = setting(1e-3, above=0)
    capture: bool = setting(False, affects_results=False)

    needs = Need.CONTEXT | Need.CONTINUOUS_ACTIONS
    most_stacked_seeds = 8

    # `task` is a `ControlTask`. A subclass may annotate the one form of it that it supports.
    @abstractmethod
    def actor(self, task: Any) -> ContextNetwork: ...

    @abstractmethod
    def critic(self, task: Any) -> ContextNetwork: ...

    def scaled(self, paper_width: int) -> int:
        return scaled_width(paper_width, self.width_scale)

    def fewest_steps(self, task: ControlTask) -> int:
        return self.warmup_steps + 1

    def batch_rows(self, task: ControlTask) -> int:
        return self.batch_size

    def memory_bytes(self, task: ControlTask, steps: int) -> int:
        actor = parameter_bytes(lambda: self.actor(task))
        critics = 2 * parameter_bytes(lambda: self.critic(task))
        # A weight comes with its gradient and Adam's two moments, and a critic's with its target.
        weights = 4 * actor + 5 * critics
        activations = _ACTIVATION_ARRAYS * self.batch_rows(task) * self.scaled(256)
        replay = min(self.replay_size, steps) * (task.observation_size + task.action_size + 3)
        return weights + 4 * (activations + replay)

    def is_heavy(self, task: ControlTask) -> bool:
        return self.width_scale >= 0.5


class Batch(NamedTuple):
    """A `Sample` for each seed, on a leading axis, and `noise` as `[draws, *action.shape]`."""

    context: Tensor
    observation: Tensor
    action: Tensor
    reward: Tensor
    next_observation: Tensor
    terminal: Tensor
    weight: Tensor
    noise: Tensor


class ActorCritic(ControlLearner):
    """An actor, twin critics with targets and a temperature for each seed, and their losses."""

    def __init__(
        self,
        method: SoftActorCritic,
        task: ControlTask,
        trainer: Trainer,
        collector: Collector,
        capturable: bool = False,
    ) -> None:
        super().__init__(task, trainer, told=method.told)
        self.method, self.collector = method, collector
        self.refilled_at = 0
        self._context_size = task.context_size if method.told else 0
        self._capturable = (capturable or method.capture) and trainer.device.type == "cuda"
        built = trainer.per_seed(
            lambda: (method.actor(task), method.critic(task), method.critic(task))
        )
        self.actor = trainer.place(stack([networks[0] for networks in built]))
        self.critics = trainer.place(stack([twin for networks in built for twin in networks[1:]]))
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_temperature = trainer.place(nn.ParameterList([torch.zeros(len(built), 1, 1)]))
        self.actor_optimizer = self.adam(self.actor, method.actor_lr)
        self.critic_optimizer = self.adam(self.critics, method.critic_lr)
        self.temperature_optimizer = self.adam(self.log_temperature, method.temperature_lr)
        self._act = self.graphed(self._noisy_actions)

    def graphed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return Graphed(function) if self._capturable else function

    def adam(self, network: nn.Module, lr: float) -> Optimizer:
        optimizer = Adam(network.parameters(), lr, fused=True, capturable=self._capturable)
        optimizer.register_load_state_dict_pre_hook(self._keep_capturable)
        return self.trainer.prepare(optimizer)

    def _keep_capturable(self, optimizer: Optimizer, saved: dict[str, Any]) -> dict[str, Any]:
        """A job may resume with `capture` newly on or off, which its checkpoint must not undo."""
        groups = [group | {"capturable": self._capturable} for group in saved["param_groups"]]
        return saved | {"param_groups": groups}

    def update_critics(self, batch: Batch) -> Tensor:
        loss = self.critic_loss(batch)
        self.trainer.optimize(loss.sum(), self.critic_optimizer)
        return loss

    def critic_loss(self, batch: Batch) -> Tensor:
        """Both critics' Bellman errors, with the batch's first draw of noise."""
        context = _twice(batch.context)
        with torch.no_grad(), self.trainer.autocast():
            mean, spread = self.actor(batch.next_observation, self.actor.condition(batch.context))
            action, log_prob = sample_action(mean, spread, batch.noise[0])
            q = _twin_q(
                self.targets, batch.next_observation, action, self.targets.condition(context)
            )
            value = q.amin(dim=1) - self.temperature * log_prob
            target = batch.reward + self.method.gamma * (1 - batch.terminal) * value
        with self.trainer.autocast():
            q = _twin_q(
                self.critics, batch.observation, batch.action, self.critics.condition(context)
            )
        return _per_seed((q - target.unsqueeze(1)).square().sum(dim=1), batch)

    def policy(self, batch: Batch) -> tuple[Tensor, Tensor]:
        with self.trainer.autocast():
            return self.actor(batch.observation, self.actor.condition(batch.context))

    def critic_condition(self, batch: Batch) -> Any:
        with torch.no_grad(), self.trainer.autocast():
            return self.critics.condition(_twice(batch.context))

    def actor_loss(self, batch: Batch, action: Tensor, log_prob: Tensor, condition: Any) -> Tensor:
        with self.trainer.autocast():
            q = _twin_q(self.critics, batch.observation, action, condition)
        return _per_seed(self.temperature * log_prob - q.amin(dim=1), batch)

    def temperature_loss(self, batch: Batch, log_prob: Tensor) -> Tensor:
        shortfall = log_prob.detach() - self.task.action_size  # The target entropy is -size.
        return _per_seed(-self.log_temperature[0] * shortfall, batch)

    @property
    def temperature(self) -> Tensor:
        return self.log_temperature[0].detach().exp()

    @torch.no_grad()
    def update_targets(self) -> None:
        targets: list[Tensor] = list(self.targets.parameters())
        torch._foreach_lerp_(targets, list(self.critics.parameters()), self.method.polyak)

    def explore(self, step: int) -> Array:
        """Actions for the collector's lanes."""
        collector = self.collector
        if step < self.method.warmup_steps:
            return collector.random_actions()
        contexts = collector.contexts[..., : self._context_size]
        shape = (contexts.shape[1], 1, self.task.action_size)
        noise = np.stack([rng.standard_normal(shape, np.float32) for rng in self.trainer.rngs])
        inputs = map(self.trainer.tensor, (contexts, collector.observations, noise))
        return self._act(*inputs).cpu().numpy()

    @torch.no_grad()
    def _noisy_actions(self, contexts: Tensor, observations: Tensor, noise: Tensor) -> Tensor:
        """Each lane is a group of one row."""
        with self.trainer.autocast():
            condition = self.actor.condition(contexts)
            mean, raw_log_std = self.actor(observations.unsqueeze(2), condition)
        return sample_action(mean, raw_log_std, noise)[0].squeeze(2)

    def collate(self, samples: Sequence[Sample], draws: int) -> Batch:
        """Join the seeds' samples, padding their groups at weight zero if they differ in length."""
        by_seed = [
            (*sample[1:], rng.standard_normal((*sample.action.shape, draws), np.float32))
            for sample, rng in zip(samples, self.trainer.rngs, strict=True)
        ]
        groups, rows = len(samples[0].weight), max(sample.weight.shape[1] for sample in samples)
        if self._capturable:
            rows += -rows % min(rows, _CAPTURED_ROWS)
        columns = []
        for parts in zip(*by_seed, strict=True):
            column = np.zeros((len(parts), groups, rows, *parts[0].shape[2:]), np.float32)
            for padded, part in zip(column, parts, strict=True):
                padded[:, : part.shape[1]] = part
            columns.append(self.trainer.tensor(column))
        columns[-1] = columns[-1].movedim(-1, 0).contiguous()
        contexts = np.stack([sample.context[:, : self._context_size] for sample in samples])
        return Batch(self.trainer.tensor(contexts), *columns)

    def agent(self) -> GroupedAgent:
        return MeanActions(self.actor, self.trainer)

    def parts(self) -> dict[str, Stateful]:
        names = ("actor", "critics", "targets", "log_temperature", "collector")
        optimizers = ("actor_optimizer", "critic_optimizer", "temperature_optimizer")
        return {name: getattr(self, name) for name in (*names, *optimizers)}

    def continue_from(self, state: Mapping[str, Any], step: int) -> None:
        """The replay buffer is empty, so the trained policy fills it for a second warm-up."""
        self.load_model_state(state)
        self.targets.load_state_dict(self.critics.state_dict())
        self.refilled_at = step + self.method.warmup_steps

    def model_state(self, index: int) -> Mapping[str, Any]:
        return {
            name: member_state(part, index, len(self.trainer.seeds))
            for name, part in self.parts().items()
            if isinstance(part, nn.Module) and part is not self.targets
        }


class MeanActions(GroupedAgent):
    """The actor without its noise."""

    def __init__(self, actor: ContextNetwork, trainer: Trainer) -> None:
        super().__init__(trainer)
        self.actor = actor

    def condition(self, contexts: Tensor) -> Any:
        return self.actor.condition(contexts)

    def decide(self, observations: Tensor, condition: Any, view: View | None = None) -> Tensor:
        return self.actor(observations, condition)[0].tanh()


def _twice(values: Tensor) -> Tensor:
    """Each seed's values, once for each of its twin critics."""
    return values.unsqueeze(1).expand(-1, 2, *values.shape[1:]).flatten(0, 1)


def _twin_q(critics: nn.Module, observation: Tensor, action: Tensor, condition: Any) -> Tensor:
    """Q as `[seeds, 2, groups, rows]`."""
    q = critics(_twice(observation), _twice(action), condition)
    return q.view(-1, 2, *q.shape[1:3])


def _per_seed(row_losses: Tensor, batch: Batch) -> Tensor:
    return (row_losses * batch.weight).sum(dim=(1, 2))

"""The Decision Adapter without the true context at test time, which it works out for itself.

Both methods share `adapter`'s trained policy. They then gather a few more transitions in the
training contexts, and fit a model of the dynamics to those. In a test episode, `adapter-memory`
keeps running sums from which the likeliest context follows. `adapter-gradient` takes gradient
steps on the model's error.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss
from torch.optim import Adam

from rl_adapter.actor_critic import ActorCritic
from rl_adapter.collector import Collector
from rl_adapter.dynamics import Dynamics, LinearDynamics, Scaler
from rl_adapter.methods.adapter import Adapter
from transferbench import Learner, Method, Trainer, Update, setting
from transferbench.control import Agent, ControlLearner, ControlTask, Need, View
from transferbench.control.simulator import Array
from transferbench.interfaces import Stateful
from transferbench.nn import stack
from transferbench.nn.stacked import member_state

_LANES = 64
_PROBE_STEPS = 10  # Short episodes, since a context has to be worked out early.
_BATCH_ROWS = 256
_DYNAMICS_LR = 3e-3
_ROBUST_BEYOND = 0.1  # Errors from walls and contacts should not bend the rest of the fit.

Inference = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Takes each trial's latest transition as `inputs`, `change` and `weight`, and returns its `u`.

The weight is 0 where the state changed through a reset, and otherwise 1.
"""


@dataclass(frozen=True, kw_only=True)
class InferringAdapter(Adapter):
    dynamics_steps: int = setting(10_000, at_least=1, at_most=10_000_000)
    dynamics_updates: int = setting(3000, at_least=1)

    needs = Need.TRAINING_CONTEXT | Need.MEMORY | Need.CONTINUOUS_ACTIONS

    @abstractmethod
    def dynamics(self, task: ControlTask) -> nn.Module: ...

    @abstractmethod
    def inference(self, dynamics: Any, scaler: Scaler, start: Tensor) -> Inference:
        """For a batch of episodes whose `u` is at first `start`."""

    def training(self) -> Method:
        return self.training_as(Adapter)

    def test_phase(self, trained: ActorCritic, trainer: Trainer) -> tuple[Learner, int]:
        return DynamicsLearner(self, trained, trainer), self.dynamics_updates


@dataclass(frozen=True, kw_only=True)
class MemoryAdapter(InferringAdapter):
    """Ridge regression on the episode's transitions. `prior_weight` pulls towards the mean."""

    prior_weight: float = setting(1e-3, above=0)

    def dynamics(self, task: ControlTask) -> nn.Module:
        return LinearDynamics(task)

    def inference(self, dynamics: LinearDynamics, scaler: Scaler, start: Tensor) -> Inference:
        evidence = torch.zeros_like(start)
        precision = torch.diag_embed(torch.full_like(start, self.prior_weight))

        def infer(inputs: Tensor, change: Tensor, weight: Tensor) -> Tensor:
            offset, slopes = (part.squeeze(2) for part in dynamics.parts(inputs))
            slopes = slopes * scaler.varies.unsqueeze(2) * weight
            precision.add_(slopes.mT @ slopes)
            evidence.add_(((change - offset.unsqueeze(2)) @ slopes).squeeze(2))
            return torch.linalg.solve_ex(precision, evidence).result

        return infer


@dataclass(frozen=True, kw_only=True)
class GradientAdapter(InferringAdapter):
    """After each of the first `fitted_transitions`, Adam takes `fit_steps` on those so far."""

    fitted_transitions: int = setting(8, at_least=0, at_most=1000)
    fit_steps: int = setting(20, at_least=0, at_most=1000)
    fit_lr: float = setting(0.1, above=0)

    def dynamics(self, task: ControlTask) -> nn.Module:
        return Dynamics(task)

    def inference(self, dynamics: Dynamics, scaler: Scaler, start: Tensor) -> Inference:
        u = start.clone().requires_grad_()
        seen: list[tuple[Tensor, Tensor, Tensor]] = []

        def infer(inputs: Tensor, change: Tensor, weight: Tensor) -> Tensor:
            if len(seen) < self.fitted_transitions:
                seen.append((inputs, change, weight))
                inputs, change, weight = (
                    torch.cat(part, dim=2) for part in zip(*seen, strict=True)
                )
                optimizer = Adam([u], self.fit_lr, betas=(0.5, 0.999))
                for _ in range(self.fit_steps):
                    with torch.enable_grad():
                        errors = dynamics(inputs, u * scaler.varies) - change
                        loss = (weight * errors).square().sum()
                    (u.grad,) = torch.autograd.grad(loss, u)
                    optimizer.step()
            return u.detach()

        return infer


class DynamicsLearner(ControlLearner):
    def __init__(self, method: InferringAdapter, trained: ActorCritic, trainer: Trainer) -> None:
        task = trained.task
        super().__init__(task, trainer, told=method.told)
        self.method, self.actor = method, trained.actor
        self.dynamics = trainer.place(stack(trainer.per_seed(lambda: method.dynamics(task))))
        self.optimizer = trainer.prepare(Adam(self.dynamics.parameters(), _DYNAMICS_LR))
        context, observation, action, following = self._probe()
        self.scaler = Scaler(observation, following - observation, context)
        self._data = (
            *self.scaler.transition(observation, action, following),
            self.scaler.u(context),
        )

    @torch.no_grad()
    def _probe(self) -> list[Tensor]:
        """Transitions from the training contexts, each a group of one row. Half act at random.

        They follow from the seed and the policy, so a resumed run gathers the same ones again.
        """
        task, tensor, rngs = self.task, self.trainer.tensor, self.trainer.new_rngs("probing")
        length = -(-self.method.dynamics_steps // _LANES)
        collector = Collector(task, rngs, lanes=_LANES, capacity=length * _LANES, strata=0)
        for step in range(1, length + 1):
            observations = tensor(collector.observations).unsqueeze(2)
            chosen = (
                self.mean_actions(observations, tensor(collector.contexts))[:, :, 0].cpu().numpy()
            )
            explores = np.stack([rng.random((_LANES, 1)) < 0.5 for rng in rngs])
            collector.step(np.where(explores, collector.random_actions(), chosen))
            if step % _PROBE_STEPS == 0:
                collector.abandon_episodes()
        samples = [replay.everything() for replay in collector.replays]
        names = ("context", "observation", "action", "next_observation")
        return [tensor(np.stack([getattr(sample, name) for sample in samples])) for name in names]

    def update(self, step: int) -> Update:
        count = self._data[0].shape[1]
        rows = np.stack([rng.integers(count, size=_BATCH_ROWS) for rng in self.trainer.rngs])
        inputs, change, u = (part[np.arange(len(rows))[:, None], rows] for part in self._data)
        errors = smooth_l1_loss(
            self.dynamics(inputs, u), change, reduction="none", beta=_ROBUST_BEYOND
        )
        loss = errors.mean(dim=(1, 2, 3))
        for group in self.optimizer.param_groups:
            group["lr"] = _DYNAMICS_LR * (1 - step / self.method.dynamics_updates)
        self.trainer.optimize(loss.sum(), self.optimizer)
        return Update(env_steps=0 if step else count, metrics={"dynamics_loss": loss})

    def mean_actions(self, observations: Tensor, contexts: Tensor) -> Tensor:
        return self.actor(observations, self.actor.condition(contexts))[0].tanh()

    def agent(self) -> Agent:
        return InferringAgent(self)

    def parts(self) -> Mapping[str, Stateful]:
        return {"dynamics": self.dynamics, "optimizer": self.optimizer}

    def model_state(self, index: int) -> Mapping[str, Any]:
        return {"dynamics": member_state(self.dynamics, index, len(self.trainer.seeds))}


class InferringAgent(Agent):
    """Acts on the context that it has worked out so far. Each lane is a group of one row."""

    def __init__(self, learner: DynamicsLearner) -> None:
        self._learner = learner
        self._last: tuple[Inference, Tensor, Tensor] | None = None

    def start(self, repeats: int = 1) -> None:
        self.forget()

    def forget(self) -> None:
        self._last = None

    @torch.no_grad()
    def act(self, view: View) -> Array:
        learner, trainer = self._learner, self._learner.trainer
        shape = (len(trainer.seeds), len(view.step) // len(trainer.seeds))
        observation = trainer.tensor(view.observation).view(*shape, 1, -1)
        with torch.autocast(observation.device.type, enabled=False):
            if self._last:
                infer, before, taken = self._last
                weight = trainer.tensor(view.step > 0).view(*shape, 1, 1)
                u = infer(*learner.scaler.transition(before, taken, observation), weight)
            else:
                u = observation.new_zeros(*shape, learner.task.context_size)
                infer = learner.method.inference(learner.dynamics, learner.scaler, u)
        with trainer.autocast():
            actions = learner.mean_actions(observation, learner.scaler.context(u))
        self._last = infer, observation, actions
        return actions.flatten(0, 2).cpu().numpy()

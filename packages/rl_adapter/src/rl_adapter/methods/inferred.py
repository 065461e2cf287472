"""The Decision Adapter without the true context at test time, which it works out for itself.

Both methods share `adapter`'s trained policy. They then gather a few more transitions in the
training contexts, and fit a model of the dynamics to those. In a test episode, `adapter-memory`
keeps running sums from which the likeliest context follows. `adapter-gradient` takes gradient
steps on the model's error.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import smooth_l1_loss
from torch.optim import Adam

from rl_adapter.agent import Agent
from rl_adapter.collector import Collector
from rl_adapter.dynamics import Dynamics, LinearDynamics, Scaler
from rl_adapter.evaluation import Evaluation, Policy
from rl_adapter.methods.adapter import Adapter
from rl_adapter.task import ContextTask
from transferbench import Learner, Method, Trainer, Update, setting
from transferbench.interfaces import Scores, Stateful
from transferbench.nn import stack
from transferbench.nn.stacked import member_state

_LANES = 64
_PROBE_STEPS = 10  # Short episodes, since a context has to be worked out early.
_BATCH_ROWS = 256
_DYNAMICS_LR = 3e-3
_ROBUST_BEYOND = 0.1  # Errors from walls and contacts should not bend the rest of the fit.

Inference = Callable[[Tensor, Tensor], Tensor]
"""Takes each episode's latest transition, as `inputs` and `change`, and returns its `u`."""


@dataclass(frozen=True, kw_only=True)
class InferringAdapter(Adapter):
    dynamics_steps: int = setting(10_000, at_least=1, at_most=10_000_000)
    dynamics_updates: int = setting(3000, at_least=1)

    @abstractmethod
    def dynamics(self, task: ContextTask) -> nn.Module: ...

    @abstractmethod
    def inference(self, dynamics: Any, scaler: Scaler, start: Tensor) -> Inference:
        """For a batch of episodes whose `u` is at first `start`."""

    def training(self) -> Method:
        return self.training_as(Adapter)

    def test_phase(self, trained: Agent, trainer: Trainer) -> tuple[Learner, int]:
        return DynamicsLearner(self, trained, trainer), self.dynamics_updates


@dataclass(frozen=True, kw_only=True)
class MemoryAdapter(InferringAdapter):
    """Ridge regression on the episode's transitions. `prior_weight` pulls towards the mean."""

    prior_weight: float = setting(1e-3, above=0)

    def dynamics(self, task: ContextTask) -> nn.Module:
        return LinearDynamics(task)

    def inference(self, dynamics: LinearDynamics, scaler: Scaler, start: Tensor) -> Inference:
        evidence = torch.zeros_like(start)
        precision = torch.diag_embed(torch.full_like(start, self.prior_weight))

        def infer(inputs: Tensor, change: Tensor) -> Tensor:
            offset, slopes = (part.squeeze(2) for part in dynamics.parts(inputs))
            slopes = slopes * scaler.varies.unsqueeze(2)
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

    def dynamics(self, task: ContextTask) -> nn.Module:
        return Dynamics(task)

    def inference(self, dynamics: Dynamics, scaler: Scaler, start: Tensor) -> Inference:
        u = start.clone().requires_grad_()
        seen: list[tuple[Tensor, Tensor]] = []

        def infer(inputs: Tensor, change: Tensor) -> Tensor:
            if len(seen) < self.fitted_transitions:
                seen.append((inputs, change))
                inputs, change = (torch.cat(part, dim=2) for part in zip(*seen, strict=True))
                optimizer = Adam([u], self.fit_lr, betas=(0.5, 0.999))
                for _ in range(self.fit_steps):
                    with torch.enable_grad():
                        loss = (dynamics(inputs, u * scaler.varies) - change).square().sum()
                    (u.grad,) = torch.autograd.grad(loss, u)
                    optimizer.step()
            return u.detach()

        return infer


class DynamicsLearner(Learner):
    def __init__(self, method: InferringAdapter, agent: Agent, trainer: Trainer) -> None:
        self.method, self.agent, self.trainer = method, agent, trainer
        task = agent.task
        self.dynamics = trainer.place(stack(trainer.per_seed(lambda: method.dynamics(task))))
        self.optimizer = trainer.prepare(Adam(self.dynamics.parameters(), _DYNAMICS_LR))
        context, observation, action, following = self._probe()
        self.scaler = Scaler(observation, following - observation, context)
        self._data = (
            *self.scaler.transition(observation, action, following),
            self.scaler.u(context),
        )
        self._evaluation = Evaluation(task, trainer)

    @torch.no_grad()
    def _probe(self) -> list[Tensor]:
        """Transitions from the training contexts, each a group of one row. Half act at random.

        They follow from the seed and the policy, so a resumed run gathers the same ones again.
        """
        task, tensor, rngs = self.agent.task, self.trainer.tensor, self.trainer.new_rngs("probing")
        length = -(-self.method.dynamics_steps // _LANES)
        collector = Collector(task, rngs, lanes=_LANES, capacity=length * _LANES, strata=0)
        for step in range(1, length + 1):
            policy = self.agent.test_policy(tensor(collector.contexts))
            chosen = (
                policy(tensor(collector.observations).unsqueeze(2), step).squeeze(2).cpu().numpy()
            )
            explores = np.stack([rng.random((_LANES, 1)) < 0.5 for rng in rngs])
            collector.step(np.where(explores, collector.random_actions(), chosen))
            if step % _PROBE_STEPS == 0:
                collector.abandon_episodes()
        samples = [replay.everything() for replay in collector.replays]
        names = ("context", "observation", "action", "next_observation")
        return [tensor(np.stack([getattr(own, name) for own in samples])) for name in names]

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

    def test_policy(self, contexts: Tensor) -> Policy:
        """It reads only the shape of `contexts`. Each episode becomes a group of its own."""
        last: list[Any] = []

        def act(observations: Tensor, step: int) -> Tensor:
            observation = observations.flatten(1, 2).unsqueeze(2).clone()
            with torch.autocast(observation.device.type, enabled=False):
                if step:
                    infer, before, taken = last
                    u = infer(*self.scaler.transition(before, taken, observation))
                else:
                    u = observation.new_zeros(*observation.shape[:2], contexts.shape[2])
                    infer = self.method.inference(self.dynamics, self.scaler, u)
            action = self.agent.test_policy(self.scaler.context(u))(observation, step)
            last[:] = infer, observation, action
            return action

        return act

    def evaluate(self) -> Sequence[Scores]:
        return self._evaluation.scores(self.test_policy)

    def outputs(self, index: int) -> Mapping[str, Iterable[Mapping[str, Any]]]:
        return {"contexts": self._evaluation.context_rows(index)}

    def parts(self) -> Mapping[str, Stateful]:
        return {"dynamics": self.dynamics, "optimizer": self.optimizer}

    def model_state(self, index: int) -> Mapping[str, Any]:
        return {"dynamics": member_state(self.dynamics, index, len(self.trainer.seeds))}

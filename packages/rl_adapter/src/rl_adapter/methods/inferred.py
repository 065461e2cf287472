"""The Decision Adapter without the true context at test time, which it works out for itself.

Both methods share `adapter`'s trained policy. They then gather a few more transitions in the
training contexts, and fit a model of the dynamics to those. In a test episode, `adapter-memory`
keeps running sums from which the likeliest context follows. `adapter-gradient` takes gradient
steps on the model's error.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss
from torch.optim import Adam

from rl_adapter.collector import Collector
from rl_adapter.dynamics import Scaler
from rl_adapter.inference import ContextSource, GradientFit, Inference, RidgeRegression
from rl_adapter.methods.adapter import Adapter
from transferbench import Learner, Method, Trainer, Update, UsageError, setting
from transferbench.control import (
    Agent,
    ControlLearner,
    ControlMethod,
    ControlTask,
    Need,
    Part,
    View,
    composed,
)
from transferbench.control.grouped import GroupedAgent
from transferbench.control.simulator import Array
from transferbench.control.surrogate import set_rate
from transferbench.interfaces import Stateful
from transferbench.nn import stack
from transferbench.nn.stacked import member_state

_LANES = 64
_PROBE_STEPS = 10  # Short episodes, since a context has to be worked out early.
_BATCH_ROWS = 256
_DYNAMICS_LR = 3e-3
_ROBUST_BEYOND = 0.1  # Errors from walls and contacts should not bend the rest of the fit.


@dataclass(frozen=True, kw_only=True)
class InferredContext(ControlMethod):
    """It trains as its `told_method` does, and in a test takes the context from its `source`."""

    dynamics_steps: int = setting(10_000, at_least=1, at_most=10_000_000)
    dynamics_updates: int = setting(3000, at_least=1)

    told_method = Part(ControlMethod)  # type: ignore[type-abstract]
    source = Part(ContextSource)  # type: ignore[type-abstract]
    needs = Need.TRAINING_CONTEXT | Need.MEMORY | Need.CONTINUOUS_ACTIONS
    most_stacked_seeds = 8

    def training(self) -> Method:
        """It shares its told method's model, unless a subclass builds another learner."""
        return self.told_method if type(self).learner is InferredContext.learner else self

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        return self.told_method.learner(task, trainer, steps)

    def test_phase(self, trained: ControlLearner, trainer: Trainer) -> tuple[Learner, int]:
        return DynamicsLearner(self, trained, trainer), self.dynamics_updates

    def check(self, task: ControlTask) -> None:
        super().check(task)
        self.told_method.check(task)
        misplaced = set(dir(type(self))) & set(dir(self.told_method))
        for name in sorted(misplaced - {*dir(InferredContext), *self.setting_names()}):
            kind = type(self.told_method).__name__
            raise UsageError(
                f"{type(self).__name__} defines `{name}`, which only {kind} would use. Define it "
                f"in a subclass of {kind}, and name that in `told_method = Part(...)`."
            )

    def fewest_steps(self, task: ControlTask) -> int:
        return self.told_method.fewest_steps(task)

    def memory_bytes(self, task: ControlTask, steps: int) -> int:
        return self.told_method.memory_bytes(task, steps)

    def is_heavy(self, task: ControlTask) -> bool:
        return self.told_method.is_heavy(task)


@composed
class MemoryAdapter(InferredContext):
    told_method = Part(Adapter)
    source = Part(RidgeRegression)


@composed
class GradientAdapter(InferredContext):
    told_method = Part(Adapter)
    source = Part(GradientFit)


class DynamicsLearner(ControlLearner):
    def __init__(self, method: InferredContext, trained: ControlLearner, trainer: Trainer) -> None:
        task = trained.task
        super().__init__(task, trainer, told=method.told)
        policy = trained.agent()
        assert isinstance(policy, GroupedAgent)
        self.method, self.source, self._policy = method, method.source, policy
        self.dynamics = trainer.place(stack(trainer.per_seed(lambda: self.source.dynamics(task))))
        self.optimizer = trainer.prepare(Adam(self.dynamics.parameters(), _DYNAMICS_LR))
        context, observation, action, next_observation = self._probe()
        self.scaler = Scaler(observation, next_observation - observation, context)
        self._data = (
            *self.scaler.transition(observation, action, next_observation),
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
        set_rate(self.optimizer, _DYNAMICS_LR * (1 - step / self.method.dynamics_updates))
        self.trainer.optimize(loss.sum(), self.optimizer)
        return Update(env_steps=0 if step else count, metrics={"dynamics_loss": loss})

    def mean_actions(self, observations: Tensor, contexts: Tensor) -> Tensor:
        return self._policy.decide(observations, self._policy.condition(contexts))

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
                infer = learner.source.inference(learner.dynamics, learner.scaler, u)
        with trainer.autocast():
            actions = learner.mean_actions(observation, learner.scaler.context(u))
        self._last = infer, observation, actions
        return actions.flatten(0, 2).cpu().numpy()

"""Two ways to work out a context from an episode's transitions, given a model of the dynamics."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam

from rl_adapter.dynamics import Dynamics, LinearDynamics, Scaler
from transferbench import setting
from transferbench.control import ControlTask
from transferbench.settings import Settings

Inference = Callable[[Tensor, Tensor, Tensor], Tensor]
"""Takes each trial's latest transition as `inputs`, `change` and `weight`, and returns its `u`.

The weight is 0 where the state changed through a reset, and otherwise 1.
"""


@dataclass(frozen=True, kw_only=True)
class ContextSource(Settings, ABC):
    """The part of a method that supplies the context when the task no longer does."""

    @abstractmethod
    def dynamics(self, task: ControlTask) -> nn.Module: ...

    @abstractmethod
    def inference(self, dynamics: Any, scaler: Scaler, start: Tensor) -> Inference:
        """For a batch of episodes whose `u` is at first `start`."""


@dataclass(frozen=True, kw_only=True)
class RidgeRegression(ContextSource):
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
class GradientFit(ContextSource):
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

"""PPO's passes through the plain networks, written out.

Autograd still differentiates the loss, but only as far as the networks' outputs, where it is cheap.
"""

import torch
from torch import Tensor

from rl_adapter.conditioning.plain import as_columns, plain_layers
from rl_adapter.networks import ContextNetwork
from rl_adapter.policies import Policy
from transferbench import Trainer
from transferbench.nn.backprop import Backprop, can_write_out


class PlainPasses:
    """Build it only for networks that it `suits`. Tensors are `[seeds, groups, rows, size]`."""

    @staticmethod
    def suits(policy: Policy, critic: ContextNetwork, trainer: Trainer) -> bool:
        return type(policy) is Policy and all(
            can_write_out(trainer, plain_layers(network)) for network in (policy.actor, critic)
        )

    def __init__(self, policy: Policy, critic: ContextNetwork) -> None:
        self._policy = policy
        self._passes = {net: Backprop(plain_layers(net)) for net in (policy.actor, critic)}
        self._outputs: list[Tensor] = []

    @torch.no_grad()
    def outputs(self, network: ContextNetwork, states: Tensor, contexts: Tensor) -> Tensor:
        """What the actor or the critic returns."""
        columns = self._passes[network].forward(as_columns(network, states, contexts))
        return columns.mT.unflatten(1, states.shape[1:3]).clone()

    def forward(self, states: Tensor, contexts: Tensor) -> list[Tensor]:
        """The policy's outputs and the values, from which to compute a loss for `backward`."""
        self._outputs = [
            self.outputs(network, states, contexts).requires_grad_() for network in self._passes
        ]
        return self._outputs

    def backward(self, loss: Tensor) -> None:
        """Set the `grad` of every parameter."""
        if not self._policy.discrete:
            self._policy.log_std.grad = None
        loss.backward()
        with torch.no_grad():
            for backprop, outputs in zip(self._passes.values(), self._outputs, strict=True):
                assert outputs.grad is not None
                backprop.set_gradients(outputs.grad.flatten(1, 2).mT)

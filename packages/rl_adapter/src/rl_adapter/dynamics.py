"""Models of how a context shapes the next state, from which a context can be worked out.

They see a context as `u`: its distance from the mean training context, in standard deviations.
Tensors are `[seeds, groups, rows, size]`, and `u` is `[seeds, groups, size]`.
"""

from torch import Tensor, cat, nn

from rl_adapter.networks import beside
from transferbench.control import ControlTask
from transferbench.nn import stacked_mlp

_WIDTH = 64


class Dynamics(nn.Module):
    """Predicts the change of state from state and action, joined as `inputs`, and from `u`."""

    def __init__(self, task: ControlTask) -> None:
        super().__init__()
        inputs = task.observation_size + task.action_size + task.context_size
        self.layers = stacked_mlp(inputs, _WIDTH, _WIDTH, task.observation_size, closing_relu=False)

    def forward(self, inputs: Tensor, u: Tensor) -> Tensor:
        return self.layers(beside(inputs, u))


class LinearDynamics(nn.Module):
    """The same, as f(s, a) + Φ(s, a)·u, so that the likeliest `u` has a closed form."""

    def __init__(self, task: ControlTask) -> None:
        super().__init__()
        self.states = task.observation_size
        inputs, outputs = self.states + task.action_size, self.states * (1 + task.context_size)
        self.layers = stacked_mlp(inputs, _WIDTH, _WIDTH, outputs, closing_relu=False)

    def parts(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """f as `[..., states]`, and Φ as `[..., states, size]`."""
        table = self.layers(inputs).unflatten(-1, (self.states, -1))
        return table[..., 0], table[..., 1:]

    def forward(self, inputs: Tensor, u: Tensor) -> Tensor:
        offset, slopes = self.parts(inputs)
        return offset + (slopes * u[:, :, None, None]).sum(dim=-1)


class Scaler:
    """Units that are fitted to the transitions of the training contexts."""

    def __init__(self, observation: Tensor, change: Tensor, context: Tensor) -> None:
        self.state_mean, self.state_std = _moments(observation)
        self.change_std = _moments(change)[1]
        self.context_mean = context.mean(dim=1, keepdim=True)
        spread = context.std(dim=1, keepdim=True)
        self.varies = spread > 1e-6  # Nothing can be learned about an entry that never changes.
        self.context_std = spread.clamp(min=1e-6)

    def transition(
        self, observation: Tensor, action: Tensor, next_observation: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A model's `inputs`, and its target."""
        inputs = cat([(observation - self.state_mean) / self.state_std, action], dim=-1)
        return inputs, (next_observation - observation) / self.change_std

    def u(self, context: Tensor) -> Tensor:
        return self.varies * (context - self.context_mean) / self.context_std

    def context(self, u: Tensor) -> Tensor:
        return self.context_mean + self.varies * u * self.context_std


def _moments(rows: Tensor) -> tuple[Tensor, Tensor]:
    return rows.mean((1, 2), keepdim=True), rows.std((1, 2), keepdim=True).clamp(min=1e-6)

"""The two references without memory: one that is not told the task, and one that is."""

from dataclasses import dataclass

from torch import nn

from meta_rl.networks import Memoryless
from meta_rl.ppo import TrialPPO
from transferbench import setting
from transferbench.control import ControlTask, Need


@dataclass(frozen=True, kw_only=True)
class PPO(TrialPPO):
    """Domain randomisation: it sees only the present state."""

    layers: int = setting(2, at_least=1, at_most=16)

    def policy_core(self, family: ControlTask) -> nn.Module:
        return Memoryless(self.state_size(family), [self.hidden_size] * self.layers)

    def critic_core(self, family: ControlTask) -> nn.Module:
        return self.policy_core(family)


@dataclass(frozen=True, kw_only=True)
class Oracle(PPO):
    """Its state includes the context, in training and in testing."""

    needs = Need.CONTEXT

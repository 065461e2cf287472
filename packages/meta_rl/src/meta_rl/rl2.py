"""RL² (Duan et al., 2016): PPO with a memory that lasts the whole trial, and its stacked form."""

from dataclasses import dataclass
from typing import Literal

from torch import nn

from meta_rl.cells import CELLS, stacked_cell
from meta_rl.family import TaskFamily
from meta_rl.ppo import TrialPPO
from meta_rl.trials import CLOCK_SIZE, input_sizes
from transferbench import UsageError, setting


@dataclass(frozen=True, kw_only=True)
class RL2(TrialPPO):
    """The critic has an ordinary cell of its own, whatever the policy's is."""

    cell: Literal["rnn", "gru", "lstm"] = "lstm"

    @property
    def has_memory(self) -> bool:
        return True

    def policy_core(self, family: TaskFamily) -> nn.Module:
        return CELLS[self.cell](sum(input_sizes(family)), self.hidden_size)

    def critic_core(self, family: TaskFamily) -> nn.Module:
        return CELLS[self.cell](sum(input_sizes(family)) + CLOCK_SIZE, self.hidden_size)


@dataclass(frozen=True, kw_only=True)
class StackedRL2(RL2):
    """`allocation` gives the units for state, action, reward and done: by default, a quarter."""

    allocation: tuple[int, ...] | None = setting(None, at_least=1)

    @property
    def units(self) -> tuple[int, ...]:
        share, left = divmod(self.hidden_size, 4)
        return (share + left, share, share, share) if self.allocation is None else self.allocation

    def check(self, task: TaskFamily) -> None:
        super().check(task)
        if len(self.units) != 4 or sum(self.units) != self.hidden_size or 0 in self.units:
            raise UsageError(
                "allocation must give state, action, reward and done at least one unit each, and "
                f"add up to hidden_size ({self.hidden_size}), not {list(self.units)}."
            )

    def policy_core(self, family: TaskFamily) -> nn.Module:
        return stacked_cell(self.cell, input_sizes(family), self.units)

"""RL² (Duan et al., 2016): PPO with a memory that lasts the whole trial, and its stacked form."""

from dataclasses import dataclass
from typing import Any, Literal

from torch import nn

from meta_rl.cells import CELLS, Blinded, matched_size, stacked_cell
from meta_rl.ppo import TrialPPO
from meta_rl.trials import CLOCK_SIZE, input_sizes
from transferbench import UsageError, setting
from transferbench.control import ControlTask, Need

_INPUTS = ("state", "action", "reward", "done")


@dataclass(frozen=True, kw_only=True)
class RL2(TrialPPO):
    """The critic has an ordinary cell of its own and sees every input, whatever the policy does.

    With `returns="episode"`, a fall is no longer made cheap by the episode that follows it.
    """

    cell: Literal["rnn", "gru", "lstm"] = "lstm"
    returns: Literal["trial", "episode"] = "trial"
    zeroed_input: Literal["none", "state", "action", "reward", "done"] = "none"

    needs = Need.MEMORY

    @property
    def spans_episodes(self) -> bool:
        return self.returns == "trial"

    def recurrent_layer(self, family: Any) -> nn.Module:
        """The policy's cell, for any `ControlTask`. It reads state, action, reward and done."""
        return CELLS[self.cell](sum(input_sizes(family)), self.hidden_size)

    def policy_core(self, family: ControlTask) -> nn.Module:
        layer = self.recurrent_layer(family)
        if self.zeroed_input == "none":
            return layer
        return Blinded(layer, input_sizes(family), _INPUTS.index(self.zeroed_input))

    def critic_core(self, family: ControlTask) -> nn.Module:
        return CELLS[self.cell](sum(input_sizes(family)) + CLOCK_SIZE, self.hidden_size)


@dataclass(frozen=True, kw_only=True)
class Allocated(RL2):
    """`allocation` gives the units for state, action, reward and done: by default, a quarter."""

    allocation: tuple[int, ...] | None = setting(None, at_least=1)

    @property
    def units(self) -> tuple[int, ...]:
        share, left = divmod(self.hidden_size, 4)
        return (share + left, share, share, share) if self.allocation is None else self.allocation

    def check(self, task: ControlTask) -> None:
        super().check(task)
        if len(self.units) != 4 or sum(self.units) != self.hidden_size or 0 in self.units:
            raise UsageError(
                "allocation must give state, action, reward and done at least one unit each, and "
                f"add up to hidden_size ({self.hidden_size}), not {list(self.units)}."
            )


@dataclass(frozen=True, kw_only=True)
class StackedRL2(Allocated):
    """`recurrence="blocks"` is an ablation, in which the four blocks never mix."""

    recurrence: Literal["full", "blocks"] = "full"

    def recurrent_layer(self, family: ControlTask) -> nn.Module:
        return stacked_cell(self.cell, input_sizes(family), self.units, self.recurrence == "blocks")


@dataclass(frozen=True, kw_only=True)
class MatchedRL2(Allocated):
    """An ordinary cell, narrowed until the policy has as many parameters as the stacked one."""

    def recurrent_layer(self, family: ControlTask) -> nn.Module:
        sizes = input_sizes(family)
        units = matched_size(self.cell, sizes, self.units, family.action_size)
        return CELLS[self.cell](sum(sizes), units)

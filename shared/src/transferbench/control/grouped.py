"""The agent of a stacked network that takes its rows grouped by context."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from transferbench.control.agent import Agent, View
from transferbench.control.simulator import Array
from transferbench.training.trainer import Trainer


class GroupedAgent(Agent):
    """It has no memory, and does the work that depends on the context only when that changes."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self._repeats = trainer, 1
        self._contexts: Array | None = None
        self._condition: Any = None

    @abstractmethod
    def condition(self, contexts: Tensor) -> Any:
        """The work on `contexts`, which are `[seeds, groups, size]`."""

    @abstractmethod
    def decide(self, observations: Tensor, condition: Any, view: View | None = None) -> Tensor:
        """Actions for `observations`, both `[seeds, groups, rows, size]`."""

    def start(self, repeats: int = 1) -> None:
        self._repeats, self._contexts = repeats, None

    @torch.no_grad()
    def act(self, view: View) -> Array:
        trainer, seeds = self.trainer, len(self.trainer.seeds)
        shape = (seeds, len(view.step) // (seeds * self._repeats))
        with trainer.autocast():
            if view.context is not self._contexts:
                contexts = trainer.tensor(view.context[:: self._repeats]).unflatten(0, shape)
                self._contexts, self._condition = view.context, self.condition(contexts)
            observations = trainer.tensor(view.observation).view(*shape, self._repeats, -1)
            return self.decide(observations, self._condition, view).flatten(0, 2).cpu().numpy()

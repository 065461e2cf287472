"""What an adapter must know of a test-time method: its loss, and how steps are taken on it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import Literal

from numpy.random import Generator
from torch import Tensor

from nlp_ttt.model import TextModel
from nlp_ttt.tokens import Tokens
from transferbench import setting


@dataclass(frozen=True, kw_only=True)
class StepRule(ABC):
    """Examples come `arrival` at a time, and each such unit gets `test_steps` steps of SGD.

    The step size, and the share of the least confident examples that is adapted to, are the pair
    of `step_sizes` and `adapted_shares` that scores best on source validation data.
    Without such data, the step size is the middle one. `sweep_test_sets` also scores every other
    candidate on the test sets, to show the gain against the step size. That chooses nothing.
    """

    test_steps: int = setting(1, at_least=0, at_most=100)
    step_sizes: tuple[float, ...] = setting((1e-5, 1e-4, 1e-3, 1e-2), at_least=0)
    adapted_shares: tuple[float, ...] = setting((1.0,), above=0, at_most=1)
    weights: Literal["all", "norms"] = "all"
    arrival: int = setting(1, at_least=1, at_most=100_000)
    reset: bool = True
    order: Literal["shuffled", "by-label", "mixed"] = "shuffled"
    retrieval: Literal["none", "bm25", "embedding", "random"] = "none"
    neighbours: int = setting(4, at_least=1, at_most=256)
    sweep_test_sets: bool = False

    @abstractmethod
    def test_losses(
        self, model: TextModel, groups: Sequence[Sequence[Tokens]], rngs: Sequence[Generator]
    ) -> Tensor:
        """A loss for each group, which is a test example and then its retrieved neighbours.

        Every batch that goes through `model` must hold equally many rows from each group, group
        after group. Draw a group's random numbers from its own generator.
        """

    @property
    def rows_per_example(self) -> int:
        """How many rows `test_losses` makes of one group. It bounds memory."""
        return 1 + self.neighbours * (self.retrieval != "none")

    @property
    def middle_step_size(self) -> float:
        return median_low(self.step_sizes)

    @property
    def is_low_rank(self) -> bool:
        return self.arrival == 1 and self.reset

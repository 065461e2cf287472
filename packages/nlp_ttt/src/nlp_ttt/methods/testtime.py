"""What every method that takes gradient steps at test time can set."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from numpy.random import Generator
from torch import Tensor

from nlp_ttt.adaptation.adapters import Adapter, Separately, Together
from nlp_ttt.adaptation.stream import Stream
from nlp_ttt.methods.finetune import FineTune, FineTuner
from nlp_ttt.model import TextModel
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens
from transferbench import Learner, Method, Trainer, UsageError, setting

_MOST_KEPT_TOKENS = 32_768


@dataclass(frozen=True, kw_only=True)
class TestTimeMethod(FineTune):
    """Examples come `arrival` at a time, and each such unit gets `test_steps` steps of SGD.

    The step size, and the share of the least confident examples that is adapted to, are the pair
    of `step_sizes` and `adapted_shares` that scores best on source validation data.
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

    __test__ = False  # For pytest, which would otherwise collect it by its name.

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
    def is_low_rank(self) -> bool:
        return self.arrival == 1 and self.reset

    @property
    def adapter_class(self) -> type[Adapter]:
        return Separately if self.is_low_rank else Together

    def check(self, task: TextTask) -> None:
        super().check(task)
        for name in ("step_sizes", "adapted_shares"):
            if not getattr(self, name):
                raise UsageError(f"{name} is empty: list at least one.")
        kept = (
            self.rows_per_example * task.max_length * (self.test_steps if self.is_low_rank else 1)
        )
        if kept > _MOST_KEPT_TOKENS:
            raise UsageError(
                f"test_steps × maskings × (1 + neighbours) × max_length is {kept:,} tokens an "
                f"example, and the limit is {_MOST_KEPT_TOKENS:,}."
            )

    def training(self) -> Method:
        """The nearest base class that does not adapt."""
        bases = (own for own in type(self).__mro__ if not issubclass(own, TestTimeMethod))
        return next(own for own in bases if issubclass(own, FineTune)).from_values(self.values())

    def test_phase(self, trained: FineTuner, trainer: Trainer) -> tuple[Learner, int]:
        stream = Stream(self, trained)
        return stream, stream.steps

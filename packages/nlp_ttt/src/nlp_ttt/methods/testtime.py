"""The base of every method that takes gradient steps at test time."""

from collections.abc import Sequence
from dataclasses import dataclass

from nlp_ttt.adaptation.adapters import Adapter, LowRankAdapter, PlainAdapter
from nlp_ttt.adaptation.rule import StepRule
from nlp_ttt.adaptation.stream import Stream
from nlp_ttt.methods.finetune import FineTune, FineTuner
from nlp_ttt.model import TextModel
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens
from transferbench import Learner, Method, Trainer, UsageError

_MOST_KEPT_TOKENS = 32_768


@dataclass(frozen=True, kw_only=True)
class TestTimeMethod(StepRule, FineTune):
    """Fine-tuning, and then the steps of its `StepRule` on the test stream."""

    __test__ = False  # For pytest, which would otherwise collect it by its name.

    @property
    def adapter_class(self) -> type[Adapter]:
        return LowRankAdapter if self.is_low_rank else PlainAdapter

    def adapter(self, model: TextModel, source: Sequence[Tokens]) -> Adapter:
        """`source` is the training texts, for retrieval."""
        return self.adapter_class(self, model, source)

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
        bases = (base for base in type(self).__mro__ if not issubclass(base, TestTimeMethod))
        return self.training_as(next(base for base in bases if issubclass(base, FineTune)))

    def test_phase(self, trained: FineTuner, trainer: Trainer) -> tuple[Learner, int]:
        stream = Stream(self.adapter(trained.model, trained.inputs["train"]), trained)
        return stream, stream.steps

"""The base of every method that takes gradient steps at test time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from nlp_ttt.adaptation.adapters import Adapter, LowRankAdapter, PlainAdapter
from nlp_ttt.adaptation.lowrank import has_low_rank_steps
from nlp_ttt.adaptation.rule import StepRule
from nlp_ttt.adaptation.stream import Stream
from nlp_ttt.evaluation import Evaluator
from nlp_ttt.methods.base import require_self_supervision
from nlp_ttt.methods.finetune import FineTune
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Regression
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens
from transferbench import Learner, Method, Trainer, UsageError
from transferbench.errors import UnsuitedError

_MOST_KEPT_TOKENS = 32_768


@dataclass(frozen=True, kw_only=True)
class TestTimeMethod(StepRule, FineTune):
    """Fine-tuning, and then the steps of its `StepRule` on the test stream."""

    __test__ = False  # For pytest, which would otherwise collect it by its name.

    def version_in(self, precision: str) -> int:
        """Release 0.1.0 answered in bf16, which rounds a small step away."""
        return self.version + (precision != "fp32")

    @property
    def adapter_class(self) -> type[Adapter]:
        return LowRankAdapter if self.is_low_rank else PlainAdapter

    def adapter(self, model: TextModel, source: Sequence[Tokens]) -> Adapter:
        """`source` is the training texts, for retrieval."""
        kind = self.adapter_class
        if kind is LowRankAdapter and not has_low_rank_steps(
            model.network, self.weights == "norms"
        ):
            kind = PlainAdapter
        return kind(self, model, source)

    def check(self, task: TextTask) -> None:
        super().check(task)
        for name in ("step_sizes", "adapted_shares"):
            if not getattr(self, name):
                raise UsageError(f"{name} is empty: list at least one.")
        self._check_data(task)
        steps_kept = self.test_steps if self.is_low_rank else 1
        kept = self.rows_per_example * task.longest_input * steps_kept
        if kept > _MOST_KEPT_TOKENS:
            raise UsageError(
                f"test_steps × maskings × (1 + neighbours) × max_length is {kept:,} tokens an "
                f"example, and the limit is {_MOST_KEPT_TOKENS:,}."
            )

    def _check_data(self, task: TextTask) -> None:
        data, is_gated = task.data, min(self.adapted_shares) < 1
        if self.retrieval != "none" and not data.trains:
            raise UsageError("retrieval searches the training texts, and there are none.")
        if is_gated and "validation" not in data.splits:
            raise UsageError("adapted_shares are set on validation data, and there is none.")
        if is_gated and isinstance(data.problem, Regression):
            require_self_supervision(task)
        if data.problem.is_causal and self.reset:
            raise UnsuitedError(
                "a language model is scored on a text before it steps on it, so a step that is "
                "then reset changes nothing. Add --set reset=false."
            )

    def training(self) -> Method:
        """The nearest base class that does not adapt."""
        bases = (base for base in type(self).__mro__ if not issubclass(base, TestTimeMethod))
        return self.training_as(next(base for base in bases if issubclass(base, FineTune)))

    def test_phase(self, trained: Evaluator, trainer: Trainer) -> tuple[Learner, int]:
        model = replace(trained.model, seed=trained.frozen.model.seed)
        stream = Stream(self.adapter(model, trained.inputs.get("train", [])), trained)
        return stream, stream.steps

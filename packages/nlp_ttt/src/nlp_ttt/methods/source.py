"""The model as it comes: a fine-tuned checkpoint, or a causal language model."""

from dataclasses import dataclass

from nlp_ttt.methods.base import TextMethod
from nlp_ttt.task import TextTask


@dataclass(frozen=True, kw_only=True)
class Source(TextMethod):
    """It trains nothing, even where there is data to train on."""

    def budget_for(self, task: TextTask, steps: int) -> int:
        return 0

    def check(self, task: TextTask) -> None:
        task.check_head(task.data.problem)

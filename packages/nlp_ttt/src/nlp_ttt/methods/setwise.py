"""The base of every method that is written as one function from a test set to its answers."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Literal

from torch import Tensor

from nlp_ttt.adaptation.frozen import Frozen
from nlp_ttt.adaptation.target import SetBySet, Target
from nlp_ttt.evaluation import Evaluator
from nlp_ttt.methods.finetune import FineTune
from nlp_ttt.problems import Answer, Classification
from nlp_ttt.task import Split, TextTask
from nlp_ttt.tokens import Tokens
from transferbench import Learner, Method, Trainer
from transferbench.errors import UnsuitedError

Extra = Literal["source data", "a target pool", "target labels"]

_MISSING: dict[Extra, str] = {
    "source data": "it needs labelled source data. Give some with --set validation=FILE.",
    "a target pool": "it needs target text that is not scored. Give --set unlabelled=FILE.",
    "target labels": "it needs labelled target data, which only the text track's shifts have.",
}


@dataclass(frozen=True, kw_only=True)
class SetwiseMethod(FineTune):
    """Fine-tuning, if there is data to train on, and then `answers` for each test set."""

    reads: ClassVar[Extra | None] = None
    """What it finds in `Target.extra`. Only a reference may ask for target labels."""

    @abstractmethod
    def answers(self, frozen: Frozen, target: Target) -> list[Answer]:
        """One for each of `target.inputs`. It must leave `frozen.model` as it is."""

    def extra(self, task: TextTask) -> Split:
        if self.reads == "source data":
            return task.source_examples()
        if self.reads == "target labels":
            return task.target_examples()
        pool = task.data.unlabelled if self.reads else []
        return Split(pool, [None] * len(pool))

    def check(self, task: TextTask) -> None:
        super().check(task)
        if self.reads and not self.extra(task).texts:
            raise UnsuitedError(_MISSING[self.reads])

    def training(self) -> Method:
        return self.training_as(FineTune)

    def test_phase(self, trained: Evaluator, trainer: Trainer) -> tuple[Learner, int]:
        phase = SetBySet(partial(self.answers, trained.frozen), self.extra(trained.task), trained)
        return phase, phase.steps


def require_classes(task: TextTask) -> None:
    if not isinstance(problem := task.data.problem, Classification):
        raise UnsuitedError(f"it needs a fixed set of classes, and the task is {problem.kind}.")


def require_causal(task: TextTask) -> None:
    if not (problem := task.data.problem).is_causal:
        raise UnsuitedError(f"it needs a causal language model, and the task is {problem.kind}.")


def as_adapted(answers: Iterable[Answer]) -> list[Answer]:
    return [answer._replace(adapted=True) for answer in answers]


def from_logits(frozen: Frozen, logits: Iterable[Tensor], inputs: Sequence[Tokens]) -> list[Answer]:
    return as_adapted(map(frozen.model.problem.answer, logits, inputs))

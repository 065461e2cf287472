"""What every method of the suite has: a way to build the model, and to score it."""

from dataclasses import dataclass

from nlp_ttt.evaluation import Evaluator
from nlp_ttt.heads import NO_MLM_HEAD, TwoHeads
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Problem
from nlp_ttt.task import TextTask
from transferbench import Learner, Method, Trainer, UsageError, setting

_HEAVY_HIDDEN_SIZE = 256


@dataclass(frozen=True, kw_only=True)
class TextMethod(Method):
    """`diagnosed` is how many examples of each test split get their gradients compared."""

    diagnosed: int = setting(100, at_least=0)

    def learner(self, task: TextTask, trainer: Trainer, steps: int) -> Learner:
        return Evaluator(self.model(task, task.data.problem, trainer), task, self.diagnosed)

    def is_heavy(self, task: TextTask) -> bool:
        return task.pretrained.hidden_size >= _HEAVY_HIDDEN_SIZE

    def network(self, task: TextTask, problem: Problem) -> TwoHeads:
        return TwoHeads(task.pretrained, problem, task.mlm_source)

    def model(self, task: TextTask, problem: Problem, trainer: Trainer) -> TextModel:
        return TextModel.around(self.network(task, problem), task, problem, trainer)


def require_self_supervision(task: TextTask) -> None:
    """For a method that calls `TextModel.self_supervised_losses`."""
    if not task.data.problem.is_causal and task.mlm_source is None:
        raise UsageError(NO_MLM_HEAD)


def require_second_loss(task: TextTask) -> None:
    """For a method that trains on the MLM loss beside the task's."""
    if task.data.problem.is_causal:
        raise UsageError(
            "a language model's task is its self-supervised loss, so there is no second loss to "
            "train beside it. Use finetune."
        )
    require_self_supervision(task)

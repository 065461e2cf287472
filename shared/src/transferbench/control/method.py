"""A control method declares what it needs, and its learner supplies an agent."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import TYPE_CHECKING, ClassVar

from transferbench.control.agent import Agent
from transferbench.control.evaluation import Evaluator
from transferbench.control.scenarios import Outputs
from transferbench.control.simulator import Simulator
from transferbench.control.task import ControlTask
from transferbench.errors import UnsuitedError
from transferbench.interfaces import Learner, Method, Scores, Video

if TYPE_CHECKING:
    from transferbench.training.trainer import Trainer


class Need(Flag):
    """What a method asks of a task. Join several with `|`."""

    NOTHING = 0
    CONTEXT = auto()
    """The true context, in training and in testing."""
    TRAINING_CONTEXT = auto()
    """The true context, in training only."""
    FIXED_CONTEXTS = auto()
    """A finite list of training contexts."""
    MEMORY = auto()
    """Earlier steps of the trial."""
    CONTINUOUS_ACTIONS = auto()


# For each need: whether a task meets it, and the reason for refusing one that does not.
_CHECKS: dict[Need, tuple[Callable[[ControlTask], bool], str]] = {
    Need.CONTEXT | Need.TRAINING_CONTEXT: (
        lambda task: task.context_size > 0,
        "needs the true context, and this task shows none",
    ),
    Need.FIXED_CONTEXTS: (
        lambda task: task.fixed_contexts is not None,
        "needs a list of train_contexts, and this task draws new ones (as with train_ranges)",
    ),
    Need.MEMORY: (
        lambda task: task.episodes * task.horizon > 1,
        "adapts from earlier steps, and this task's trials last one step",
    ),
    Need.CONTINUOUS_ACTIONS: (
        lambda task: not task.discrete,
        "needs continuous actions, and this task's are discrete",
    ),
}


@dataclass(frozen=True, kw_only=True)
class ControlMethod(Method, ABC):
    """It runs on every `ControlTask` that meets its `needs`, in either control suite."""

    needs: ClassVar[Need] = Need.NOTHING

    @property
    def told(self) -> bool:
        """Whether its agent sees the context."""
        return Need.CONTEXT in self.needs

    @property
    def told_in_training(self) -> bool:
        return self.told or Need.TRAINING_CONTEXT in self.needs

    def check(self, task: ControlTask) -> None:
        for need, (is_met, reason) in _CHECKS.items():
            if need & self.needs and not is_met(task):
                raise UnsuitedError(f"the method {reason}.")


class ControlLearner(Learner):
    """A learner that is scored, and filmed, through its agent. The arguments are `Evaluator`'s."""

    def __init__(
        self,
        task: ControlTask,
        trainer: Trainer,
        *,
        told: bool,
        simulator: Callable[[int], Simulator] | None = None,
    ) -> None:
        self.task, self.trainer = task, trainer
        self.evaluator = Evaluator(task, trainer, told=told, simulator=simulator)

    @abstractmethod
    def agent(self) -> Agent:
        """The model as it acts at test time, for all the trainer's seeds."""

    def evaluate(self) -> Sequence[Scores]:
        with self.trainer.autocast():  # Held throughout, so that weights are cast only once.
            return self.evaluator.scores(self.agent())

    def outputs(self, index: int) -> Outputs:
        return self.evaluator.outputs(index)

    def video(self) -> Video:
        return self.evaluator.video(self.agent())

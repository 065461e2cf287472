"""What a suite supplies: tasks, methods, and the learners that methods build."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import getattr_static
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from transferbench.errors import UsageError
from transferbench.settings import Settings

if TYPE_CHECKING:
    from transferbench.training.trainer import Trainer

Scores = dict[str, dict[str, float]]
"""One seed's results, by split and then by metric."""

_NO_PART_OF_TRAINING = (
    *("budget_for", "check", "fewest_steps", "memory_bytes", "needs", "search_space"),
    *("test_phase", "training", "version", "version_in"),
)


class Stateful(Protocol):
    """A part whose state is a nest of dicts, lists, arrays, tensors and plain values."""

    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


@dataclass(frozen=True)
class Update:
    """What one call of `Learner.update` did, for each of its seeds.

    `metrics` holds diagnostics such as losses, each a number or a tensor `[seeds]`. A seed whose
    metric is not finite has diverged, and is reported as failed.
    """

    steps: int = 1
    updates: int = 1
    env_steps: int = 0
    metrics: Mapping[str, Any] = field(default_factory=dict)


class Video(NamedTuple):
    """`frames` are RGB bytes, `[height, width, 3]`."""

    frames: Iterable[Any]
    frames_per_second: float


class Learner(ABC):
    """A model in training, for all the seeds of one trainer."""

    @abstractmethod
    def update(self, step: int) -> Update:
        """Do the next piece of training, given that `step` units of the budget are spent."""

    @abstractmethod
    def evaluate(self) -> Sequence[Scores]:
        """Score each seed. Draw from `Trainer.new_rngs`, never from `Trainer.rngs`."""

    @abstractmethod
    def parts(self) -> Mapping[str, Stateful]:
        """Everything that training changes, by name. The trainer saves and restores these."""

    def model_state(self, index: int) -> Mapping[str, Any]:
        """What the finished run of the `index`-th seed keeps as its checkpoint."""
        return {name: part.state_dict() for name, part in self.parts().items()}

    def load_model_state(self, state: Mapping[str, Any]) -> None:
        """Take up what `model_state` returned. The learner has one seed."""
        parts = self.parts()
        for name, part_state in state.items():
            parts[name].load_state_dict(part_state)

    def continue_from(self, state: Mapping[str, Any], step: int) -> None:
        """Like `load_model_state`, when training is to go on from `step`.

        Whatever `model_state` leaves out, such as a replay buffer, has to be built up again.
        """
        self.load_model_state(state)

    def diagnostics(self, index: int) -> Scores:
        """More scores for that seed. They are taken once, at the end, and count as no cost."""
        return {}

    def outputs(self, index: int) -> Mapping[str, Iterable[Mapping[str, Any]]]:
        """Details of that seed's latest evaluation, by name. Each becomes `<name>.jsonl`."""
        return {}

    def video(self) -> Video:
        """The model at work, for `transferbench render`."""
        raise UsageError("this run has nothing to film. Runs of control tasks do.")


@dataclass(frozen=True, kw_only=True)
class Task(Settings):
    """A problem with its shift: what is trained on, what is tested on, and how it is scored."""

    version: ClassVar[int] = 1
    """Raise it when a change of code changes results, so that stored runs are not reused."""

    def prepare(self) -> dict[str, str]:
        """Fetch and check the task's inputs before any training, and return their fingerprints."""
        return {}

    def describe(self) -> str:
        """What `prepare` found, for the user to check. A run begins by printing it."""
        return ""


@dataclass(frozen=True, kw_only=True)
class Method(Settings, ABC):
    """A way to learn a task. Its fields are its settings."""

    version: ClassVar[int] = 1
    """Raise it when a change of code changes results, so that stored runs are not reused."""
    most_stacked_seeds: ClassVar[int] = 1
    """How many seeds one learner can train side by side."""
    data_parallel: ClassVar[bool] = False
    """Whether its learner shares out its batches through `Trainer.shard`."""

    @abstractmethod
    def learner(self, task: Any, trainer: Trainer, steps: int) -> Learner:
        """Build the learner for `trainer.seeds`, which will be trained for `steps`."""

    def version_in(self, precision: str) -> int:
        """Its `version` in runs of that precision, for a change that spares the other precision."""
        return self.version

    def check(self, task: Any) -> None:
        """Raise `UsageError` if these settings cannot work on `task`."""

    def budget_for(self, task: Any, steps: int) -> int:
        """The steps that it trains for when given `steps`: 0 if it tests a model as it comes."""
        return steps

    def fewest_steps(self, task: Any) -> int:
        """The smallest budget with which anything is learnt. A smaller one is refused."""
        return 1

    def memory_bytes(self, task: Any, steps: int) -> int:
        """Roughly the most memory that one seed takes in training, or 0 if that is not known."""
        return 0

    def is_heavy(self, task: Any) -> bool:
        """Whether large matrix products dominate, so that bf16 and several threads pay."""
        return False

    def training(self) -> Method:
        """The method that trains this one's model. Runs that agree on it share one training."""
        return self

    def training_as(self, base: type[Method]) -> Method:
        """For `training`: the base class `base` with these settings, if that trains the same model.

        A subclass that overrides anything that `base` trains with, such as its loss or its
        network, must be trained as itself, and shares its model with no other method.
        """
        settings = base.setting_names()
        for name in set(dir(base)) - {*settings, *_NO_PART_OF_TRAINING}:
            is_overridden = getattr_static(type(self), name) is not getattr_static(base, name)
            if is_overridden and not name.startswith(("__", "_abc_")):
                return self
        return base(**{name: getattr(self, name) for name in settings})

    def test_phase(self, trained: Any, trainer: Trainer) -> tuple[Learner, int] | None:
        """For a method that adapts at test time: the learner that does so, and its steps.

        `trained` may have been rebuilt from its `model_state`, so rely on nothing else of it.
        """
        return None

"""A task family: the tasks that trials are drawn from, and a simulator for many at once."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from numpy.random import Generator
from numpy.typing import NDArray

from transferbench import Task, setting

Array = NDArray[Any]


class Outcome(NamedTuple):
    """One step, with a row for each simulation. An unstable one is also `terminated`."""

    observation: Array
    reward: Array
    terminated: Array
    unstable: Array
    info: dict[str, Array]


class Simulator(ABC):
    """Many copies of an environment. Methods act on the copies `ids`, one row for each.

    Every trial starts with `set_tasks` and `reset`, so a simulator holds nothing to checkpoint.
    """

    @abstractmethod
    def set_tasks(self, ids: Array, tasks: Array) -> None:
        """Change the tasks, which then hold across resets. The robots stay as they are."""

    @abstractmethod
    def reset(self, ids: Array, rng: Generator) -> Array:
        """Start episodes, and return their observations."""

    @abstractmethod
    def step(self, ids: Array, actions: Array) -> Outcome:
        """Take unclipped `actions`. The caller keeps the time limit."""


@dataclass(frozen=True, kw_only=True)
class TaskFamily(Task, ABC):
    """A trial is `episodes` episodes of one task, each of at most `horizon` steps."""

    episodes: int = setting(2, at_least=1, at_most=100)
    horizon: int = setting(200, at_least=1, at_most=10_000)
    test_trials: int = setting(40, at_least=1, at_most=10_000)

    observation_size: ClassVar[int]
    action_size: ClassVar[int]
    splits: ClassVar[tuple[str, ...]] = ("source", "shifted")

    @abstractmethod
    def simulator(self, count: int) -> Simulator: ...

    @abstractmethod
    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        """Tasks as `[count, size]`."""

    @abstractmethod
    def parse_task(self, value: Any) -> Array:
        """One row of `draw_tasks` from what a user passed to `reset`, or a `UsageError`."""

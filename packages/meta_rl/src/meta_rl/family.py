"""The form of control task whose contexts, here called tasks, are drawn from distributions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from numpy.random import Generator

from meta_rl.schedules import Schedule
from transferbench import UsageError, control, setting
from transferbench.control import ControlTask
from transferbench.control.scenarios import DrawnContexts, Scenario
from transferbench.control.simulator import Array
from transferbench.control.task import finite_numbers

_MOST_TRACED_STEPS = 10_000_000


class Simulator(control.Simulator):
    """A family's simulator. It is given actions unclipped."""

    @abstractmethod
    def set_tasks(self, ids: Array, tasks: Array) -> None:
        """Change the tasks, which then hold across resets. The robots stay as they are."""

    def set_contexts(self, ids: Array, contexts: Array) -> None:
        self.set_tasks(ids, contexts)


@dataclass(frozen=True, kw_only=True)
class TaskFamily(ControlTask, ABC):
    """Each of its `splits` is tested on `test_trials` fresh tasks.

    A family may have a dial: one number that picks a task, such as the goal velocity. Each of
    `schedules` turns it during a test episode, and lists (value, steps) pairs. The plot of the
    memory's principal components sweeps it over `dial_values`.
    """

    episodes: int = setting(2, at_least=1, at_most=100)
    horizon: int = setting(200, at_least=1, at_most=10_000)
    test_trials: int = setting(40, at_least=1, at_most=10_000)
    schedules: dict[str, tuple[tuple[float, int], ...]] = field(default_factory=dict)

    dial_name: ClassVar[str] = "task"
    dial_values: ClassVar[tuple[float, ...]] = ()
    clips_actions = False
    survives_nan = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.schedules:
            if name in (*self.splits, "all", "train", "training"):
                raise UsageError(f"a schedule cannot be called {name!r}, which names a split.")
            self.switches(f"schedule {name!r}", self.schedules[name], self.dial)
        if self.schedules and (steps := self.test_trials * self.horizon) > _MOST_TRACED_STEPS:
            raise UsageError(
                f"test_trials × horizon is {steps:,} steps a schedule, "
                f"and the limit is {_MOST_TRACED_STEPS:,}."
            )

    @abstractmethod
    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        """Tasks as `[count, size]`."""

    def parse_task(self, value: Any) -> Array:
        """One row of `draw_tasks` from what a user passed to `reset`, or a `UsageError`."""
        return finite_numbers(value, self._example().shape[1], "task")

    def dial(self, value: float) -> Array:
        """The task at one value of the dial."""
        return self.parse_task(value)

    def labels(self, tasks: Array) -> Array:
        """What matters about `tasks`, at about unit scale. It is the context that is told."""
        return tasks

    @property
    def label_size(self) -> int:
        return self.context_size

    def tracking_error(self, dial: Array, velocity: Array) -> Array | None:
        """How far `velocity` is from what the dial asks for, if it asks for one."""
        return None

    def draw_contexts(self, count: int, split: str, rng: Generator) -> Array:
        return self.draw_tasks(count, split, rng)

    def parse_context(self, value: Any) -> Array:
        return self.parse_task(value)

    def show_contexts(self, contexts: Array, rng: Generator, training: bool) -> Array:
        return self.labels(contexts)

    def scenarios(self) -> list[Scenario]:
        return [
            *(DrawnContexts(self, split, self.test_trials) for split in self.splits),
            *(
                Schedule(self, name, forgets)
                for name in self.schedules
                for forgets in (False, True)
            ),
        ]


def stratified_uniform(low: float, high: float, count: int, rng: Generator) -> Array:
    """Uniform draws, one from each of `count` equal parts, so that no batch is lopsided."""
    return low + (high - low) * (rng.permutation(count) + rng.random(count)) / count

"""A task family: the tasks that trials are drawn from, and a simulator for many at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from transferbench import Task, UsageError, setting

Array = NDArray[Any]


class Outcome(NamedTuple):
    """One step, with a row for each simulation. An unstable one is also `terminated`.

    Three entries of `info` are scored if present: `distance` (covered in this step), `fallen`, and
    `x_velocity`.
    """

    observation: Array
    reward: Array
    terminated: Array
    unstable: Array
    info: dict[str, Array]


class Simulator(ABC):
    """Many copies of an environment. Methods act on the copies `ids`, one row for each.

    Every trial starts with `set_tasks` and `reset`, so a simulator holds nothing to checkpoint.
    """

    steps_per_second: float = 10.0

    @abstractmethod
    def set_tasks(self, ids: Array, tasks: Array) -> None:
        """Change the tasks, which then hold across resets. The robots stay as they are."""

    @abstractmethod
    def reset(self, ids: Array, rng: Generator) -> Array:
        """Start episodes, and return their observations."""

    @abstractmethod
    def step(self, ids: Array, actions: Array) -> Outcome:
        """Take unclipped `actions`, or one-hot ones. The caller keeps the time limit."""

    def picture(self) -> Array:
        """The first copy as it is now, in RGB bytes `[height, width, 3]`."""
        raise UsageError(f"{type(self).__name__} draws no pictures.")


@dataclass(frozen=True, kw_only=True)
class TaskFamily(Task, ABC):
    """A trial is `episodes` episodes of one task, each of at most `horizon` steps.

    A family may have a dial: one number that picks a task, such as the goal velocity. Each of
    `schedules` turns it during a test episode, and lists (value, steps) pairs. The plot of the
    memory's principal components sweeps it over `dial_values`.
    """

    episodes: int = setting(2, at_least=1, at_most=100)
    horizon: int = setting(200, at_least=1, at_most=10_000)
    test_trials: int = setting(40, at_least=1, at_most=10_000)
    schedules: dict[str, tuple[tuple[float, int], ...]] = field(default_factory=dict)

    observation_size: ClassVar[int]
    action_size: ClassVar[int]
    discrete: ClassVar[bool] = False
    splits: ClassVar[tuple[str, ...]] = ("source", "shifted")
    dial_name: ClassVar[str] = "task"
    dial_values: ClassVar[tuple[float, ...]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.schedules:
            if name in (*self.splits, "all", "train", "training"):
                raise UsageError(f"a schedule cannot be called {name!r}, which names a split.")
            self.switches(f"schedule {name!r}", self.schedules[name], self.dial)

    @abstractmethod
    def simulator(self, count: int) -> Simulator: ...

    @abstractmethod
    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        """Tasks as `[count, size]`."""

    def parse_task(self, value: Any) -> Array:
        """One row of `draw_tasks` from what a user passed to `reset`, or a `UsageError`."""
        return numbers(value, self._example().shape[1])

    def dial(self, value: float) -> Array:
        """The task at one value of the dial."""
        return self.parse_task(value)

    def labels(self, tasks: Array) -> Array:
        """What matters about `tasks`, at about unit scale. Only `oracle` and `rl2-sysid` ask."""
        return tasks

    @property
    def label_size(self) -> int:
        return self.labels(self._example()).shape[1]

    def tracking_error(self, dial: Array, velocity: Array) -> Array | None:
        """How far `velocity` is from what the dial asks for, if it asks for one."""
        return None

    def switches(
        self, name: str, schedule: Iterable[tuple[Any, int]], parse: Callable[[Any], Array]
    ) -> dict[int, Array]:
        """The task that begins at each step of an episode. The last one holds to its end."""
        switches, step = {}, 0
        try:
            parts = [(value, steps) for value, steps in schedule]
        except (TypeError, ValueError):
            raise UsageError(f"{name} must list (task, steps) pairs.") from None
        for value, steps in parts:
            if not isinstance(steps, int | np.integer) or steps < 1:
                raise UsageError(f"each part of {name} must last 1 step or more, not {steps!r}.")
            try:
                switches[step] = parse(value)
            except UsageError as error:
                raise UsageError(f"in {name}, {error}") from None
            step += int(steps)
        if not 0 < step <= self.horizon:
            raise UsageError(
                f"{name} lasts {step} steps, and must last from 1 to the horizon, {self.horizon}."
            )
        return switches

    def _example(self) -> Array:
        return self.draw_tasks(1, "source", np.random.default_rng(0))


def numbers(value: Any, size: int) -> Array:
    """A user's task as `size` finite numbers."""
    wanted = "one finite number" if size == 1 else f"a list of {size} finite numbers"
    try:
        row = np.array(value, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise UsageError(f"task must be {wanted}, not {value!r}.") from None
    if row.shape != (size,):
        raise UsageError(f"task must be {wanted}, and this one has shape {row.shape}.")
    if not np.isfinite(row).all():
        raise UsageError(f"task must be {wanted}, not {value!r}.")
    return row


def evenly(low: float, high: float, count: int, rng: Generator) -> Array:
    """Uniform draws, one from each of `count` equal parts, so that no batch is lopsided."""
    return low + (high - low) * (rng.permutation(count) + rng.random(count)) / count

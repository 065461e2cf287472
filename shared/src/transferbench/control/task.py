"""A control task: its sizes, its trials, the contexts of training, and how it is tested."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from gymnasium import Space
from numpy.random import Generator

from transferbench.control.scenarios import DrawnContexts, Scenario, Tally
from transferbench.control.simulator import Array, Simulator
from transferbench.errors import UsageError
from transferbench.interfaces import Task
from transferbench.settings import setting


@dataclass(frozen=True, kw_only=True)
class ControlTask(Task, ABC):
    """A trial is `episodes` episodes in one context, each of at most `horizon` steps.

    A raw context is a row of numbers that the simulator understands. A method that is told the
    context gets what `show_contexts` makes of that row.
    """

    episodes: int = setting(1, at_least=1, at_most=100)
    horizon: int = setting(200, at_least=1, at_most=100_000)

    observation_size: ClassVar[int]
    action_size: ClassVar[int]
    discrete: ClassVar[bool] = False
    splits: ClassVar[tuple[str, ...]] = ("source", "shifted")
    visits: ClassVar[int] = 1
    """How many training trials in a row each of `fixed_contexts` gets."""
    horizon_is_terminal: ClassVar[bool] = False
    clips_actions: ClassVar[bool] = True
    """Whether actions are clipped to ±1 before the simulator gets them."""
    survives_nan: ClassVar[bool] = False
    """Whether a step that is not finite only ends its episode as unstable, or fails the run."""

    @abstractmethod
    def simulator(self, count: int) -> Simulator: ...

    @abstractmethod
    def draw_contexts(self, count: int, split: str, rng: Generator) -> Array:
        """Raw contexts from one of `splits`, as `[count, size]`."""

    def open_simulator(self, count: int) -> Simulator:
        """`simulator`, as lanes use it. A form of task with another kind of simulator wraps it."""
        return self.simulator(count)

    def native_action_space(self) -> Space[Any] | None:
        """That of the outside environment which the task wraps, and to which it scales actions."""
        return None

    def native_observation_space(self) -> Space[Any] | None:
        """That of the same environment, whose observations the task flattens."""
        return None

    # Training

    @property
    def fixed_contexts(self) -> Array | None:
        """The raw contexts that training cycles through, or `None` if it draws new ones."""
        return None

    def training_contexts(self, numbers: Array, rng: Generator) -> tuple[Array, Array]:
        """The raw contexts of a seed's trials `numbers`, and their places in `fixed_contexts`."""
        return self.draw_contexts(len(numbers), "source", rng), np.zeros(len(numbers), int)

    # What a method can be told

    def show_contexts(self, contexts: Array, rng: Generator, training: bool) -> Array:
        """What a told method sees of raw `contexts`: `[trials, context_size]`, at unit scale."""
        return contexts

    @property
    def raw_context_size(self) -> int:
        return self._example().shape[1]

    @property
    def context_size(self) -> int:
        return self.show_contexts(self._example(), np.random.default_rng(0), True).shape[1]

    def is_blurred(self, training: bool) -> bool:
        """Whether one context is shown differently from trial to trial."""
        return False

    # Testing

    def scenarios(self) -> list[Scenario]:
        """The batches of trials that an evaluation plays."""
        return [DrawnContexts(self, split) for split in self.splits]

    def episode_metrics(self, info: Mapping[str, Tally]) -> dict[str, Array]:
        """Scores beside the return, each `[episodes, trials]`, from the simulator's `info`."""
        metrics = {}
        if "distance" in info:
            metrics["distance"] = info["distance"].total
        if "fallen" in info:
            metrics["falls"] = info["fallen"].last
        if "success" in info:
            metrics["success"] = info["success"].highest
        return metrics

    # Contexts that users pass in

    def parse_context(self, value: Any) -> Array:
        """One raw context from what a user passed to `reset`, or a `UsageError`."""
        return finite_numbers(value, self.raw_context_size, "context")

    def switches(
        self, name: str, schedule: Iterable[tuple[Any, int]], parse: Callable[[Any], Array]
    ) -> dict[int, Array]:
        """The context that begins at each step of an episode. The last one holds to its end."""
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
        return self.draw_contexts(1, "source", np.random.default_rng(0))


def finite_numbers(value: Any, size: int, name: str) -> Array:
    """A user's `value` as `size` finite numbers. An error calls it `name`."""
    wanted = "one finite number" if size == 1 else f"a list of {size} finite numbers"
    try:
        row = np.array(value, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        raise UsageError(f"{name} must be {wanted}, not {value!r}.") from None
    if row.shape != (size,):
        raise UsageError(f"{name} must be {wanted}, and this one has shape {row.shape}.")
    if not np.isfinite(row).all():
        raise UsageError(f"{name} must be {wanted}, not {value!r}.")
    return row

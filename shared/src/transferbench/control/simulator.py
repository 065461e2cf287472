"""The batched simulator: many copies of an environment, each in a context of its own."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from transferbench.errors import UsageError

Array = NDArray[Any]


class Outcome(NamedTuple):
    """One step, with a row for each copy.

    `terminated` means that no reward can follow. A copy whose simulation has broken down is
    `unstable`, and `terminated` too. The task's `episode_metrics` scores entries of `info`.
    """

    observation: Array
    reward: Array
    terminated: Array
    unstable: Array
    info: dict[str, Array]

    @classmethod
    def of(
        cls, observation: Array, reward: Array, terminated: Array | None = None, **info: Array
    ) -> Self:
        """The outcome of a simulation that cannot become unstable."""
        never = np.zeros(len(reward), bool)
        return cls(observation, reward, never if terminated is None else terminated, never, info)

    @property
    def truncated(self) -> Array | bool:
        """Whether the environment cut the episode short, which it says in `info["truncated"]`.

        The task's horizon needs no such entry. Either way, learners bootstrap from the last state.
        """
        return self.info.get("truncated", False)


class Simulator(ABC):
    """Many copies of an environment. Methods act on the copies `ids`, with a row for each."""

    steps_per_second: float = 10.0

    @abstractmethod
    def set_contexts(self, ids: Array, contexts: Array) -> None:
        """Change the raw contexts, which then hold across resets. Episodes under way go on."""

    @abstractmethod
    def reset(self, ids: Array, rng: Generator) -> Array:
        """Start episodes, and return their observations."""

    @abstractmethod
    def step(self, ids: Array, actions: Array) -> Outcome:
        """Discrete `actions` are one-hot. The caller keeps the task's time limit."""

    def reset_for_training(self, ids: Array, rng: Generator, visits: Array) -> Array:
        """Start training trials. `visits` counts the trials in a row that each context has had."""
        return self.reset(ids, rng)

    def place(self, ids: Array, states: Array) -> Array:
        """Put episodes that have just started into `states`, and return their observations."""
        raise UsageError("this environment does not take a starting state.")

    def picture(self) -> Array:
        """The first copy as it is now, in RGB bytes `[height, width, 3]`."""
        raise UsageError(f"{type(self).__name__} draws no pictures, so there is nothing to film.")

    def state_dict(self) -> dict[str, Any]:
        """Every attribute that is an array or has a `state_dict`.

        A simulator that keeps state anywhere else overrides this and `load_state_dict`.
        """
        return {
            name: part if isinstance(part, np.ndarray) else part.state_dict()
            for name, part in vars(self).items()
            if isinstance(part, np.ndarray) or hasattr(part, "state_dict")
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, saved in state.items():
            if isinstance(saved, np.ndarray):
                getattr(self, name)[...] = saved
            else:
                getattr(self, name).load_state_dict(saved)

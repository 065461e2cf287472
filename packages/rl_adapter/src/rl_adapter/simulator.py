"""A simpler form of simulator, for environments that take their context only when they reset."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.random import Generator

from transferbench import UsageError, control
from transferbench.control import Outcome
from transferbench.control.simulator import Array

_HELD = "held_contexts"


class Simulator(ABC):
    """Many copies of an environment. Methods act on the copies `ids`, one row for each."""

    @abstractmethod
    def reset(self, ids: Array, contexts: Array, rng: Generator, visit: int | None = None) -> Array:
        """Start episodes in raw `contexts`, and return their observations.

        In training, `visit` counts the episodes played in a row in this context.
        """

    @abstractmethod
    def step(self, ids: Array, actions: Array) -> tuple[Array, Array, Array]:
        """Return observations, rewards and terminations. The caller keeps the time limit."""

    def measurements(self, ids: Array) -> dict[str, Array]:
        """Figures to report beside the return, as they stand when an episode has ended."""
        return {}

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class ContextAtReset(control.Simulator):
    """Such a simulator as a full one, which holds each context until the next reset."""

    def __init__(self, inner: Simulator, count: int, variables: int) -> None:
        self._inner, self._contexts = inner, np.zeros((count, variables))
        self._awaits_reset = np.zeros(count, bool)

    def set_contexts(self, ids: Array, contexts: Array) -> None:
        self._contexts[ids], self._awaits_reset[ids] = contexts, True

    def reset(self, ids: Array, rng: Generator) -> Array:
        self._awaits_reset[ids] = False
        return self._inner.reset(ids, self._contexts[ids], rng)

    def reset_for_training(self, ids: Array, rng: Generator, visits: Array) -> Array:
        self._awaits_reset[ids] = False
        starts = zip(ids[:, None], visits.tolist(), strict=True)
        return np.concatenate([self._inner.reset(i, self._contexts[i], rng, k) for i, k in starts])

    def step(self, ids: Array, actions: Array) -> Outcome:
        if self._awaits_reset[ids].any():
            raise UsageError("this environment cannot change its context in mid-episode.")
        return Outcome.of(*self._inner.step(ids, actions), **self._inner.measurements(ids))

    def state_dict(self) -> dict[str, Any]:
        return {**self._inner.state_dict(), _HELD: self._contexts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._contexts[:], self._awaits_reset[:] = state.get(_HELD, 0), False
        self._inner.load_state_dict({name: part for name, part in state.items() if name != _HELD})

"""Running scales for observations and rewards. They change between batches, never within one."""

from typing import Any

import numpy as np

from transferbench.control.simulator import Array

_CLIP = 10.0


class Moments:
    """The mean and variance of every row seen so far; before the first, 0 and 1."""

    def __init__(self, *shape: int) -> None:
        self.count, self.mean, self.variance = 0, np.zeros(shape), np.ones(shape)

    @property
    def std(self) -> Array:
        return np.sqrt(self.variance + 1e-8)

    def add(self, rows: Array) -> None:
        share = len(rows) / (self.count + len(rows))
        shift = rows.mean(axis=0) - self.mean
        within = (1 - share) * self.variance + share * rows.var(axis=0)
        self.variance = np.asarray(within + share * (1 - share) * shift**2)
        self.mean = np.asarray(self.mean + share * shift)
        self.count += len(rows)

    def standardise(self, rows: Array) -> Array:
        return np.clip((rows - self.mean) / self.std, -_CLIP, _CLIP)

    def state_dict(self) -> dict[str, Any]:
        return {"count": self.count, "mean": self.mean, "variance": self.variance}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.count, self.mean, self.variance = state["count"], state["mean"], state["variance"]

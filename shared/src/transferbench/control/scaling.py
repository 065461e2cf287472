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

    def member_state(self, index: int) -> dict[str, Any]:
        """The state of one seed, where the first axis holds several."""
        kept = slice(index, index + 1)
        return {"count": self.count, "mean": self.mean[kept], "variance": self.variance[kept]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.count, self.mean, self.variance = state["count"], state["mean"], state["variance"]


class ReturnScale:
    """Scales rewards by the spread of each lane's running discounted return, one scale a seed.

    Returns, and so a critic's targets, then lie near unit scale on any task. The sum runs forwards
    because a short rollout does not see an episode's end.
    """

    def __init__(self, moments: Moments, lanes: int, gamma: float) -> None:
        """`moments` has an entry for each seed. It belongs to the model, and is saved with that."""
        self._moments, self._gamma = moments, gamma
        self._returns = np.zeros((len(moments.mean), lanes))

    def scaled(self, rewards: Array, ended: Array) -> Array:
        """Take in one rollout, `[time, seeds, lanes]`, and return its rewards at the new scale."""
        returns = np.empty(rewards.shape)
        for time, (reward, is_last) in enumerate(zip(rewards, ended, strict=True)):
            returns[time] = reward + self._gamma * self._returns
            self._returns = np.where(is_last, 0, returns[time])
        self._moments.add(returns.swapaxes(1, 2).reshape(-1, len(self._returns)))
        return rewards / self._moments.std[:, None]

    def state_dict(self) -> dict[str, Any]:
        return {"returns": self._returns}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._returns = state["returns"]

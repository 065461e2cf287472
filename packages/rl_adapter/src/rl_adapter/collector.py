"""Plays training episodes for every seed at once, and fills each seed's replay buffer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from rl_adapter.replay import Replay
from transferbench.control import ControlTask
from transferbench.control.lanes import Lanes
from transferbench.control.simulator import Array


class Collector:
    """`lanes` environments for each seed, which take that seed's episodes in training order.

    Each episode is a trial of its own. With `pinned`, lane k plays only the k-th fixed context.
    """

    def __init__(
        self,
        task: ControlTask,
        rngs: Sequence[Generator],
        *,
        lanes: int,
        capacity: int,
        strata: int,
        pinned: bool = False,
    ) -> None:
        self._task, self._rngs, self._pinned = task, rngs, pinned
        self._lanes = Lanes(task, rngs, lanes, told=True, episodes=1)
        self._played = np.zeros((len(rngs), lanes), dtype=np.int64)
        self.replays = [Replay(task, capacity, lanes, strata) for _ in rngs]
        self._restart(self._lanes.ids)

    @property
    def observations(self) -> Array:
        """What the networks see now, `[seeds, lanes, size]`."""
        return self._by_seed(self._lanes.observations).astype(np.float32)

    @property
    def contexts(self) -> Array:
        return self._by_seed(self._lanes.shown).astype(np.float32)

    def random_actions(self) -> Array:
        shape = (self._lanes.width, self._task.action_size)
        return np.stack([rng.uniform(-1, 1, shape) for rng in self._rngs]).astype(np.float32)

    def step(self, actions: Array) -> None:
        """Take `actions`, `[seeds, lanes, size]`."""
        lanes, observations = self._lanes, self.observations
        step = lanes.step(lanes.ids, actions.reshape(len(lanes.ids), -1))
        columns = (lanes.last_actions, step.reward, step.observation, step.terminated)
        transitions = zip(observations, *map(self._by_seed, columns), strict=True)
        for replay, transition in zip(self.replays, transitions, strict=True):
            replay.add(*transition)
        self._restart(lanes.ids[step.ended])

    def abandon_episodes(self) -> None:
        self._restart(np.flatnonzero(self._lanes.age))

    def _restart(self, ids: Array) -> None:
        """Begin the next episode in each of the lanes `ids`."""
        lanes, visits = self._lanes, self._task.visits
        for lane_id in ids.tolist():
            index, lane = divmod(lane_id, lanes.width)
            played = self._played[index]
            number = lane * visits + played[lane] % visits if self._pinned else played.sum()
            played[lane] += 1
            (stratum,) = lanes.begin_training(np.array([lane_id]), np.array([number]))
            self.replays[index].begin_episode(lane, lanes.shown[lane_id], stratum)

    def _by_seed(self, rows: Array) -> Array:
        return rows.reshape(*self._played.shape, *rows.shape[1:])

    def state_dict(self) -> dict[str, Any]:
        return {
            "simulator": self._lanes.simulator.state_dict(),
            "replays": [replay.state_dict() for replay in self.replays],
            "lanes": self._arrays(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._lanes.simulator.load_state_dict(state["simulator"])
        for replay, saved in zip(self.replays, state["replays"], strict=True):
            replay.load_state_dict(saved)
        for array, saved in zip(self._arrays(), state["lanes"], strict=True):
            array[:] = saved

    def _arrays(self) -> list[Array]:
        lanes, by_seed = self._lanes, self._by_seed
        return [by_seed(lanes.age), self._played, by_seed(lanes.observations), by_seed(lanes.shown)]

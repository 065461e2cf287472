"""Plays training episodes for every seed at once, and fills each seed's replay buffer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from rl_adapter.replay import Replay
from rl_adapter.task import Array, ContextTask


class Collector:
    """`lanes` environments for each seed, which take that seed's episodes in training order.

    With `pinned`, lane k plays only the k-th listed context. `observations` and `contexts` are
    what the networks see now, `[seeds, lanes, size]`.
    """

    def __init__(
        self,
        task: ContextTask,
        rngs: Sequence[Generator],
        *,
        lanes: int,
        capacity: int,
        strata: int,
        pinned: bool = False,
    ) -> None:
        self._task, self._rngs, self._pinned = task, rngs, pinned
        shape = (len(rngs), lanes)
        self._ids = np.arange(len(rngs) * lanes).reshape(shape)
        self._simulator = task.simulator(self._ids.size)
        self._ages = np.zeros(shape, dtype=np.int64)
        self._episodes = np.zeros(shape, dtype=np.int64)
        self.replays = [Replay(task, capacity, lanes, strata) for _ in rngs]
        self.observations = np.zeros((*shape, task.observation_size), dtype=np.float32)
        self.contexts = np.zeros((*shape, task.context_size), dtype=np.float32)
        self._restart(np.ones(shape, dtype=bool))

    def random_actions(self) -> Array:
        shape = (self._ids.shape[1], self._task.action_size)
        return np.stack([rng.uniform(-1, 1, shape) for rng in self._rngs]).astype(np.float32)

    def step(self, actions: Array) -> None:
        """Take `actions`, `[seeds, lanes, size]`."""
        actions = np.nan_to_num(actions)  # A seed that has diverged must not stop the others.
        following, rewards, terminal = (
            values.reshape(*self._ids.shape, *values.shape[1:])
            for values in self._simulator.step(
                self._ids.ravel(), actions.reshape(self._ids.size, -1)
            )
        )
        self._ages += 1
        ended = terminal | (self._ages >= self._task.horizon)
        if self._task.horizon_is_terminal:
            terminal = ended
        transitions = zip(self.observations, actions, rewards, following, terminal, strict=True)
        for replay, transition in zip(self.replays, transitions, strict=True):
            replay.add(*transition)
        self.observations[:] = following
        self._restart(ended)

    def abandon_episodes(self) -> None:
        self._restart(self._ages > 0)

    def _restart(self, lanes: Array) -> None:
        """Begin the next episode wherever `lanes`, `[seeds, lanes]`, is true."""
        task = self._task
        for index, lane in np.argwhere(lanes):
            rng, played = self._rngs[index], self._episodes[index]
            number = (
                lane * task.visits + played[lane] % task.visits if self._pinned else played.sum()
            )
            played[lane] += 1
            context, stratum = task.training_episode(int(number), rng)
            ids, visit = self._ids[index, lane, None], int(number % task.visits)
            (observation,) = self._simulator.reset(ids, context[None], rng, visit)
            self.observations[index, lane] = observation
            self.contexts[index, lane] = task.network_input(context[None], rng, training=True)[0]
            self._ages[index, lane] = 0
            self.replays[index].begin_episode(lane, self.contexts[index, lane], stratum)

    def state_dict(self) -> dict[str, Any]:
        return {
            "simulator": self._simulator.state_dict(),
            "replays": [replay.state_dict() for replay in self.replays],
            "lanes": self._arrays(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._simulator.load_state_dict(state["simulator"])
        for replay, saved in zip(self.replays, state["replays"], strict=True):
            replay.load_state_dict(saved)
        for array, saved in zip(self._arrays(), state["lanes"], strict=True):
            array[:] = saved

    def _arrays(self) -> list[Array]:
        return [self._ages, self._episodes, self.observations, self.contexts]

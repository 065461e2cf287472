"""Short rollouts for on-policy learners, from lanes that are grouped by context."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from transferbench.control import ControlTask
from transferbench.control.lanes import Lanes
from transferbench.control.simulator import Array


class Rollout(NamedTuple):
    """Each is `[time, seeds, lanes, ...]`. A next observation is the one before any reset."""

    observations: Array
    actions: Array
    rewards: Array
    next_observations: Array
    terminated: Array
    ended: Array


def group_count(task: ControlTask, lanes: int, most_groups: int) -> int:
    """One group for each fixed context if they fit, and otherwise as many as are allowed."""
    allowed = min(lanes, most_groups)
    return _listed_count(task, allowed) or allowed


def _listed_count(task: ControlTask, allowed: int) -> int:
    """How many contexts there are, if all can be played at once and never look different."""
    fixed = task.fixed_contexts
    if fixed is None or len(fixed) > allowed or task.is_blurred(training=True):
        return 0
    return len(fixed)


class GroupedLanes:
    """For each seed, `groups` of `rows` lanes. A group's lanes all play the same context.

    A context holds for a whole rollout, so a network does its work on it once a group and not once
    a row. If the task has more contexts than there are groups, a group takes the next one between
    rollouts, after it has held its last for a horizon. That cuts its episodes short, which costs
    no bias in the values, since a learner bootstraps at the end of a rollout anyway.
    """

    def __init__(
        self, task: ControlTask, rngs: Sequence[Generator], groups: int, rows: int
    ) -> None:
        self._task, self._rows = task, rows
        self._lanes = Lanes(task, rngs, groups * rows, told=False, episodes=1)
        self._changes_contexts = not _listed_count(task, groups)
        self._contexts = np.zeros((len(rngs), groups, task.raw_context_size))
        self.shown = np.zeros((len(rngs), groups, task.context_size), np.float32)
        self._visits = self._lanes.ids % rows
        self._contexts_drawn = np.zeros((), int)
        self._draw_contexts(np.arange(groups))
        # Out of phase, so that every rollout holds both early and late steps of an episode.
        self._lanes.stagger()
        self._steps_held = np.arange(groups) * task.horizon // groups

    def renew_contexts(self) -> None:
        """Call it before a rollout, and then read `shown`, which is `[seeds, groups, size]`."""
        expired = np.flatnonzero(self._steps_held >= self._task.horizon)
        if self._changes_contexts and len(expired):
            self._draw_contexts(expired)
            self._steps_held[expired] = 0

    def play(self, act: Callable[[int, Array], Array], steps: int) -> Rollout:
        """`act` takes the time and observations `[seeds, lanes, size]`, and returns actions."""
        lanes, columns = self._lanes, []
        shape = (len(lanes.rngs), lanes.width)
        for time in range(steps):
            observations = lanes.observations.reshape(*shape, -1).copy()
            actions = act(time, observations)
            step = lanes.step(lanes.ids, actions.reshape(len(lanes.ids), -1))
            ended = step.ended
            outcome = (step.reward, lanes.observations, step.terminated, ended)
            by_seed = (part.reshape(*shape, *part.shape[1:]).copy() for part in outcome)
            columns.append((observations, actions, *by_seed))
            if ended.any():
                self._restart(np.flatnonzero(ended))
        self._steps_held += steps
        return Rollout(*map(np.stack, zip(*columns, strict=True)))

    def _draw_contexts(self, groups: Array) -> None:
        task, lanes = self._task, self._lanes
        numbers = (self._contexts_drawn + np.arange(len(groups))) * task.visits
        self._contexts_drawn += len(groups)
        for index, rng in enumerate(lanes.rngs):
            self._contexts[index, groups] = contexts = task.training_contexts(numbers, rng)[0]
            self.shown[index, groups] = task.show_contexts(contexts, rng, training=True)
        self._restart(lanes.ids.reshape(len(lanes.rngs), -1, self._rows)[:, groups].ravel())

    def _restart(self, ids: Array) -> None:
        for index, share in self._lanes.by_seed(ids):
            groups = share % self._lanes.width // self._rows
            visits = self._visits[share] % self._task.visits
            self._lanes.begin(share, self._contexts[index, groups], visits)
        self._visits[ids] += 1

    def state_dict(self) -> dict[str, Any]:
        return {"lanes": self._lanes.state_dict(), **self._arrays()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._lanes.load_state_dict(state["lanes"])
        for name, array in self._arrays().items():
            array[...] = state[name]

    def _arrays(self) -> dict[str, Array]:
        names = ("_contexts", "shown", "_visits", "_contexts_drawn", "_steps_held")
        return {name.lstrip("_"): getattr(self, name) for name in names}

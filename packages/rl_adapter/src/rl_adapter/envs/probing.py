"""Finds, before any training, the variables of a context that an environment ignores.

A run in such an environment would give a plausible curve, and would measure no shift at all.
"""

import warnings
from typing import Any

import gymnasium
import numpy as np
from numpy.random import Generator

from rl_adapter.task import ContextTask
from transferbench.control import Simulator
from transferbench.control.simulator import Array

_VALUES = 4  # More than the two ends, which may well be equivalent, as the angles ±π are.
_MOST_STEPS = 1000
# How many steps each random action is held for, in one episode after another. Held actions reach
# the limits and walls that jittering ones never do.
_HOLDS = (1, 1, 10, 10, 40, 40)


def ignored_variables(task: ContextTask, steps: int) -> list[str]:
    """Those that vary in `task`, and yet change nothing in episodes of up to `steps` steps."""
    values = {place: _values(task, place) for place in range(len(task.variables))}
    values = {place: each for place, each in values.items() if len(each) > 1}
    if not values:
        return []
    rng, simulator = np.random.default_rng(0), task.open_simulator(_VALUES)
    for episode, hold in enumerate(_HOLDS):
        usual = rng.choice(task.test_contexts)
        actions = _actions(task, min(steps, _MOST_STEPS), hold, rng)
        if episode == 0 and _differ(simulator, np.array([usual, usual]), actions, episode):
            warnings.warn(
                "the environment does not repeat itself under one seed. So its use of the context "
                "cannot be checked, and its runs will neither repeat nor resume exactly.",
                stacklevel=2,
            )
            return []
        for place in list(values):
            contexts = np.tile(usual, (len(values[place]), 1))
            contexts[:, place] = values[place]
            if _differ(simulator, contexts, actions, episode):
                del values[place]
    return [task.variables[place] for place in values]


def _values(task: ContextTask, place: int) -> Array:
    """A few of one variable's test values or, if it has but one, of its training values too."""
    values = np.array(task.test_axes[place])
    if len(values) == 1:
        trained = task.train_ranges[place] if task.train_ranges else task.listed_contexts[:, place]
        values = np.union1d(values, trained)
    return values[np.unique(np.linspace(0, len(values) - 1, _VALUES).astype(int))]


def _actions(task: ContextTask, steps: int, hold: int, rng: Generator) -> Array:
    size = task.action_size
    if task.discrete:
        actions = np.eye(size)[rng.integers(size, size=steps)]
    else:
        actions = rng.uniform(-2, 2, (steps, size)).clip(-1, 1)  # Half of them are at full force.
    return actions[np.arange(steps) // hold]


def _differ(simulator: Simulator, contexts: Array, actions: Array, seed: int) -> bool:
    """Whether episodes in `contexts`, with one seed and the same actions, go differently."""

    def rows_differ(rows: Array) -> bool:
        return any(not np.array_equal(row, rows[0], equal_nan=True) for row in rows[1:])

    ids = np.arange(len(contexts))
    simulator.set_contexts(ids, contexts)
    starts = [simulator.reset(one, np.random.default_rng(seed)) for one in ids[:, None]]
    if rows_differ(np.concatenate(starts)):
        return True
    for action in actions:
        outcome = simulator.step(ids, np.tile(action, (len(ids), 1)))
        ended = outcome.terminated | outcome.truncated
        if rows_differ(np.column_stack([outcome.observation, outcome.reward, ended])):
            return True
        if ended[0]:
            break
    return False


def reads_context(env: gymnasium.Env, context: Array) -> bool:
    """Whether the environment's `reset` so much as looks at the context that it is given."""
    options = _WatchedOptions(context=context)
    env.reset(seed=0, options=options)
    return options.was_read


class _WatchedOptions(dict[str, Any]):
    """Listing or copying the options counts as reading, since what follows cannot be watched."""

    was_read = False

    def __getitem__(self, key: str) -> Any:
        self.was_read |= key == "context"
        return super().__getitem__(key)

    def __getattribute__(self, name: str) -> Any:
        if name in ("pop", "items", "values", "copy", "keys"):
            self.was_read = True
        return super().__getattribute__(name)

    def __iter__(self) -> Any:
        self.was_read = True
        return super().__iter__()

    def get(self, key: str, default: Any = None) -> Any:
        self.was_read |= key == "context"
        return super().get(key, default)

"""A finished run's agent, for a loop that the user writes around one Gymnasium environment."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box, Discrete, Space

from transferbench.control.agent import Agent, View
from transferbench.control.gym_simulator import flat_observation
from transferbench.control.method import ControlLearner, ControlMethod, Need
from transferbench.control.simulator import Array
from transferbench.control.task import ControlTask, finite_numbers
from transferbench.errors import UsageError
from transferbench.registry import Plugin
from transferbench.storage.saved import open_run
from transferbench.storage.store import TEST_PHASE


def load_agent(
    folder: Path | str,
    *,
    action_space: Space[Any] | None = None,
    device: str = "cpu",
    plugins: Iterable[Plugin] = (),
) -> "LoadedAgent":
    """The agent of the control run in `folder`, as it acted in that run's last evaluation.

    Its actions are scaled to `action_space`: by default, that of the environment it was trained on.
    """
    run = open_run(folder, device, plugins)
    if not (isinstance(run.task, ControlTask) and isinstance(run.method, ControlMethod)):
        raise UsageError(f"{folder} is not a run of a control method, so it has no agent.")
    learner = run.trained_learner()
    if phase := run.method.test_phase(learner, run.trainer):
        learner, _ = phase
        learner.load_model_state(run.state[TEST_PHASE])
    if not isinstance(learner, ControlLearner):
        raise UsageError(f"the learner of {folder} is no ControlLearner, so it has no agent.")
    return LoadedAgent(learner.agent(), run.task, run.method, action_space)


class LoadedAgent:
    """Call `reset` whenever the environment is reset, and `act` for each step."""

    def __init__(
        self,
        agent: Agent,
        task: ControlTask,
        method: ControlMethod,
        action_space: Space[Any] | None,
    ) -> None:
        self.task, self.told = task, method.told
        self._agent, self._remembers = agent, Need.MEMORY in method.needs
        action_space = action_space or task.native_action_space()
        self._bounds = _bounds(task, action_space)
        self._first_choice = int(action_space.start) if isinstance(action_space, Discrete) else 0
        self._native_observations = task.native_observation_space()
        self._rng = np.random.default_rng(0)
        self._episode, self._has_acted = 0, False
        self.reset()

    def reset(self, *, keep_memory: bool = False) -> None:
        """With `keep_memory`, the next episode is one more of the same trial."""
        self._step = 0
        if keep_memory and self._has_acted:
            self._episode += 1
            return
        self._episode = 0
        self._has_acted = False
        self._last_action = np.zeros((1, self.task.action_size), np.float32)
        self._raw_context: Array | None = None
        self._context = np.zeros((1, 0))
        self._agent.start()

    def act(self, observation: Any, reward: float | None = None, context: Any = None) -> Any:
        """The action to take. `reward` is the one for the previous action, even across a reset.

        A method that is told the context needs its raw values as `context`, or else an observation
        `{"obs", "context"}` from one of our environments, which holds it as networks see it.
        """
        state = self._state(observation)
        if self._remembers and self._has_acted and reward is None:
            raise UsageError("this agent learns as it goes: pass the previous action's reward.")
        last_reward = reward if self._has_acted and reward is not None else 0.0
        if self.told:
            self._see_context(observation, context)
        view = View(
            finite_numbers(np.ravel(state), self.task.observation_size, "the observation")[None],
            self._context,
            self._last_action,
            finite_numbers(last_reward, 1, "the reward"),
            np.array([self._episode]),
            np.array([self._step]),
        )
        with torch.no_grad():
            (action,) = np.asarray(self._agent.act(view))
        self._step, self._has_acted = self._step + 1, True
        if self.task.discrete:
            index = int(action.argmax() if action.ndim else action)
            self._last_action = np.eye(self.task.action_size, dtype=np.float32)[[index]]
            return self._first_choice + index
        self._last_action = action[None].astype(np.float32)
        low, high = self._bounds
        action = action.clip(-1, 1).reshape(low.shape)
        return ((high + low) / 2 + action * (high - low) / 2).astype(np.float32)

    def _state(self, observation: Any) -> Any:
        """An outside environment's observation may be a dictionary, or have discrete parts."""
        space = self._native_observations
        if space is not None and not isinstance(space, Box) and space.contains(observation):
            return flat_observation(space, observation)
        return observation["obs"] if isinstance(observation, Mapping) else observation

    def _see_context(self, observation: Any, context: Any) -> None:
        """Agents take a new array to mean a new context, so an unchanged one is kept."""
        task = self.task
        if context is not None:
            raw = task.parse_context(context)
            if self._raw_context is None or not np.array_equal(raw, self._raw_context):
                shown = task.show_contexts(raw[None], self._rng, training=False)
                self._raw_context, self._context = raw, shown.astype(float)
        elif isinstance(observation, Mapping) and "context" in observation:
            shown = finite_numbers(observation["context"], task.context_size, "the context")[None]
            if not np.array_equal(shown, self._context):
                self._raw_context, self._context = None, shown
        elif not self._context.size:
            raise UsageError("this agent is told the context: pass its values as `context`.")


def _bounds(task: ControlTask, space: Space[Any] | None) -> tuple[Array, Array]:
    if space is None or task.discrete:
        return -np.ones(task.action_size), np.ones(task.action_size)
    if not (isinstance(space, Box) and space.is_bounded() and space.low.size == task.action_size):
        raise UsageError(f"the agent has {task.action_size} bounded action(s), and not {space}.")
    return space.low.astype(float), space.high.astype(float)

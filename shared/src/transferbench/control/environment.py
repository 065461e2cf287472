"""One copy of a control task, as a Gymnasium environment."""

import warnings
from pkgutil import resolve_name
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

from transferbench.control.lanes import Lanes
from transferbench.control.simulator import Array
from transferbench.control.task import ControlTask
from transferbench.errors import UsageError, unknown

_ONLY = np.zeros(1, dtype=int)
_OPTIONS = ("context", "task", "schedule", "state")
_LARGEST = float(np.finfo(np.float32).max)


class ControlEnv(gymnasium.Env[Any, Any]):
    """`task` is a task, or its `module:Class` path followed by its `settings`.

    If `told`, observations are `{"obs", "context"}`, with the context as methods are shown it.

    A trial is the task's number of `episodes`, and `info["new_trial"]` says whether a reset began
    one. Each trial takes the next context of `split`, in an order that a seed restarts, unless the
    option `context` (or `task`) gives its raw values. A seed or a given context begins a trial.
    With `hold_context`, a context stays until another is given; until one is, the first reset and
    each seeded one draw it.

    The option `schedule`, a list of (context, steps) pairs, switches contexts within that one
    episode, and `state` says where it starts.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(
        self,
        task: ControlTask | str,
        *,
        told: bool = False,
        hold_context: bool = False,
        split: str = "source",
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        self.task = task = _with_settings(task, settings)
        if split not in task.splits:
            raise unknown("split", split, task.splits)
        state = Box(-_LARGEST, _LARGEST, (task.observation_size,))
        context = Box(-_LARGEST, _LARGEST, (task.context_size,))
        self.observation_space = Dict({"obs": state, "context": context}) if told else state
        actions = task.action_size
        self.action_space = Discrete(actions) if task.discrete else Box(-1.0, 1.0, (actions,))
        self.render_mode = render_mode
        self._holds, self._split = hold_context, split
        self._lanes = Lanes(task, [self.np_random], 1, told=told, episodes=1)
        self._simulator = self._lanes.simulator
        self.metadata = {**self.metadata, "render_fps": self._simulator.steps_per_second}
        self._context: Array | None = None
        self._switches: dict[int, Array] = {}
        self._chosen = self._scheduled = False
        self._trials = self._episodes_left = 0
        self._visits: Array | None = None

    @property
    def family(self) -> ControlTask:
        """`task`, by the name that meta-RL gives it."""
        return self.task

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        task, lanes, options = self.task, self._lanes, options or {}
        lanes.rngs = [self.np_random]
        for name in (name for name in options if name not in _OPTIONS):
            warnings.warn(
                f"ignoring the {unknown('reset option', str(name), _OPTIONS)}", stacklevel=2
            )
        context, new_trial = self._choose_context(seed is not None, options)
        was_scheduled, self._scheduled = self._scheduled, "schedule" in options
        self._switches = {0: context}
        if self._scheduled:
            self._switches = task.switches("schedule", options["schedule"], task.parse_context)
        context = self._switches[0]
        lanes.begin(_ONLY, context[None], self._visits)
        if "state" in options:
            lanes.observations[:] = self._simulator.place(_ONLY, self._state(options["state"]))
        # Otherwise the context stays as it was shown, since its noise holds through a trial.
        if new_trial or self._scheduled or was_scheduled:
            self._show(context)
        info = {"context": context.copy(), "task": context.copy(), "new_trial": new_trial}
        return self._observe(), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        size = self.task.action_size
        if self.task.discrete:
            if not self.action_space.contains(action):
                raise UsageError(f"action must be a whole number below {size}, not {action!r}.")
            action = np.eye(size)[action]
        if (age := int(self._lanes.age[0])) and age in self._switches:
            self._simulator.set_contexts(_ONLY, self._switches[age][None])
            self._show(self._switches[age])
        step = self._lanes.step(_ONLY, np.asarray(action, dtype=float).reshape(1, size))
        info = {"unstable": step.unstable, **step.info}
        return (
            self._observe(),
            float(step.reward[0]),
            bool(step.terminated[0]),
            bool(step.truncated[0]),
            {name: values[0].item() for name, values in info.items()},
        )

    def render(self) -> Any:
        return self._simulator.picture() if self.render_mode == "rgb_array" else None

    def _choose_context(self, seeded: bool, options: dict[str, Any]) -> tuple[Array, bool]:
        """The episode's raw context, and whether the episode is the first of a trial."""
        given = [self.task.parse_context(options[k]) for k in ("context", "task") if k in options]
        if seeded:
            self._trials = 0
        new_trial = seeded or bool(given) or not self._episodes_left
        self._episodes_left = (self.task.episodes if new_trial else self._episodes_left) - 1
        if self._holds:
            # Drawn even when unused, so that a seed gives the same starting pose in any context.
            drawn, _ = self._draw()
            if given:
                self._context, self._chosen = given[0], True
            elif self._context is None or (seeded and not self._chosen):
                self._context = drawn
        elif new_trial or self._context is None:
            self._context, self._visits = (given[0], None) if given else self._draw()
        return self._context, new_trial

    def _draw(self) -> tuple[Array, Array | None]:
        """The next raw context of the split and, in training, its visit."""
        task, numbers = self.task, np.array([self._trials])
        self._trials += 1
        if self._split != "source":
            return task.draw_contexts(1, self._split, self.np_random)[0], None
        return task.training_contexts(numbers, self.np_random)[0][0], numbers % task.visits

    def _show(self, context: Array) -> None:
        if self._lanes.told:
            # Distractors and noise have a stream of their own, to leave trajectories as they are.
            rng = np.random.default_rng(self.np_random.integers(2**63))
            training = self._split == "source"
            self._lanes.show(_ONLY, self.task.show_contexts(context[None], rng, training))

    def _observe(self) -> Any:
        view = self._lanes.view()
        state, context = view.observation[0].astype(np.float32), view.context[0].astype(np.float32)
        return {"obs": state, "context": context} if self._lanes.told else state

    def _state(self, values: Any) -> Array:
        state, size = np.asarray(values, dtype=float).reshape(1, -1), self.task.observation_size
        if state.size != size or not np.isfinite(state).all():
            raise UsageError(f"state must be {size} finite number(s), not {values!r}.")
        return state


def _with_settings(task: ControlTask | str, settings: dict[str, Any]) -> ControlTask:
    if not isinstance(task, str):
        if settings:
            raise UsageError(f"set {', '.join(settings)} when you build the task.")
        return task
    kind: type[ControlTask] = resolve_name(task)
    for name in settings.keys() - set(kind.setting_names()):
        raise unknown("setting", name, kind.setting_names())
    plain = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in settings.items()}
    return kind.from_values(plain)

"""Meta-World's benchmarks ML1 and ML10 (Yu et al., 2019), played in its own environments.

Meta-World calls a kind of job, such as `reach-v3`, a task. Here that is a skill. A task is one of a
skill's 50 variations, which place its object and its goal. The goal is never observed.
"""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from numpy.random import Generator

from meta_rl.family import TaskFamily
from transferbench import UsageError, setting
from transferbench.control import Simulator
from transferbench.control.gym_simulator import GymSimulator
from transferbench.control.scenarios import DrawnContexts, Results, Scenario
from transferbench.control.simulator import Array
from transferbench.errors import unknown
from transferbench.interfaces import Scores

_VARIATIONS = 50
_MOST_STEPS = 500
_PLACES = 6  # A variation is three or six coordinates.
_OBSERVATIONS = Box(-np.inf, np.inf, (39,), np.float64)
_ACTIONS = Box(-1.0, 1.0, (4,))


class Benchmark(NamedTuple):
    """Meta-World's tasks, those of training first and skill after skill, and their labels."""

    tasks: list[Any]
    labels: Array


@dataclass(frozen=True, kw_only=True)
class MetaWorld(TaskFamily, ABC):
    """A task is a place in the list of the benchmark's training tasks, followed by its test tasks.

    Those are the splits `source` and `shifted`. `benchmark_seed` is the seed with which Meta-World
    draws them, and is the same for every seed of training.
    """

    horizon: int = setting(_MOST_STEPS, at_least=1, at_most=_MOST_STEPS)
    test_trials: int = setting(20, at_least=1, at_most=200)
    benchmark_seed: int = setting(0, at_least=0, at_most=2**31)

    observation_size = _OBSERVATIONS.shape[0]
    action_size = _ACTIONS.shape[0]
    clips_actions = True

    def __post_init__(self) -> None:
        if self.schedules:
            raise UsageError(
                "Meta-World cannot change its task in mid-episode, so has no schedules."
            )
        super().__post_init__()

    @property
    @abstractmethod
    def skills(self) -> dict[str, list[str]]:
        """Those of each split."""

    @property
    @abstractmethod
    def benchmark(self) -> Benchmark: ...

    def prepare(self) -> dict[str, str]:
        installed, skills = _metaworld().ALL_V3_ENVIRONMENTS, self.skills["source"]
        for skill in skills:
            if skill not in installed:
                raise unknown("skill", skill, installed)
        return {}

    def simulator(self, count: int) -> Simulator:
        return GymSimulator(self._make_env, count)

    def _make_env(self) -> gymnasium.Env:
        return Sawyer(self.benchmark.tasks)

    def draw_tasks(self, count: int, split: str, rng: Generator) -> Array:
        """The skills take turns, so that every batch weighs them equally."""
        choices, first = len(self.skills[split]), 0
        if split == "shifted":
            first = len(self.skills["source"])
        skills = first + (rng.integers(choices) + np.arange(count)) % choices
        # No variation comes twice before all the others have come.
        variations = rng.permutation(_VARIATIONS)[np.arange(count) // choices % _VARIATIONS]
        return (_VARIATIONS * skills + variations).astype(float)[:, None]

    def parse_task(self, value: Any) -> Array:
        task, count = super().parse_task(value), _VARIATIONS * sum(map(len, self.skills.values()))
        if task[0] not in range(count):
            raise UsageError(f"task must be a whole number from 0 to {count - 1}, not {value!r}.")
        return task

    def labels(self, tasks: Array) -> Array:
        return self.benchmark.labels[tasks[:, 0].astype(int)]

    @property
    def context_size(self) -> int:
        """Stated, so that planning need not wait for Meta-World to draw its tasks."""
        return _PLACES + len({skill for skills in self.skills.values() for skill in skills}) - 1


@dataclass(frozen=True, kw_only=True)
class ML1(MetaWorld):
    """One `skill`. `shifted` holds 50 variations that training never had."""

    skill: str = "reach-v3"

    @property
    def skills(self) -> dict[str, list[str]]:
        return {"source": [self.skill], "shifted": [self.skill]}

    @property
    def benchmark(self) -> Benchmark:
        return _benchmark("ML1", self.skill, seed=self.benchmark_seed)


@dataclass(frozen=True, kw_only=True)
class ML10(MetaWorld):
    """Ten skills in `source`, and five others in `shifted`."""

    @property
    def skills(self) -> dict[str, list[str]]:
        classes = _metaworld().env_dict.ML10_V3
        return {"source": list(classes["train"]), "shifted": list(classes["test"])}

    @property
    def benchmark(self) -> Benchmark:
        return _benchmark("ML10", seed=self.benchmark_seed)

    def scenarios(self) -> list[Scenario]:
        return [SkillTrials(self, split, self.test_trials) for split in self.splits]


class SkillTrials(DrawnContexts):
    """Also scores each skill by itself, as `success_SKILL`."""

    task: MetaWorld

    def scores(self, results: Results) -> Scores:
        scores, tasks = super().scores(results), self.task.benchmark.tasks
        skills = np.array([tasks[int(place)].env_name for place in results.contexts[:, 0]])
        for skill in np.unique(skills):
            successes = results.by_trial()["success"][skills == skill]
            scores[self.split][f"success_{skill}"] = successes.mean()
        return scores


class Sawyer(gymnasium.Env[Array, Array]):
    """The arm, at whichever of `tasks` a reset names.

    It holds one of Meta-World's environments at a time, since each takes about 20 MB.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 80}  # noqa: RUF012
    observation_space, action_space = _OBSERVATIONS, _ACTIONS

    def __init__(self, tasks: list[Any]) -> None:
        self._tasks, self._skill = tasks, ""
        self._env: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        task = self._tasks[int(options["context"][0])]
        if task.env_name != self._skill:
            self.close()
            kind = _metaworld().ALL_V3_ENVIRONMENTS[task.env_name]
            self._skill, self._env = task.env_name, kind(camera_name="corner3")
        self._env.set_task(task)
        return self._env.reset()  # A task fixes the whole start, so there is nothing to seed.

    def step(self, action: Array) -> Any:
        return self._env.step(action)

    def render(self) -> Any:
        self._env.render_mode = self.render_mode
        return np.rot90(self._env.render(), 2)  # The camera hangs upside down.

    def close(self) -> None:
        if self._env is not None:
            self._env.close()


@cache
def _benchmark(name: str, *arguments: str, seed: int) -> Benchmark:
    """Meta-World draws each variation by a reset, so this takes seconds."""
    benchmark = getattr(_metaworld(), name)(*arguments, seed=seed)
    tasks = [*benchmark.train_tasks, *benchmark.test_tasks]
    return Benchmark(tasks, _labels(tasks))


def _labels(tasks: Iterable[Any]) -> Array:
    """Each variation's coordinates, standardised within its skill, and then the skill.

    The skill is one-hot without its first entry, so that a single skill adds no column.
    """
    # Meta-World has just pickled these itself, in this process. They never come from a file.
    names, drawn = zip(
        *((t.env_name, pickle.loads(t.data)["rand_vec"]) for t in tasks), strict=True
    )
    places = np.array([np.pad(each, (0, _PLACES - len(each))) for each in drawn])
    is_skill = np.array(names)[:, None] == list(dict.fromkeys(names))
    for rows in is_skill.T:
        varies = np.ptp(places[rows], axis=0) > 0
        spread = np.where(varies, places[rows].std(axis=0), np.inf)
        places[rows] = (places[rows] - places[rows].mean(axis=0)) / spread
    return np.column_stack([places, is_skill[:, 1:]])


def _metaworld() -> Any:
    try:
        return import_module("metaworld")
    except ImportError as error:
        raise UsageError(
            f"Meta-World is not installed ({error}). It pins an old MuJoCo that it does not need, "
            "so run: pip install --no-deps metaworld"
        ) from None

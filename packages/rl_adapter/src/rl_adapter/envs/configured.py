"""Any registered Gymnasium environment as a task, from settings alone."""

import hashlib
import os
from dataclasses import dataclass, field
from pathlib import Path

import gymnasium
import numpy as np

from rl_adapter.envs import making
from rl_adapter.envs.attributes import Binding, Target, VariedAttributes
from rl_adapter.envs.carl_contexts import CarlContexts, carl_features
from rl_adapter.envs.probing import ignored_variables
from rl_adapter.envs.wrapped import GymTask, ignoring
from transferbench import UsageError, setting
from transferbench.errors import unknown

MOST_TEST_COPIES = 5000
# Never `Any`, for which the parser of settings would import the class that a mapping names.
Argument = bool | int | float | str | list[int | float | str] | None
Paths = dict[str, str | tuple[str, ...]]


@dataclass(frozen=True, kw_only=True)
class ConfiguredEnv(GymTask):
    """`env` is a Gymnasium id, which is made with `env_kwargs`.

    Each of `variables` replaces the numbers at its paths in `sets`, or multiplies those at its
    paths in `scales`. One in neither is itself the path to one number, or a feature of CARL.
    Left out, `horizon` is the environment's time limit, and `divisor` each variable's largest
    magnitude in training.
    """

    env: str = ""
    env_kwargs: dict[str, Argument] = field(default_factory=dict)
    variables: tuple[str, ...] = ()
    sets: Paths = field(default_factory=dict)
    scales: Paths = field(default_factory=dict)
    horizon: int | None = setting(None, at_least=1, at_most=100_000)  # type: ignore[assignment]

    version = 1

    def __post_init__(self) -> None:
        if not self.env:
            return  # Planning also builds the task without the user's settings. See `prepare`.
        self.check_bounds()
        self._check_variables()
        if self.horizon is None:
            if self._description.time_limit is None:
                raise UsageError(f"{self.env} has no time limit, so give a horizon.")
            object.__setattr__(self, "horizon", self._description.time_limit)
        ends = [self.check_context(end, "train_ranges") for end in np.transpose(self._ranges)]
        if ends and not self.train_contexts:
            object.__setattr__(self, "train_contexts", (tuple(np.mean(ends, axis=0).tolist()),))
        trained = ends or [self.check_context(c, "train_contexts") for c in self.train_contexts]
        if trained and not self.divisor:
            largest = np.abs(trained).max(axis=0).tolist()
            object.__setattr__(self, "divisor", tuple(value or 1.0 for value in largest))
        super().__post_init__()
        if (copies := len(self.test_contexts) * self.test_episodes) > MOST_TEST_COPIES:
            raise UsageError(
                f"test_axes and test_episodes make {copies:,} copies of the environment, "
                f"and the limit is {MOST_TEST_COPIES:,}."
            )

    @property
    def _ranges(self) -> tuple[tuple[float, float], ...]:
        return self.train_ranges or ()

    def _check_variables(self) -> None:
        if not self.variables or len(set(self.variables)) < len(self.variables):
            raise UsageError(f"variables must name what varies in {self.env}, each thing once.")
        for name in (*self.sets, *self.scales):
            if name not in self.variables:
                raise unknown("variable in sets or scales:", name, self.variables)

    def make_env(self) -> gymnasium.Env:
        env = making.make(self.env, self.env_kwargs)
        if features := carl_features(env):
            if self.sets or self.scales:
                raise UsageError("CARL's environments take features, and neither sets nor scales.")
            for name in self.variables:
                if name not in features:
                    raise unknown(f"feature of {self.env}:", name, features)
            return CarlContexts(env, self.variables)
        return VariedAttributes(env, self._bindings)

    @property
    def _bindings(self) -> list[Binding]:
        sets: Paths = {name: name for name in self._bare_variables} | self.sets
        return [
            Binding(self.variables.index(name), path, multiplies)
            for table, multiplies in ((sets, False), (self.scales, True))
            for name, paths in table.items()
            for path in ((paths,) if isinstance(paths, str) else paths)
        ]

    @property
    def _bare_variables(self) -> list[str]:
        return [name for name in self.variables if name not in self.sets | self.scales]

    def prepare(self) -> dict[str, str]:
        if not self.env:
            raise UsageError(
                "name an environment and what varies in it, with the settings env, variables, "
                "train_contexts and test_axes. See docs/environments.md."
            )
        with self.make_env() as env:
            if isinstance(env, CarlContexts):
                self._check_carls_bounds(env)
            else:
                self._check_bare_variables(env)
        super().prepare()
        # A model file that has been edited makes another task, though its name stays.
        files = {
            k: v for k, v in self.env_kwargs.items() if isinstance(v, str) and os.path.isfile(v)
        }
        return {key: hashlib.sha256(Path(v).read_bytes()).hexdigest() for key, v in files.items()}

    def _check_carls_bounds(self, env: gymnasium.Env) -> None:
        features = carl_features(env)
        contexts = np.vstack(
            [self.listed_contexts, self.test_contexts, *np.transpose(self._ranges)]
        )
        for name, values in zip(self.variables, contexts.T, strict=True):
            low, high = (getattr(features[name], end, None) for end in ("lower", "upper"))
            if low is not None and not low <= values.min() <= values.max() <= high:
                raise UsageError(f"CARL wants {name} from {low:g} to {high:g}.")

    def _check_bare_variables(self, env: gymnasium.Env) -> None:
        for name in self._bare_variables:
            if (count := Target(env, name).nominal.size) > 1:
                raise UsageError(
                    f"{name} holds {count} numbers. Pick one by adding its index or name after a "
                    f"dot, or multiply them all with `scales: {{{name}: {name}}}`."
                )

    def _probe(self) -> None:
        # A preset's short horizon must not hide an effect that the whole episode would show.
        steps = max(self.horizon or 0, self._description.time_limit or 200)
        if ignored := ignored_variables(self, steps):
            raise UsageError(ignoring(ignored))

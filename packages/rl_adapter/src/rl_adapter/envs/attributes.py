"""Gives a context to any environment, by writing the numbers that dotted paths name.

A path is only ever split at its dots and followed. It must end at numbers that already exist.
"""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium
import mujoco
import numpy as np

from transferbench import UsageError
from transferbench.control.simulator import Array
from transferbench.errors import unknown

# For the first word of an `MjModel` field: the kind of element that names its rows, and how many
# of those there are.
_ROWS = {
    "actuator": ("actuator", "nu"),
    "body": ("body", "nbody"),
    "dof": ("joint", "njnt"),
    "geom": ("geom", "ngeom"),
    "jnt": ("joint", "njnt"),
    "pair": ("pair", "npair"),
    "site": ("site", "nsite"),
    "tendon": ("tendon", "ntendon"),
}


class Binding(NamedTuple):
    """The context's entry at `place` replaces the numbers at `path`, or else `multiplies` them."""

    place: int
    path: str
    multiplies: bool


class VariedAttributes(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Takes a context in `reset(options={"context": values})`, or at any time by `set_context`."""

    def __init__(self, env: gymnasium.Env, bindings: Sequence[Binding]) -> None:
        super().__init__(env)
        env.reset(seed=0)  # Some attributes exist only from then on.
        # Replacements come first, so that a multiplier acts on what they have set.
        self._bindings = sorted(bindings, key=lambda binding: binding.multiplies)
        self._targets = [Target(env, binding.path) for binding in self._bindings]
        self._context: Array | None = None

    def set_context(self, context: Array) -> None:
        self._context = context
        for target in self._targets:
            target.write(target.nominal)
        for binding, target in zip(self._bindings, self._targets, strict=True):
            value = context[binding.place]
            target.write(value * target.read() if binding.multiplies else value)
        models = {id(target.model): target.model for target in self._targets if target.model}
        for model in models.values():
            # This derives constants such as total masses. It would overwrite the episode's data.
            mujoco.mj_setConst(model, mujoco.MjData(model))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        context = (options or {}).get("context", self._context)
        if context is None:
            return self.env.reset(seed=seed)
        # Before the reset, which may depend on the context, and after it, since it may undo it.
        self.set_context(context)
        start = self.env.reset(seed=seed)
        self.set_context(context)
        return start


class Target:
    """The numbers at `path`: attributes or keys, and then indices or MuJoCo's names for them.

    `nominal` holds them as they were found. `model` is the `MjModel` that they lie in, if any.
    """

    def __init__(self, env: gymnasium.Env, path: str) -> None:
        self.path, self.model, parts = path, None, path.split(".")
        self._root = found = _layer_with(env, parts[0])
        self._names: list[str] = []
        while parts and not _is_numeric(found):
            holder, found = found, self._child(found, parts[0])
            self._names.append(parts.pop(0))
            self.model = found if isinstance(found, mujoco.MjModel) else self.model
        if not _is_numeric(found):
            raise self._error(f"it holds a {type(found).__name__}, and no numbers.")
        self._dtype = np.asarray(found).dtype
        if type(holder).__module__.startswith("mujoco") and self._dtype.kind != "f":
            raise self._error("MuJoCo's whole numbers are sizes and addresses, and cannot vary.")
        self._chosen = self._choose(np.shape(found), parts)
        self.nominal = self.read()
        try:
            self.write(self.nominal)
        except (AttributeError, TypeError, ValueError):
            raise self._error("it is read-only. Vary what it is computed from.") from None

    def read(self) -> Array:
        return np.array(self._child(self._holder(), self._names[-1]), float)[self._chosen]

    def write(self, values: Array | float) -> None:
        """The attribute gets a new object, since environments may share the one that it holds."""
        holder, name = self._holder(), self._names[-1]
        before = self._child(holder, name)
        numbers = np.array(before, float)
        numbers[self._chosen] = values
        if self._dtype.kind == "f" or (numbers.astype(self._dtype) == numbers).all():
            numbers = numbers.astype(self._dtype)
        after = numbers if isinstance(before, np.ndarray) else numbers.tolist()
        after = tuple(after) if isinstance(before, tuple) else after
        if isinstance(holder, dict | list):
            holder[int(name) if isinstance(holder, list) else name] = after  # type: ignore[index]
        else:
            setattr(holder, name, after)

    def _holder(self) -> Any:
        """Found anew each time, because a reset may rebuild the objects along the path."""
        holder = self._root
        for name in self._names[:-1]:
            holder = self._child(holder, name)
        return holder

    def _child(self, parent: Any, name: str) -> Any:
        if name.startswith("__") or isinstance(parent, type | ModuleType):
            raise self._error("a path may lead only through the environment's own objects.")
        if isinstance(parent, list | tuple):
            return parent[self._index(name, len(parent))]
        if name in parent if isinstance(parent, Mapping) else hasattr(parent, name):
            return parent[name] if isinstance(parent, Mapping) else getattr(parent, name)
        names = map(str, parent) if isinstance(parent, Mapping) else dir(parent)
        raise self._error(unknown("attribute", name, (n for n in names if n[:2] != "__")))

    def _choose(self, shape: tuple[int, ...], parts: list[str]) -> Array:
        """A mask of the entries that the rest of the path picks."""
        if len(parts) > len(shape):
            raise self._error(f"{self._names[-1]} has the shape {shape}, so too much follows it.")
        index = [
            self._rows(part) if axis == 0 and self._has_named_rows and not part.isdecimal()
            else self._index(part, shape[axis])
            for axis, part in enumerate(parts)
        ]  # fmt: skip
        chosen = np.zeros(shape, bool)
        chosen[tuple(index)] = True
        return chosen

    @property
    def _has_named_rows(self) -> bool:
        return self._holder() is self.model and self._names[-1].partition("_")[0] in _ROWS

    def _rows(self, name: str) -> Any:
        """Those of a body, geom or the like. A joint may have several degrees of freedom."""
        model: Any = self.model
        prefix = self._names[-1].partition("_")[0]
        kind, count = _ROWS[prefix]
        names = [getattr(model, kind)(row).name for row in range(getattr(model, count))]
        if not name or name not in names:
            raise self._error(unknown(kind, name, filter(None, names)))
        return model.dof_jntid == names.index(name) if prefix == "dof" else names.index(name)

    def _index(self, part: str, length: int) -> int:
        if not part.isdecimal() or len(part) > 9 or int(part) >= length:
            raise self._error(f"{part!r} must be an index from 0 to {length - 1}.")
        return int(part)

    def _error(self, reason: object) -> UsageError:
        return UsageError(f"cannot vary {self.path}: {reason}")


def _layer_with(env: Any, name: str) -> Any:
    """The environment itself or, if only a wrapper has the attribute, the outermost such one."""
    while not hasattr(env.unwrapped, name) and not hasattr(env, name) and env is not env.unwrapped:
        env = env.env
    return env.unwrapped if hasattr(env.unwrapped, name) else env


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(isinstance(each, int | float | np.number) for each in value)
    is_array = isinstance(value, np.ndarray | np.generic)
    return value.dtype.kind in "biuf" if is_array else isinstance(value, int | float)

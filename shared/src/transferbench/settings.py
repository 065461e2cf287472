"""Typed, bounded settings: frozen dataclasses filled from presets, files and flags."""

import math
import operator
import re
import reprlib
from argparse import ArgumentError
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cache
from typing import Any, Literal, Self, TypeVar, get_args, get_origin, get_type_hints

import yaml
from jsonargparse import ArgumentParser

from transferbench.configs import check_yaml_size
from transferbench.errors import UsageError, unknown

T = TypeVar("T")

_COMPARISONS = {
    "at least": operator.ge,
    "above": operator.gt,
    "at most": operator.le,
    "below": operator.lt,
}
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
_LARGEST_WHOLE_NUMBER = 2**63 - 1  # NumPy and torch hold no larger one.
_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)
_CONVERTED: dict[tuple[Any, str], Any] = {}


@dataclass(frozen=True)
class Range:
    """The numbers that `transferbench tune` may try: whole ones, if both ends are integers."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise UsageError(f"{self} needs low < high, and on a log scale 0 < low.")


Search = Range | Sequence[Any]


def setting(
    default: T,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    affects_results: bool = True,
    fingerprinted: bool = False,
    search: Search | None = None,
) -> T:
    """A dataclass field with bounds, which hold for every number in a list.

    A setting that does not affect results, such as where files lie, stays out of `config_id`.
    So does one that names a file or a model whose contents `Task.prepare` has `fingerprinted`.
    `search` is what `transferbench tune` tries for a method's setting: a `Range`, or choices.
    """
    limits = zip(_COMPARISONS, (at_least, above, at_most, below), strict=True)
    bounds = {words: limit for words, limit in limits if limit is not None}
    metadata = {"bounds": bounds, "fingerprinted": fingerprinted, "search": search}
    return field(default=default, compare=affects_results, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A dataclass whose fields are what `--set` can change."""

    def __post_init__(self) -> None:
        self.check_bounds()

    def check_bounds(self) -> None:
        for spec in fields(self):
            for number in _leaves(getattr(self, spec.name), int | float):
                if isinstance(number, float) and not math.isfinite(number):
                    raise UsageError(f"{spec.name} must be finite, not {number}.")
                if isinstance(number, int) and abs(number) > _LARGEST_WHOLE_NUMBER:
                    raise UsageError(f"{spec.name} is too large: it must fit in 64 bits.")
                for words, limit in spec.metadata.get("bounds", {}).items():
                    if not _COMPARISONS[words](number, limit):
                        raise UsageError(f"{spec.name} must be {words} {limit:,}, not {number}.")

    @classmethod
    def setting_names(cls) -> list[str]:
        return [spec.name for spec in fields(cls)]

    @classmethod
    def from_values(cls, values: Mapping[str, Any]) -> Self:
        """Build from those of `values` that name a field. They may be text, as typed."""
        hints = _hints(cls)
        given = [name for name in cls.setting_names() if name in values]
        return cls(**{name: _convert(name, values[name], hints[name]) for name in given})

    @classmethod
    def search_space(cls) -> dict[str, Search]:
        """What `transferbench tune` may try for each setting that declares a `search`."""
        return _declared(cls, "search")

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        plain = {spec.name: spec.default for spec in fields(cls) if spec.default is not MISSING}
        factories = {spec.name: spec.default_factory for spec in fields(cls)}
        return plain | {name: make() for name, make in factories.items() if make is not MISSING}

    @classmethod
    def unidentifying_names(cls) -> set[str]:
        """The settings whose values stay out of a run's identity."""
        inert = {spec.name for spec in fields(cls) if not spec.compare}
        return inert | _declared(cls, "fingerprinted").keys()

    def values(self) -> dict[str, Any]:
        """Every setting that affects results."""
        return {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.compare}


def _declared(owner: type, option: str) -> dict[str, Any]:
    """An option of `setting`, by field. It holds in subclasses that only change the default."""
    return {
        spec.name: spec.metadata[option]
        for base in reversed(owner.__mro__)
        if is_dataclass(base)
        for spec in fields(base)
        if spec.metadata.get(option)
    }


def _leaves(value: Any, kind: Any) -> Iterator[Any]:
    """The values of type `kind`, however deep in lists they lie."""
    if isinstance(value, tuple | list):
        for entry in value:
            yield from _leaves(entry, kind)
    elif isinstance(value, kind):
        yield value


def _convert(name: str, value: Any, hint: Any) -> Any:
    optional = type(None) in get_args(hint)
    if optional and value is None:
        return None
    kind = get_args(hint)[0] if optional else hint
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise unknown(name, str(value), get_args(kind))
        return value
    if kind is str and isinstance(value, str):
        return value
    if isinstance(value, int) and abs(value) > _LARGEST_WHOLE_NUMBER:
        raise UsageError(f"{name} is too large: it must fit in 64 bits.")
    is_list = get_origin(kind) is tuple
    typed = value
    if is_list and isinstance(value, str | int | float) and not re.match(r"\s*\[", str(value)):
        typed = [entry.strip() for entry in str(value).split(",") if entry.strip()]
    # Parsing takes a millisecond, and a large grid asks for the same few values again and again.
    if (key := (kind, repr(typed))) not in _CONVERTED:
        _CONVERTED[key] = _parsed(name, kind, typed)
    if (converted := _CONVERTED[key]) is None:
        wanted = f"a list of type {kind}" if is_list else _TYPE_NAMES.get(kind, str(kind))
        raise UsageError(f"{name} must be {wanted}, not {reprlib.repr(value)}.")
    return converted


def _parsed(name: str, kind: Any, typed: Any) -> Any:
    # jsonargparse reads as YAML any text that it meets, and sets no limit on what that builds.
    for text in _leaves(typed, str):
        with suppress(yaml.YAMLError):
            check_yaml_size(text, f"the value of {name}")
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--value", type=kind)
    try:
        return parser.parse_object({"value": typed}).value
    except (ArgumentError, OverflowError, ValueError):
        return None

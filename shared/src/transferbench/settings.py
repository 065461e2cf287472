"""Typed, bounded settings: frozen dataclasses filled from presets, files and flags."""

import math
import operator
import re
from argparse import ArgumentError
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, get_args, get_origin, get_type_hints

import yaml
from jsonargparse import ArgumentParser

from transferbench.errors import UsageError, unknown

T = TypeVar("T")

_COMPARISONS = {
    "at least": operator.ge,
    "above": operator.gt,
    "at most": operator.le,
    "below": operator.lt,
}
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}
_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)
_CONVERTED: dict[tuple[Any, str], Any] = {}


def setting(
    default: T,
    *,
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    affects_results: bool = True,
) -> T:
    """A dataclass field with bounds, which hold for every number in a list.

    A setting that does not affect results, such as where files lie, stays out of `config_id`.
    """
    limits = zip(_COMPARISONS, (at_least, above, at_most, below), strict=True)
    bounds = {words: limit for words, limit in limits if limit is not None}
    return field(default=default, compare=affects_results, metadata={"bounds": bounds})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A dataclass whose fields are what `--set` can change."""

    def __post_init__(self) -> None:
        self.check_bounds()

    def check_bounds(self) -> None:
        for spec in fields(self):
            for number in _numbers(getattr(self, spec.name)):
                if isinstance(number, float) and not math.isfinite(number):
                    raise UsageError(f"{spec.name} must be finite, not {number}.")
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
        own = [name for name in cls.setting_names() if name in values]
        return cls(**{name: _convert(name, values[name], hints[name]) for name in own})

    def values(self) -> dict[str, Any]:
        """Every setting that affects results."""
        return {spec.name: getattr(self, spec.name) for spec in fields(self) if spec.compare}


def read_config(path: Path) -> dict[str, Any]:
    """The `key: value` pairs of a YAML or JSON file."""
    try:
        values = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read --config {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise UsageError(f"{path} is not plain YAML: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict | None):
        raise UsageError(f"{path} must hold lines of the form `key: value`.")
    return {setting_name(str(key)): value for key, value in (values or {}).items()}


def setting_name(typed: str) -> str:
    """`Batch-Size` and `batch_size` are the same key."""
    return typed.strip().lower().replace("-", "_")


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, tuple | list):
        for entry in value:
            yield from _numbers(entry)
    elif isinstance(value, int | float):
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
    is_list = get_origin(kind) is tuple
    typed = value
    if is_list and isinstance(value, str | int | float) and not re.match(r"\s*\[", str(value)):
        typed = [entry.strip() for entry in str(value).split(",") if entry.strip()]
    # Parsing takes a millisecond, and a large grid asks for the same few values again and again.
    if (key := (kind, repr(typed))) not in _CONVERTED:
        _CONVERTED[key] = _parsed(kind, typed)
    if (converted := _CONVERTED[key]) is None:
        wanted = f"a list of type {kind}" if is_list else _TYPE_NAMES.get(kind, str(kind))
        raise UsageError(f"{name} must be {wanted}, not {value!r}.")
    return converted


def _parsed(kind: Any, typed: Any) -> Any:
    parser = ArgumentParser(exit_on_error=False)
    parser.add_argument("--value", type=kind)
    try:
        return parser.parse_object({"value": typed}).value
    except ArgumentError:
        return None

"""Methods that are put together from parts, and still have one flat list of settings.

    @composed
    class Adapter(SAC):
        conditioning = Part(AdapterBlocks)

`Adapter` then has the settings of `AdapterBlocks` beside those of `SAC`, so that `--set`, a run's
identity and `tune` need not know about parts. `Adapter().conditioning` is an `AdapterBlocks`.
"""

from copy import copy
from dataclasses import dataclass, fields
from inspect import get_annotations
from typing import Any, Generic, TypeVar, dataclass_transform, get_type_hints

from transferbench.settings import Settings

PartT = TypeVar("PartT", bound=Settings, covariant=True)
MethodT = TypeVar("MethodT", bound=Settings)


class Part(Generic[PartT]):
    """An attribute that builds a `kind` from its method's settings of the same names."""

    def __init__(self, kind: type[PartT]) -> None:
        self.kind = kind

    def __get__(self, method: Settings | None, owner: type) -> PartT:
        if method is None:
            return self  # type: ignore[return-value]
        return self.kind(**{name: getattr(method, name) for name in self.kind.setting_names()})


@dataclass_transform(frozen_default=True, kw_only_default=True)
def composed(method: type[MethodT]) -> type[MethodT]:
    """Make `method` a frozen dataclass that also has the settings of each `Part` in its body.

    Where the body declares a setting too, its default is the one that counts.
    """
    annotations: dict[str, Any] = get_annotations(method)
    for part in [value for value in vars(method).values() if isinstance(value, Part)]:
        hints = get_type_hints(part.kind)
        for spec in fields(part.kind):
            if spec.name not in annotations:
                annotations[spec.name] = hints[spec.name]
                setattr(method, spec.name, copy(spec))
    method.__annotations__ = annotations
    return dataclass(frozen=True, kw_only=True)(method)

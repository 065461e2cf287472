"""Settings come in layers, of which later ones win. `METHOD.KEY` speaks to one method alone."""

from collections.abc import Mapping
from typing import Any


def addressed(key: str, method: str) -> str | None:
    """The setting that `key` names for `method`, or `None` if it speaks to another method."""
    prefix, dot, name = key.rpartition(".")
    return name if not dot or prefix.lower() == method.lower() else None


def merged(method: str, *layers: Mapping[str, Any]) -> dict[str, Any]:
    """What `layers` say to `method`. Within a layer, its `METHOD.KEY` beats a plain `KEY`."""
    values = {}
    for layer in layers:
        for key in sorted(layer, key=lambda key: "." in key):
            if (name := addressed(key, method)) is not None:
                values[name] = layer[key]
    return values


def per_method(layer: Mapping[str, Any]) -> dict[str, Any]:
    """Only the keys of the form `METHOD.KEY`."""
    return {key: value for key, value in layer.items() if "." in key}

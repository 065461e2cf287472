"""A grid lists several values for some settings, and stands for every combination of them."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from transferbench.configs import load_yaml, setting_name
from transferbench.errors import UsageError

Grid = Mapping[str, list[Any]]


def parse_grid(given: Any) -> dict[str, list[Any]]:
    """A key's values are a list, or text: `a,b`, or for values that are lists `[[1, 2], [3]]`."""
    if not isinstance(given, Mapping):
        raise UsageError("grid must give a list of values for each key, as in `lr: [0.1, 0.01]`.")
    return {setting_name(str(key)): _values(str(key), values) for key, values in given.items()}


def _values(key: str, values: Any) -> list[Any]:
    if isinstance(values, str) and values.lstrip().startswith("["):
        try:
            values = list(load_yaml(values, "the text"))
        except UsageError as error:
            raise UsageError(f"the grid's values for {key} are not a list: {error}") from None
    elif not isinstance(values, list):
        values = [part.strip() for part in str(values).split(",") if part.strip()]
    if not values:
        raise UsageError(f"the grid has no value for {key}.")
    return values


def grid_size(grid: Grid) -> int:
    return math.prod(map(len, grid.values()))


def grid_points(grid: Grid) -> Iterator[dict[str, Any]]:
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def variant_name(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items())

"""A track is a fixed list of tasks, budgets and seeds, on which every method can be ranked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One variant of an experiment, at its `standard` preset and under `settings`.

    A method may spend fewer than `steps`, by its `METHOD.steps`, and never more.
    """

    suite: str
    experiment: str
    steps: int
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Track:
    """Any change to its tasks, budgets or seeds makes a new `version`, with rows of its own.

    `methods` are those that run when the user names none.
    """

    name: str
    version: int
    summary: str
    seeds: int
    stages: tuple[Stage, ...]
    methods: tuple[str, ...]

    @property
    def label(self) -> str:
        """What its runs have in the column `preset`."""
        return f"{self.name}-v{self.version}"

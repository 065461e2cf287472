"""What planning yields: fully resolved configurations, and their seeds."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from transferbench.interfaces import Method, Task
from transferbench.registry import Suite


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything about a run except its seed.

    `labels` are its names in `results.csv`, and `position` its place in tables. `departures` maps
    each setting that differs from the `paper` preset to `(here, paper)`.
    """

    suite: Suite
    summary: str
    labels: dict[str, str]
    position: tuple[int, int]
    task: Task
    method: Method
    steps: int
    evaluations: int
    device: str
    precision: str
    backend: str
    processes: int
    fingerprints: dict[str, str]
    departures: dict[str, tuple[Any, Any]]

    @cached_property
    def config_id(self) -> str:
        return self._digest(self.labels["method"], self.method)

    @cached_property
    def training_id(self) -> str:
        """Equal for recipes that train the same model, whatever they do at test time."""
        training = self.method.training()
        return self._digest(f"{type(training).__module__}.{type(training).__qualname__}", training)

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.labels["method"], self.labels["variant"])))

    def _digest(self, method_name: str, method: Method) -> str:
        content = [
            (self.labels["suite"], self.labels["task"], self.task.values(), self.fingerprints),
            (method_name, method.values()),
            (self.steps, self.evaluations, self.precision, self.device.partition(":")[0]),
            *([self.processes] if self.processes > 1 else []),
        ]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    seed: int

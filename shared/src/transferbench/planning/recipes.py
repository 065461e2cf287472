"""What planning yields: fully resolved configurations, and their seeds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from transferbench.interfaces import Method, Task
from transferbench.planning.identity import Identity, identifying
from transferbench.registry import Suite
from transferbench.storage.store import RunFolder


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything about a run except its seed.

    `labels` are its names in `results.csv`, and `position` its place in tables. `departures` maps
    each setting that differs from the `paper` preset to `(here, paper)`. `known_id` and
    `stored_training_ids` are the ids that earlier runs gave this configuration and its training.
    `parent_id` is the `config_id` of the finished runs whose models it starts from, if any.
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
    memory_bytes: int
    fingerprints: dict[str, str]
    departures: dict[str, tuple[Any, Any]]
    known_id: str | None = None
    stored_training_ids: tuple[str, ...] = ()
    parent_id: str = ""

    @cached_property
    def identity(self) -> Identity:
        return Identity(
            suite=self.labels["suite"],
            task=self.labels["task"],
            method=self.labels["method"],
            model=self.labels["model"],
            task_settings=identifying(self.task.values(), type(self.task)),
            method_settings=identifying(self.method.values(), type(self.method)),
            fingerprints=self.fingerprints,
            budget=self.steps,
            evaluations=self.evaluations,
            precision=self.precision,
            device=self.device.partition(":")[0],
            processes=self.processes,
            versions=_versions(self.task, self.method, self.precision),
            parent=self.parent_id,
        )

    @cached_property
    def config_id(self) -> str:
        return self.known_id or self.identity.digest()

    @cached_property
    def training_id(self) -> str:
        """Equal for recipes that train the same model, whatever they do at test time."""
        return training_identity(self.identity, self.method).digest()

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.labels["method"], self.labels["variant"])))


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    seed: int
    parent: RunFolder | None = None


def training_identity(identity: Identity, method: Method) -> Identity:
    """What is left of `identity`, a run of `method`, without what it does at test time."""
    training = method.training()
    # Where a method trains as itself, its version is that of its training too.
    kept = ("task", "training", "method" if type(training) is type(method) else "")
    versions = {part: identity.versions[part] for part in kept if part in identity.versions}
    if "method" in versions:
        versions.setdefault("training", versions.pop("method"))
    return replace(
        identity,
        method=f"{type(training).__module__}.{type(training).__qualname__}",
        method_settings=identifying(training.values(), type(training)),
        versions=versions,
    )


def _versions(task: Task, method: Method, precision: str) -> dict[str, Any]:
    """Those that are not 1. A class that has a setting called `version` declares none."""
    training = method.training()
    parts: dict[str, Task | Method] = {"task": task, "method": method}
    if type(training) is not type(method):
        parts["training"] = training
    declared = {
        name: part.version_in(precision) if isinstance(part, Method) else part.version
        for name, part in parts.items()
        if "version" not in part.setting_names()
    }
    versions: dict[str, Any] = {name: number for name, number in declared.items() if number != 1}
    # Format 1 trained such a subclass as its base, ignoring its overrides. Marking it keeps those
    # runs from being taken for its own.
    if training is method and type(method).training is not Method.training:
        versions["training"] = f"{method.version}, unshared"
    return versions

"""Expands a request into runs. Everything that can be wrong with it is found here."""

import hashlib
import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from transferbench.errors import DataUnavailableError, UsageError, unknown
from transferbench.hardware import resolve_device, resolve_precision
from transferbench.interfaces import Method, Task
from transferbench.registry import Experiment, Registry, Shelf, Suite, Variants
from transferbench.request import ALL_SUITES, MOST_RUNS, Request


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
        ]
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    seed: int


def plan(request: Request, registry: Registry) -> list[Run]:
    """Every run that `request` stands for: variants × methods × seeds, for each suite."""
    names = list(registry.suites) if request.suite == ALL_SUITES else [request.suite]
    if request.suite not in (*registry.suites, ALL_SUITES):
        raise unknown("suite", request.suite, (*registry.suites, ALL_SUITES))
    if request.data_dir is not None and not Path(request.data_dir).expanduser().is_dir():
        raise UsageError(f"--data-dir {request.data_dir} is not a folder.")
    planners = [_Planner(request, registry.suites[name], registry.shelf(name)) for name in names]
    valid = [key for planner in planners for key in planner.setting_names()]
    for key in request.overrides:
        if key not in valid:
            raise _unknown_setting(key, valid, planners)
    device = resolve_device(request.device)
    return [run for planner in planners for run in planner.runs(device)]


def _unknown_setting(key: str, valid: list[str], planners: list["_Planner"]) -> UsageError:
    for planner in planners:
        if takers := planner.experiments_with(key):
            return UsageError(
                f"the setting {key!r} needs another --experiment, such as {takers[0]}."
            )
        if owners := planner.owners(key):
            return UsageError(
                f"the setting {key!r} belongs to {', '.join(owners)}, not to the methods being run."
            )
    return unknown("setting", key, [*valid, *Request.option_names()])


class _Planner:
    """Plans one suite's part of a request."""

    def __init__(self, request: Request, suite: Suite, shelf: Shelf) -> None:
        self.request, self.suite, self.shelf = request, suite, shelf
        sample = suite.sample if request.preset == "smoke" else None
        self._choose(request.experiment or sample or suite.default_experiment)

    def _choose(self, name: str) -> None:
        self.experiment: Experiment = self.shelf.experiments[name]
        if self.request.preset not in self.experiment.presets:
            raise unknown(f"{name} preset", self.request.preset, self.experiment.presets)
        self.preset = self.experiment.presets[self.request.preset]
        names = self.request.methods or self.preset.methods or self.experiment.methods
        self.methods = {name: self.shelf.methods[name].load() for name in names}
        self.task_class = self.shelf.tasks[self.experiment.task].load()

    def setting_names(self) -> list[str]:
        classes = (self.task_class, *self.methods.values())
        return [name for owner in classes for name in owner.setting_names()]

    def owners(self, key: str) -> list[str]:
        """The suite's methods that have the setting `key`, whether they are being run or not."""
        methods = self.shelf.methods.items()
        return [name for name, entry in methods if key in entry.load().setting_names()]

    def experiments_with(self, key: str) -> list[str]:
        """The suite's experiments whose tasks have the setting `key`."""
        tasks, experiments = self.shelf.tasks, self.shelf.experiments.items()
        return [name for name, own in experiments if key in tasks[own.task].load().setting_names()]

    def runs(self, device: torch.device) -> list[Run]:
        try:
            return self._expand(device)
        except DataUnavailableError as error:
            if self.request.experiment or self.suite.sample in (None, self.experiment.name):
                raise
            print(
                f"Running {self.suite.sample!r}, which is no benchmark result, in place of "
                f"{self.experiment.name!r}: {error}",
                file=sys.stderr,
            )
            self._choose(str(self.suite.sample))
            return self._expand(device)

    def _expand(self, device: torch.device) -> list[Run]:
        first = self.request.first_seed
        seeds = range(first, first + (self.request.seeds or self.preset.seeds))
        variants = self._variants()
        count = len(variants) * len(self.methods) * len(seeds)
        if count > MOST_RUNS:
            raise UsageError(f"that is {count:,} runs, and the limit is {MOST_RUNS:,}.")
        recipes = [r for name in variants for r in self._recipes(name, variants, device)]
        return [Run(recipe, seed) for recipe in recipes for seed in seeds]

    def _variants(self) -> Variants:
        """The experiment's variants. Those whose settings the user replaces are named anew."""
        variants, overrides = {}, self.request.overrides
        varied = {key for own in self.experiment.variants.values() for key in own}
        fixed = {key: value for key, value in overrides.items() if key in varied}
        for name, own in self.experiment.variants.items():
            if fixed:
                own = {**own, **fixed}
                name = " ".join(f"{key}={value}" for key, value in own.items())
            variants[name] = own
        return variants

    def _recipes(self, variant: str, variants: Variants, device: torch.device) -> list[Recipe]:
        request, experiment = self.request, self.experiment
        own = {**experiment.settings, **variants[variant]}
        known = self.setting_names()
        for key in (*self.preset.settings, *own):
            if key not in known and not self.owners(key):
                raise unknown(f"setting in experiment {experiment.name!r}:", key, known)
        values = {**self.preset.settings, **own, **request.overrides}
        if request.data_dir is not None:
            values["data_dir"] = request.data_dir
        task = self.task_class.from_values(values)
        methods = {name: owner.from_values(values) for name, owner in self.methods.items()}
        fingerprints = task.prepare()
        steps = request.steps or self.preset.steps
        evaluations = request.evaluations
        recipes = []
        for name, method in methods.items():
            method.check(task)
            light = request.precision == "auto" and not method.is_heavy(task)
            precision = resolve_precision("fp32" if light else request.precision, device)
            labels = {
                "suite": self.suite.name,
                "experiment": experiment.name,
                "task": experiment.task,
                "method": name,
                "variant": variant,
                "model": str(getattr(task, "model", "")),
                "preset": request.preset,
            }
            recipe = Recipe(
                suite=self.suite,
                summary=experiment.summary,
                labels=labels,
                position=(
                    list(self.shelf.methods).index(name),
                    list(variants).index(variant),
                ),
                task=task,
                method=method,
                steps=steps,
                evaluations=self.preset.evaluations if evaluations is None else evaluations,
                device=str(device),
                precision=precision,
                backend=request.backend,
                fingerprints=fingerprints,
                departures=self._departures(own, task, method, steps, precision),
            )
            recipes.append(recipe)
        return recipes

    def _departures(
        self, own: Mapping[str, Any], task: Task, method: Method, steps: int, precision: str
    ) -> dict[str, tuple[Any, Any]]:
        paper = self.experiment.presets.get("paper")
        if paper is None:
            return {}
        values = {**paper.settings, **own}
        here = {"steps": steps, "precision": precision, **task.values(), **method.values()}
        there = {
            "steps": paper.steps,
            "precision": "fp32",
            **task.from_values(values).values(),
            **method.from_values(values).values(),
        }
        return {key: (value, there[key]) for key, value in here.items() if value != there[key]}

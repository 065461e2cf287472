"""Expands a request into runs. Everything that can be wrong with it is found here."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from transferbench.errors import DataUnavailableError, UsageError, unknown
from transferbench.interfaces import Method, Task
from transferbench.planning.grids import grid_points, grid_size, variant_name
from transferbench.planning.recipes import Recipe, Run
from transferbench.planning.request import GRID_OPTIONS, MOST_RUNS, Request
from transferbench.registry import Experiment, Registry, Shelf, Suite, Variants
from transferbench.training.hardware import resolve_device, resolve_precision


def plan(request: Request, registry: Registry, stand_ins: bool = True) -> list[Run]:
    """Every run that `request` stands for: variants × grid × methods × seeds, for each suite.

    With `stand_ins`, a suite's sample replaces a default experiment whose data cannot be had.
    """
    suites = registry.chosen_suites(request.suite)
    if request.data_dir is not None and not Path(request.data_dir).expanduser().is_dir():
        raise UsageError(f"--data-dir {request.data_dir} is not a folder.")
    planners = [_Planner(request, suite, registry.shelf(suite.name)) for suite in suites]
    valid = [key for planner in planners for key in planner.known]
    for key in (*request.overrides, *request.grid.keys() - GRID_OPTIONS.keys()):
        if key not in valid:
            raise _unknown_setting(key, valid, planners)
    if (count := sum(planner.most_runs() for planner in planners)) > MOST_RUNS:
        raise UsageError(f"that is {count:,} runs, and the limit is {MOST_RUNS:,}.")
    return [run for planner in planners for run in planner.runs(stand_ins)]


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
        self.device, self.fastest = _hardware(request)
        sample = suite.sample if request.preset == "smoke" else None
        self._choose(request.experiment or sample or suite.default_experiment)

    def _choose(self, name: str) -> None:
        request = self.request
        self.experiment: Experiment = self.shelf.experiments[name]
        if request.preset not in self.experiment.presets:
            raise unknown(f"{name} preset", request.preset, self.experiment.presets)
        self.preset = self.experiment.presets[request.preset]
        names = request.methods or self.preset.methods or self.experiment.methods
        self.methods = {name: self.shelf.methods[name].load() for name in names}
        self.task_class = self.shelf.tasks[self.experiment.task].load()
        classes = (self.task_class, *self.methods.values())
        self.known = [name for owner in classes for name in owner.setting_names()]
        self.grid = {k: own for k, own in request.grid.items() if k in (*self.known, *GRID_OPTIONS)}
        first = request.first_seed
        self.seeds = range(first, first + (request.seeds or self.preset.seeds))
        self._tasks: dict[str, Task] = {}
        self._fingerprints: dict[int, dict[str, str]] = {}

    def owners(self, key: str) -> list[str]:
        """The suite's methods that have the setting `key`, whether they are being run or not."""
        methods = self.shelf.methods.items()
        return [name for name, entry in methods if key in entry.load().setting_names()]

    def experiments_with(self, key: str) -> list[str]:
        """The suite's experiments whose tasks have the setting `key`."""
        tasks, experiments = self.shelf.tasks, self.shelf.experiments.items()
        return [name for name, own in experiments if key in tasks[own.task].load().setting_names()]

    def most_runs(self) -> int:
        return len(self._variants()) * grid_size(self.grid) * len(self.methods) * len(self.seeds)

    def runs(self, stand_ins: bool) -> list[Run]:
        try:
            recipes = list(self._recipes())
        except DataUnavailableError as error:
            named = self.request.experiment or self.suite.sample in (None, self.experiment.name)
            if named or not stand_ins:
                raise
            print(
                f"Running {self.suite.sample!r}, which is no benchmark result, in place of "
                f"{self.experiment.name!r}: {error}",
                file=sys.stderr,
            )
            self._choose(str(self.suite.sample))
            recipes = list(self._recipes())
        # A method that lacks a setting of the grid would otherwise run once for each value.
        distinct = {(recipe.name, recipe.config_id): recipe for recipe in recipes}
        return [Run(recipe, seed) for recipe in distinct.values() for seed in self.seeds]

    def _variants(self) -> Variants:
        """The experiment's variants. Those whose settings the user replaces are named anew."""
        variants, overrides = {}, self.request.overrides
        varied = {key for own in self.experiment.variants.values() for key in own}
        fixed = {key: value for key, value in overrides.items() if key in varied}
        for name, own in self.experiment.variants.items():
            if fixed or varied & self.grid.keys():
                own = {
                    key: value for key, value in {**own, **fixed}.items() if key not in self.grid
                }
                name = variant_name(own)
            variants[name] = own
        return variants

    def _recipes(self) -> Iterator[Recipe]:
        place = 0
        for variant, varied in self._variants().items():
            own = {**self.experiment.settings, **varied}
            for key in (*self.preset.settings, *own):
                if key not in self.known and not self.owners(key):
                    raise unknown(
                        f"setting in experiment {self.experiment.name!r}:", key, self.known
                    )
            for point in grid_points(self.grid):
                yield from (self._recipe(name, variant, place, own, point) for name in self.methods)
                place += 1

    def _recipe(
        self, name: str, variant: str, place: int, own: Mapping[str, Any], point: Mapping[str, Any]
    ) -> Recipe:
        request, experiment = self.request, self.experiment
        values = {**self.preset.settings, **own, **request.overrides, **point}
        if request.data_dir is not None:
            values["data_dir"] = request.data_dir
        task, method = self._task(values), self.methods[name].from_values(values)
        if id(task) not in self._fingerprints:
            self._fingerprints[id(task)] = task.prepare()
        method.check(task)
        if request.processes > 1 and not method.data_parallel:
            raise UsageError(f"{name} trains in one process, so processes must be 1.")
        steps = Request.from_values(point).steps if "steps" in point else request.steps
        steps = steps or self.preset.steps
        chosen = Request.from_values(point) if "precision" in point else request
        precision: str = chosen.precision
        if precision == "auto":
            precision = self.fastest if method.is_heavy(task) else "fp32"
        felt = {*task.setting_names(), *method.setting_names(), "precision"}
        suffix = variant_name({key: value for key, value in point.items() if key in felt})
        labels = {
            "suite": self.suite.name,
            "experiment": experiment.name,
            "task": experiment.task,
            "method": name,
            "variant": f"{variant} {suffix}".strip(),
            "model": str(getattr(task, "model", "")),
            "preset": request.preset,
        }
        return Recipe(
            suite=self.suite,
            summary=experiment.summary,
            labels=labels,
            position=(list(self.shelf.methods).index(name), place),
            task=task,
            method=method,
            steps=steps,
            evaluations=self.preset.evaluations
            if request.evaluations is None
            else request.evaluations,
            device=self.device,
            precision=precision,
            backend=request.backend,
            processes=request.processes,
            fingerprints=self._fingerprints[id(task)],
            departures=self._departures(own, task, method, steps, precision),
        )

    def _task(self, values: Mapping[str, Any]) -> Task:
        """Recipes with equal task settings share one task, and so load its data once."""
        key = repr([(k, values[k]) for k in self.task_class.setting_names() if k in values])
        if key not in self._tasks:
            self._tasks[key] = self.task_class.from_values(values)
        return self._tasks[key]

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
            **self._task(values).values(),
            **method.from_values(values).values(),
        }
        return {key: (value, there[key]) for key, value in here.items() if value != there[key]}


def _hardware(request: Request) -> tuple[str, str]:
    """The device, and the precision that is fastest on it."""
    if request.launcher == "slurm":  # This machine says nothing about the cluster's nodes.
        return "cuda:0" if request.slurm_gpus else "cpu", "fp32"
    device = resolve_device(request.device)
    return str(device), resolve_precision("auto", device)

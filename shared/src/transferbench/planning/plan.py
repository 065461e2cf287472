"""Expands a request into runs. Everything that can be wrong with it is found here."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from transferbench.errors import DataUnavailableError, UnsuitedError, UsageError, unknown
from transferbench.interfaces import Method, Task
from transferbench.planning.grids import grid_points, grid_size, variant_name
from transferbench.planning.layers import addressed, merged, per_method
from transferbench.planning.recipes import Recipe, Run
from transferbench.planning.request import GRID_OPTIONS, MOST_RUNS, Request
from transferbench.planning.resources import Resources
from transferbench.registry import Experiment, PresetName, Registry, Shelf, Suite, Variants
from transferbench.storage.files import user_path

_SCHEDULE = ("steps", "evaluations")
"""The runner's options that `METHOD.KEY` can set for one method."""


class TaskCache:
    """Recipes with equal task settings share one task, and so load its data once."""

    def __init__(self) -> None:
        self._tasks: dict[tuple[type[Task], str], Task] = {}
        self._fingerprints: dict[int, dict[str, str]] = {}

    def task(self, task_class: type[Task], values: Mapping[str, Any]) -> Task:
        settings = [(name, values[name]) for name in task_class.setting_names() if name in values]
        if (key := (task_class, repr(settings))) not in self._tasks:
            self._tasks[key] = task_class.from_values(values)
        return self._tasks[key]

    def fingerprints(self, task: Task) -> dict[str, str]:
        if id(task) not in self._fingerprints:
            self._fingerprints[id(task)] = task.prepare()
        return self._fingerprints[id(task)]


def plan(
    request: Request,
    registry: Registry,
    stand_ins: bool = True,
    tasks: TaskCache | None = None,
    only_suited: bool = False,
) -> list[Run]:
    """Every run that `request` stands for: variants × grid × methods × seeds, for each suite.

    With `stand_ins`, a suite's sample replaces a default experiment whose data cannot be had.
    With `only_suited`, a method that cannot run on the task is left out, and is no error.
    """
    suites, tasks = registry.chosen_suites(request.suite), tasks or TaskCache()
    if request.data_dir is not None and not user_path(request.data_dir).is_dir():
        raise UsageError(f"--data-dir {request.data_dir} is not a folder.")
    planners = [
        _Planner(request, suite, registry.shelf(suite.name), tasks, only_suited) for suite in suites
    ]
    for key in (*request.overrides, *request.grid.keys() - GRID_OPTIONS.keys()):
        if not any(planner.takes(key) for planner in planners):
            raise _unknown_setting(key, planners)
    if (count := sum(planner.most_runs() for planner in planners)) > MOST_RUNS:
        raise UsageError(f"that is {count:,} runs, and the limit is {MOST_RUNS:,}.")
    return [run for planner in planners for run in planner.runs(stand_ins)]


def _unknown_setting(key: str, planners: list["_Planner"]) -> UsageError:
    if "." in key:
        return _unknown_method_setting(key, planners)
    for planner in planners:
        if takers := planner.experiments_with(key):
            return UsageError(
                f"the setting {key!r} needs another --experiment, such as {takers[0]}."
            )
        if owners := planner.owners(key):
            return UsageError(
                f"the setting {key!r} belongs to {', '.join(owners)}, not to the methods being run."
            )
    valid = [name for planner in planners for name in planner.known]
    return unknown("setting", key, [*valid, *Request.option_names()])


def _unknown_method_setting(key: str, planners: list["_Planner"]) -> UsageError:
    prefix, _, name = key.rpartition(".")
    for planner in planners:
        for method, method_class in planner.methods.items():
            if addressed(key, method) is None:
                continue
            if name in planner.task_class.setting_names():
                return UsageError(
                    f"{name} is a setting of the task, which all methods share. "
                    f"Give it without {prefix + '.'!r}."
                )
            return unknown(
                f"setting of {method}", name, [*method_class.setting_names(), *_SCHEDULE]
            )
    running = ", ".join(method for planner in planners for method in planner.methods)
    return UsageError(f"{key} is for {prefix!r}, and the methods being run are {running}.")


class _Planner:
    """Plans one suite's part of a request."""

    def __init__(
        self,
        request: Request,
        suite: Suite,
        shelf: Shelf,
        tasks: TaskCache,
        only_suited: bool = False,
    ) -> None:
        self.only_suited = only_suited
        self.request, self.suite, self.shelf, self.tasks = request, suite, shelf, tasks
        self.resources = Resources.of(request)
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
        self.grid = {
            key: values
            for key, values in request.grid.items()
            if key in GRID_OPTIONS or self.takes(key)
        }
        first = request.first_seed
        self.seeds = range(first, first + (request.seeds or self.preset.seeds))

    def takes(self, key: str) -> bool:
        """Whether `key` means something to the task, or to a method that is being run."""
        return bool(self.owners(key, self.methods)) if "." in key else key in self.known

    def owners(self, key: str, among: Iterable[str] | None = None) -> list[str]:
        """The methods that take `key`, by default among all of the suite's."""

        def takes(method: str, name: str | None) -> bool:
            is_schedule = name in _SCHEDULE and "." in key
            return is_schedule or name in self.shelf.methods[method].load().setting_names()

        names = {method: addressed(key, method) for method in among or self.shelf.methods}
        return [method for method, name in names.items() if name and takes(method, name)]

    def experiments_with(self, key: str) -> list[str]:
        """The suite's experiments whose tasks have the setting `key`."""
        return [
            name
            for name, experiment in self.shelf.experiments.items()
            if key in self.shelf.tasks[experiment.task].load().setting_names()
        ]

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
        varied = {key for settings in self.experiment.variants.values() for key in settings}
        fixed = {key: value for key, value in overrides.items() if key in varied}
        for name, settings in self.experiment.variants.items():
            if fixed or varied & self.grid.keys():
                replaced = {**settings, **fixed}
                settings = {key: replaced[key] for key in replaced if key not in self.grid}
                name = variant_name(settings)
            variants[name] = settings
        return variants

    def _recipes(self) -> Iterator[Recipe]:
        place = 0
        for variant, varied in self._variants().items():
            for key in (*self.preset.settings, *self.experiment.settings, *varied):
                if key not in self.known and not self.owners(key):
                    raise unknown(
                        f"setting in experiment {self.experiment.name!r}:", key, self.known
                    )
            for point in grid_points(self.grid):
                for name in self.methods:
                    try:
                        yield self._recipe(name, variant, place, varied, point)
                    except UnsuitedError:
                        if not self.only_suited:
                            raise
                place += 1

    def _recipe(
        self,
        name: str,
        variant: str,
        place: int,
        varied: Mapping[str, Any],
        point: Mapping[str, Any],
    ) -> Recipe:
        request, experiment = self.request, self.experiment
        layers = (self.preset.settings, experiment.settings, varied)
        data_dir = {} if request.data_dir is None else {"data_dir": request.data_dir}
        values = merged(name, *layers, {**request.overrides, **point}, data_dir)
        flags = {
            "precision": request.precision,
            **({"steps": request.steps} if request.steps else {}),
            **({} if request.evaluations is None else {"evaluations": request.evaluations}),
        }
        options = merged(name, *map(per_method, layers), {**flags, **request.overrides, **point})
        given = options.keys() & {*GRID_OPTIONS, *_SCHEDULE}
        chosen = Request.from_values({key: options[key] for key in given})
        task = self.tasks.task(self.task_class, values)
        method = self.methods[name].from_values(self._guest_values(name, request.preset) | values)
        fingerprints = self.tasks.fingerprints(task)
        steps = method.budget_for(task, chosen.steps or self.preset.steps)
        if (precision := str(chosen.precision)) == "auto":
            # Rounding would move the scores of a model that is tested as it comes.
            may_round = steps > 0 and method.is_heavy(task)
            precision = self.resources.fastest_precision if may_round else "fp32"
        self._check(name, task, method, steps)
        memory_bytes = method.memory_bytes(task, steps)
        self.resources.check_fits(name, memory_bytes)
        felt = {*task.setting_names(), *method.setting_names(), "precision"}
        suffix = variant_name({k: value for k, value in merged(name, point).items() if k in felt})
        labels = {
            "suite": self.suite.name,
            "experiment": experiment.name,
            "task": experiment.task,
            "method": name,
            "variant": f"{variant} {suffix}".strip(),
            "model": str(getattr(task, "model", "")),
            "preset": request.preset,
        }
        evaluations = chosen.evaluations
        return Recipe(
            suite=self.suite,
            summary=experiment.summary,
            labels=labels,
            position=(list(self.shelf.methods).index(name), place),
            task=task,
            method=method,
            steps=steps,
            evaluations=self.preset.evaluations if evaluations is None else evaluations,
            device=self.resources.device,
            precision=precision,
            backend=request.backend,
            processes=request.processes,
            memory_bytes=memory_bytes,
            fingerprints=fingerprints,
            departures=self._departures(name, varied, task, method, steps, precision),
        )

    def _guest_values(self, name: str, preset: PresetName) -> dict[str, Any]:
        """The lowest layer for another suite's method, of which these presets know nothing."""
        home = self.shelf.guests.get(name)
        return merged(name, home.guest_settings.get(preset, {})) if home else {}

    def _check(self, name: str, task: Task, method: Method, steps: int) -> None:
        try:
            method.check(task)
        except UnsuitedError as reason:
            raise UnsuitedError(f"{name} cannot run on {self.experiment.task}: {reason}") from None
        if self.request.processes > 1 and not method.data_parallel:
            raise UsageError(f"{name} trains in one process, so processes must be 1.")
        if 0 < steps < (fewest := method.fewest_steps(task)):
            raise UsageError(
                f"{name} would still be in its warm-up after {steps:,} steps, and report an "
                f"untrained network. Give --steps {fewest} or more, or shorten the warm-up."
            )

    def _departures(
        self,
        name: str,
        varied: Mapping[str, Any],
        task: Task,
        method: Method,
        steps: int,
        precision: str,
    ) -> dict[str, tuple[Any, Any]]:
        paper = self.experiment.presets.get("paper")
        if paper is None:
            return {}
        values = merged(name, paper.settings, self.experiment.settings, varied)
        paper_steps = merged(name, per_method(paper.settings)).get("steps", paper.steps)
        here = {"steps": steps, "precision": precision, **task.values(), **method.values()}
        there = {
            "steps": method.budget_for(task, paper_steps),
            "precision": "fp32",
            **self.tasks.task(self.task_class, values).values(),
            **method.from_values(self._guest_values(name, "paper") | values).values(),
        }
        return {key: (value, there[key]) for key, value in here.items() if value != there[key]}

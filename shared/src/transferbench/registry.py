"""The catalogue of suites, tasks, methods and experiments, filled by plugins."""

import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from importlib.metadata import entry_points
from itertools import permutations
from pkgutil import resolve_name
from typing import Any, Generic, Literal, TypeVar, get_args

from transferbench.errors import UsageError, unknown
from transferbench.interfaces import Method, Task
from transferbench.tracks import Track

PresetName = Literal["smoke", "quick", "standard", "paper"]
Variants = Mapping[str, Mapping[str, Any]]
Mechanism = Literal[
    "conditioning", "memory", "gradients", "mixed", "none", "reference", "undeclared"
]
"""How a method adapts.

A `mixed` one picks among several mechanisms, so none of them is credited with its gain. A
`reference` is given knowledge that the others must do without.
"""
Sight = Literal[
    "nothing",
    "one example",
    "its history",
    "a stream",
    "the whole set",
    "a target pool",
    "source data",
    "the true context",
    "target labels",
]
"""What a method may learn of the shift from, beside the input that it acts on.

`its history` is the earlier steps of a control trial. `one example`, `a stream` and `the whole set`
are unlabelled target texts: the one to be answered, those up to it, and all of them.
`a target pool` is other unlabelled target text, which is never scored.
"""
ENTRY_POINT_GROUP = "transferbench.plugins"
ALL_SUITES = "all"
_SUITE_PACKAGES = "transferbench.suite_packages"

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Preset:
    """One size of an experiment. `methods`, when given, replace the experiment's."""

    steps: int
    seeds: int
    evaluations: int = 5
    methods: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """A task, the methods compared on it, and its sizes.

    Settings are layered: the preset's, the experiment's, a variant's, and last the user's. Each
    key goes to the task and to every method that has such a field, and `METHOD.KEY` to that method
    alone. The variant named "" stands for the default settings.
    """

    name: str
    summary: str
    task: str
    methods: tuple[str, ...]
    presets: Mapping[PresetName, Preset]
    settings: Mapping[str, Any] = field(default_factory=dict)
    variants: Variants = field(default_factory=lambda: {"": {}})


@dataclass(frozen=True, kw_only=True)
class Suite:
    """A family of experiments with one budget unit.

    `metrics` are those that tables and curves show. `sample` names an experiment that needs no
    outside data; when the user names none, it serves `smoke` and stands in for missing data.
    `gathered` names the outputs that are also joined into one file for the whole sweep.
    `rescore` is the `module:name` of a function that mends wrong scores in a run of format 1.

    Suites that name the same `interface` run each other's methods. In another suite's experiment,
    a method starts from the `guest_settings` that its home suite gives for that preset.
    """

    name: str
    summary: str
    step_unit: str
    metrics: tuple[str, ...]
    default_experiment: str
    sample: str | None = None
    rescore: str | None = None
    gathered: tuple[str, ...] = ()
    interface: str = ""
    guest_settings: Mapping[PresetName, Mapping[str, Any]] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Scale:
    """The values of a task's `metric` that count as 0 and as 1, whichever methods are run.

    `margin`, in the metric's units, is the largest difference that is too small to matter. Without
    one, `compare` never calls two methods equivalent.
    """

    metric: str
    low: float
    high: float
    reason: str
    margin: float | None = None

    def __post_init__(self) -> None:
        if self.low == self.high:
            raise UsageError(f"the scale of {self.metric} needs two different reference scores.")
        if self.margin is not None and not self.margin > 0:
            raise UsageError(f"the margin of {self.metric} must be above 0, not {self.margin}.")


@dataclass(frozen=True)
class Entry(Generic[T]):
    """A class, or its `module:Class` path, so that listing it imports nothing."""

    target: type[T] | str
    summary: str
    scales: tuple[Scale, ...] = ()
    mechanism: Mechanism = "undeclared"
    needs: str = ""
    extra_tests: tuple[str, ...] = ()
    sees: tuple[Sight, ...] = ()
    learner: str = ""

    def load(self) -> type[T]:
        return resolve_name(self.target) if isinstance(self.target, str) else self.target


@dataclass(frozen=True)
class Command:
    """A command that a plugin adds to the command line.

    `arguments` adds its flags to a parser, which leaves out those not given and without a default.
    `run`, or the function at that `module:name` path, takes them as a dictionary, and the plugins.
    """

    summary: str
    arguments: Callable[[ArgumentParser], None]
    run: "Callable[[dict[str, Any], tuple[Plugin, ...]], None] | str"

    def load(self) -> Callable[..., None]:
        return resolve_name(self.run) if isinstance(self.run, str) else self.run


class Table(dict[str, T]):
    """Things by name, which answers a wrong name with the nearest right one."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.kind = kind
        self.replaceable: set[str] = set()

    def __missing__(self, name: str) -> T:
        raise unknown(self.kind, name, self)

    def add(self, name: str, value: T) -> None:
        if name in self.replaceable:
            self.replaceable.remove(name)
            print(f"note: a plugin's {self.kind} {name!r} replaces ours.", file=sys.stderr)
        elif name in self:
            raise UsageError(f"the {self.kind} {name!r} is registered twice. Rename one of them.")
        self[name] = value


class Shelf:
    """What is registered under one suite's name."""

    def __init__(self, suite: str) -> None:
        self.tasks: Table[Entry[Task]] = Table(f"{suite} task")
        self.methods: Table[Entry[Method]] = Table(f"{suite} method")
        self.experiments: Table[Experiment] = Table(f"{suite} experiment")
        self.guests: dict[str, Suite] = {}
        """For each of `methods` that another suite registered, that suite."""
        self.reserved: set[str] = set()
        """The built-in names that no plugin may take. See `Registry.yield_names`."""

    def drop_preset_settings(self, method: str) -> None:
        """What built-in presets say to our `method` alone is not meant for a plugin's namesake."""

        def without(preset: Preset) -> Preset:
            settings = preset.settings
            kept = {key: settings[key] for key in settings if not key.startswith(f"{method}.")}
            return replace(preset, settings=kept)

        for name, experiment in self.experiments.items():
            if name in self.experiments.replaceable | self.reserved:
                presets = {size: without(preset) for size, preset in experiment.presets.items()}
                self.experiments[name] = replace(experiment, presets=presets)


class Registry:
    """Plugins, built in or not, are functions that call the `add_` methods, in any order."""

    def __init__(self) -> None:
        self.suites: Table[Suite] = Table("suite")
        self.commands: Table[Command] = Table("command")
        self.tracks: Table[Track] = Table("track")
        self._shelves: dict[str, Shelf] = {}

    def add_suite(self, suite: Suite) -> None:
        self.suites.add(suite.name, suite)

    def add_task(
        self,
        suite: str,
        name: str,
        task: type[Task] | str,
        summary: str = "",
        *,
        scales: Iterable[Scale] = (),
        extra_tests: Iterable[str] = (),
    ) -> None:
        """`compare` uses the first of `scales` whose metric a run reports.

        `extra_tests` names the settings that only add further splits. Runs that differ in them
        alone have the same `source` and `shifted`, so `compare` counts them as one task.
        """
        entry = Entry(task, summary, tuple(scales), extra_tests=tuple(extra_tests))
        self.shelf(suite).tasks.add(name, entry)

    def add_method(
        self,
        suite: str,
        name: str,
        method: type[Method] | str,
        summary: str = "",
        *,
        mechanism: Mechanism = "undeclared",
        needs: str = "",
        sees: Sight | Iterable[Sight] = (),
        learner: str = "",
    ) -> None:
        """A suite's first method is its baseline. No keyword is part of a run's identity.

        `needs` says in free words what it uses at test time. A leaderboard ranks it among the
        methods with the same `sees`, and takes its gain within its `learner`, such as "SAC".
        """
        sights = (sees,) if isinstance(sees, str) else tuple(sees)
        for sight in sights:
            if sight not in get_args(Sight):
                raise unknown("value of sees:", sight, get_args(Sight))
        shelf = self.shelf(suite)
        if name in shelf.methods.replaceable:
            shelf.drop_preset_settings(name)
        entry = Entry(method, summary, (), mechanism, needs, sees=sights, learner=learner)
        shelf.methods.add(name, entry)

    def add_experiment(self, suite: str, experiment: Experiment) -> None:
        self.shelf(suite).experiments.add(experiment.name, experiment)

    def add_track(self, track: Track) -> None:
        self.tracks.add(track.name, track)

    def add_command(self, name: str, command: Command) -> None:
        self.commands.add(name, command)

    def chosen_suites(self, name: str) -> list[Suite]:
        if not name:
            raise UsageError(f"--suite is required: {', '.join(self.suites)} or {ALL_SUITES}.")
        if name in self.suites:
            return [self.suites[name]]
        if name == ALL_SUITES and self.suites:
            return list(self.suites.values())
        packages = {point.name: point.value for point in entry_points(group=_SUITE_PACKAGES)}
        if name in (*packages, ALL_SUITES):
            folder = f"./shared ./packages/{packages[name]}" if name in packages else "."
            raise UsageError(
                f"the suite {name!r} is not installed. In a clone, run: pip install {folder}"
            )
        raise unknown("suite", name, (*self.suites, ALL_SUITES))

    def yield_names(self) -> None:
        """Let later plugins take the names registered so far, other than the `reserved` ones.

        A plugin may have used a name, such as `pendulum`, before a release built one in, and it
        must keep working. No plugin can have used the first release's names, so those are reserved.
        """
        for shelf in self._shelves.values():
            for table in (shelf.tasks, shelf.methods, shelf.experiments):
                table.replaceable = table.keys() - shelf.reserved

    def share_methods(self) -> None:
        """Add to each suite the methods of those with its interface. Its names take precedence."""
        for host, home in permutations(self.suites.values(), 2):
            if host.interface and host.interface == home.interface:
                shelf, offered = self.shelf(host.name), self.shelf(home.name)
                for name, entry in offered.methods.items():
                    if name not in shelf.methods and name not in offered.guests:
                        shelf.methods[name], shelf.guests[name] = entry, home

    def shelf(self, suite: str) -> Shelf:
        return self._shelves.setdefault(suite, Shelf(suite))


Plugin = Callable[[Registry], None]


def discover(plugins: Iterable[Plugin] = ()) -> Registry:
    """A registry of everything installed, and then of `plugins`."""
    registry = Registry()
    # The bundle and a member package may both be installed, and declare the same plugin.
    targets = dict.fromkeys(point.value for point in entry_points(group=ENTRY_POINT_GROUP))
    packages = {point.value for point in entry_points(group=_SUITE_PACKAGES)}
    built_in = [target for target in targets if target.partition(".")[0] in packages]
    for target in built_in:
        resolve_name(target)(registry)
    registry.yield_names()
    for register in (*(resolve_name(t) for t in targets if t not in built_in), *plugins):
        register(registry)
    registry.share_methods()
    return registry

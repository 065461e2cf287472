"""Plans runs that start from a finished run's model: to score it anew, or to train it on.

A sequel is never the run that its settings would give from scratch, since its model has a past
that they do not describe. So its identity names its parent, and its variant says what differs.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from transferbench.errors import UsageError, unknown
from transferbench.interfaces import Method, Task
from transferbench.planning.grids import variant_name
from transferbench.planning.layers import addressed, merged
from transferbench.planning.plan import TaskCache
from transferbench.planning.recipes import Recipe, Run
from transferbench.planning.request import Request
from transferbench.planning.resources import Resources
from transferbench.registry import Registry
from transferbench.storage.checkpoint import load_checkpoint
from transferbench.storage.saved import finished_run
from transferbench.storage.store import RunFolder, Store, without_test_phase
from transferbench.training.trainer import Trainer

_INHERITED = ("suite", "experiment", "preset", "methods", "seeds", "first_seed", "grid")
_LABELS = ("suite", "experiment", "task", "method", "variant", "model", "preset")
# Settings and fingerprints whose names begin like this describe what a model was trained on.
_OF_TRAINING = ("train", "model", "tokenizer")


def plan_sequels(
    folders: list[Path], request: Request, registry: Registry, trains: bool
) -> list[Run]:
    """A sequel for each run in or under `folders`. Unless it `trains`, it is only scored."""
    if chosen := request.chosen(_INHERITED if trains else (*_INHERITED, "steps")):
        raise UsageError(f"{chosen[0]} cannot be set here: it is that of the finished run.")
    tasks = TaskCache()
    runs: dict[tuple[tuple[str, ...], int], Run] = {}
    recipes: dict[tuple[str, ...], Recipe] = {}
    for parent in _parents(folders):
        config = parent.config()
        if (key := tuple(config[name] for name in (*_LABELS, "config_id"))) not in recipes:
            recipes[key] = _recipe(parent, request, registry, tasks, trains)
        if trains and (spent := parent.records()[-1]["step"]) >= recipes[key].steps:
            raise UsageError(f"{parent.path} has spent {spent:,} steps. Give --steps above that.")
        run = Run(recipes[key], config["seed"], parent)
        if (twin := runs.setdefault((key, run.seed), run).parent) != parent:
            raise UsageError(f"{parent.path} and {twin and twin.path} are the same run. Give one.")
    _check_overrides(request, list(recipes.values()))
    for run in {run.recipe: run for run in runs.values()}.values():
        _check_model_fits(run)
    return list(runs.values())


def _parents(folders: list[Path]) -> Iterator[RunFolder]:
    """All must have finished, since leaving out the seeds that failed would flatter a method."""
    for top in folders:
        found = (path for path in sorted(top.rglob("seed-*")) if (path / "config.json").exists())
        for path in list(found) or [top]:
            for above in path.resolve().parents:
                Store(above).check_reportable()
            yield RunFolder(finished_run(path).path.resolve())


def _recipe(
    parent: RunFolder, request: Request, registry: Registry, tasks: TaskCache, trains: bool
) -> Recipe:
    config, resources = parent.config(), Resources.of(request)
    suite = registry.chosen_suites(config["suite"])[0]
    shelf = registry.shelf(suite.name)
    data_dir = {} if request.data_dir is None else {"data_dir": request.data_dir}
    given = merged(config["method"], request.overrides, data_dir)
    task_class = shelf.tasks[config["task"]].load()
    method_class = shelf.methods[config["method"]].load()
    task = tasks.task(task_class, config["task_settings"] | given)
    method = method_class.from_values(config["method_settings"] | given)
    # Where files lie is no setting of the stored run, but the task cannot be built without it.
    places = {name: given[name] for name in task_class.unidentifying_names() & given.keys()}
    task_before = tasks.task(task_class, config["task_settings"] | places)
    method_before = method_class.from_values(config["method_settings"])
    changes = _changes(task_before, task) | _changes(method_before, method)
    if not trains:
        of_training = [name for name in changes if name.startswith(_OF_TRAINING)]
        for name in (*of_training, *_changes(method_before.training(), method.training())):
            raise UsageError(f"{name} is a setting of training, and evaluate trains nothing.")
    method.check(task)
    fingerprints = tasks.fingerprints(task)
    for name, before in parent.provenance()["data"].items():
        if name.startswith(_OF_TRAINING) and fingerprints.get(name) != before:
            raise UsageError(f"{name} is not the same as when {parent.path} was trained.")
    steps = method.budget_for(task, request.steps or config["budget"])
    if trains and steps < (fewest := config["budget"] + method.fewest_steps(task)):
        raise UsageError(
            f"{config['method']} would learn nothing more in {steps:,} steps, of which "
            f"{config['budget']:,} are spent. Give --steps {fewest} or more."
        )
    resources.check_fits(config["method"], memory_bytes := method.memory_bytes(task, steps))
    origin = {"continued_from": config["budget"]} if trains else {}
    shown = {name: given[name] for name in changes}
    variant = (config["variant"], "" if trains else "evaluated", variant_name(origin | shown))
    report, evaluations = config["report"], request.evaluations
    return Recipe(
        suite=suite,
        summary=report["summary"],
        labels={name: config[name] for name in _LABELS}
        | {"variant": " ".join(filter(None, variant))},
        position=tuple(report["position"]),
        task=task,
        method=method,
        steps=steps,
        evaluations=config["evaluations"] if evaluations is None else evaluations,
        device=resources.device,
        precision=config["precision"] if request.precision == "auto" else request.precision,
        backend=request.backend,
        processes=1,
        memory_bytes=memory_bytes,
        fingerprints=fingerprints,
        departures=_departures(config, {**changes, "steps": steps}),
        parent_id=config["config_id"],
    )


def _changes(before: Task | Method, after: Task | Method) -> dict[str, Any]:
    earlier, ignored = before.values(), before.unidentifying_names()
    now = {name: value for name, value in after.values().items() if name not in ignored}
    return {name: value for name, value in now.items() if value != earlier[name]}


def _departures(config: dict[str, Any], values: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The parent's departures from the `paper` preset, brought up to date with `values`."""
    stored = config["report"]["departures"]
    before = {**config["task_settings"], **config["method_settings"], "steps": config["budget"]}
    paper = before | {name: there for name, (_, there) in stored.items()}
    here = {name: value for name, (value, _) in stored.items()} | values
    pairs = {name: (value, paper.get(name)) for name, value in here.items()}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}


def _check_overrides(request: Request, recipes: list[Recipe]) -> None:
    known = {
        recipe: [*recipe.task.setting_names(), *recipe.method.setting_names()] for recipe in recipes
    }
    for key in request.overrides:
        if not any(addressed(key, r.labels["method"]) in names for r, names in known.items()):
            raise unknown("setting", key, {name for names in known.values() for name in names})


def _check_model_fits(run: Run) -> None:
    recipe = run.recipe
    assert run.parent
    state = without_test_phase(load_checkpoint(run.parent.checkpoint))
    trainer = Trainer([run.seed], device="cpu", precision="fp32", backend=recipe.backend)
    learner = recipe.method.training().learner(recipe.task, trainer, recipe.steps)
    try:
        learner.load_model_state(state)
    except (RuntimeError, ValueError, KeyError) as error:
        cause = " ".join(str(error).split())[:200]
        raise UsageError(
            f"the model of {run.parent.path} does not fit these settings: {cause}"
        ) from None

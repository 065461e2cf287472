"""Expands a track into runs. The user chooses the methods and their settings, and nothing else.

Later layers win: the stage's settings, the track's tuned ones, the user's, and the user's for this
stage alone, whose keys begin with `EXPERIMENT/`.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from transferbench.errors import UsageError, unknown
from transferbench.planning.layers import addressed
from transferbench.planning.plan import TaskCache, plan
from transferbench.planning.recipes import Run
from transferbench.planning.request import Request
from transferbench.registry import Registry, Shelf
from transferbench.tracks import Stage, Track

_FIXED = ("suite", "experiment", "seeds", "first_seed", "grid")


def plan_track(track: Track, request: Request, registry: Registry) -> list[Run]:
    """With the preset `smoke`, its tasks run at that size, to try a method out."""
    request, tasks, runs = checked(track, request), TaskCache(), []
    for stage in track.stages:
        part = stage_request(track, stage, request, registry, track.tuned)
        # A track has groups because no method suits all of its tasks.
        planned = plan(part, registry, stand_ins=False, tasks=tasks, only_suited=bool(stage.group))
        runs += planned if request.preset == "smoke" else _labelled(track, stage, planned)
    idle = set(request.methods or ()) - {run.recipe.labels["method"] for run in runs}
    if idle and any(stage.group for stage in track.stages):
        raise UsageError(f"{min(idle)} can run on none of the tasks of {track.name}.")
    return runs


def checked(track: Track, request: Request) -> Request:
    """`request` with its methods filled in, unless it asks for what the track fixes."""
    if chosen := request.chosen(_FIXED if request.preset == "smoke" else (*_FIXED, "preset")):
        raise UsageError(f"a track fixes {chosen[0]}. Leave it out, or run without --track.")
    experiments = [stage.experiment for stage in track.stages]
    for key in request.overrides:
        experiment, slash, _ = key.rpartition("/")
        if slash and experiment not in experiments:
            raise unknown(f"task of the track {track.name}:", experiment, experiments)
    return replace(request, methods=request.methods or track.methods)


def stage_request(
    track: Track, stage: Stage, request: Request, registry: Registry, tuned: Mapping[str, Any]
) -> Request:
    """What a `checked` request asks of one stage, as if there were no track."""
    shelf = registry.shelf(registry.chosen_suites(stage.suite)[0].name)
    given = for_stage(stage, request.overrides)
    task = shelf.tasks[shelf.experiments[stage.experiment].task].load()
    for name in task.setting_names():
        if name in given and name not in task.unidentifying_names():
            raise UsageError(f"{name} is a setting of {stage.experiment}, which the track fixes.")
    settings = {key: stage.settings[key] for key in task.setting_names() if key in stage.settings}
    request = replace(request, suite=stage.suite, experiment=stage.experiment)
    if request.preset == "smoke":  # The track's choices for methods do not fit that size.
        return replace(request, overrides=settings | given)
    for_methods = {key: value for key, value in stage.settings.items() if key not in settings}
    chosen = {*given, *(["steps"] if request.steps else [])}
    for layer in (for_methods, for_stage(stage, tuned)):
        settings |= _by_method(layer, request.methods or (), shelf, chosen)
    return replace(
        request,
        preset="standard",
        seeds=track.seeds,
        steps=request.steps or stage.steps,
        # Only the end of training is ranked, and a test can cost more than the training.
        evaluations=request.evaluations or 0,
        overrides=settings | given,
    )


def for_stage(stage: Stage, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `settings` that apply to `stage`, without their `EXPERIMENT/`."""
    values = {}
    for key in sorted(settings, key=lambda key: "/" in key):
        experiment, slash, name = key.rpartition("/")
        if not slash or experiment == stage.experiment:
            values[name] = settings[key]
    return values


def _by_method(
    layer: Mapping[str, Any], methods: tuple[str, ...], shelf: Shelf, chosen: set[str]
) -> dict[str, Any]:
    """`layer` as `METHOD.KEY`, for the methods that take each key. The user's `chosen` stay out."""
    values = {}
    for key in sorted(layer, key=lambda key: "." in key):
        for method in methods:
            name = addressed(key, method)
            takes = "." in key or name in shelf.methods[method].load().setting_names()
            if name and takes and name not in chosen:
                values[f"{method}.{name}"] = layer[key]
    return values


def _labelled(track: Track, stage: Stage, runs: list[Run]) -> list[Run]:
    labelled = {}
    for recipe in dict.fromkeys(run.recipe for run in runs):
        if recipe.steps > stage.steps:
            raise UsageError(
                f"the track allows {stage.steps:,} steps on {stage.experiment}, and "
                f"{recipe.labels['method']} asks for {recipe.steps:,}."
            )
        labelled[recipe] = replace(recipe, labels=recipe.labels | {"preset": track.label})
    return [replace(run, recipe=labelled[run.recipe]) for run in runs]

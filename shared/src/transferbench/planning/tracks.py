"""Expands a track into runs. The user chooses the methods and their settings, and nothing else."""

from dataclasses import replace

from transferbench.errors import UsageError
from transferbench.planning.layers import addressed
from transferbench.planning.plan import TaskCache, plan
from transferbench.planning.recipes import Run
from transferbench.planning.request import Request
from transferbench.registry import Registry
from transferbench.tracks import Stage, Track

_FIXED = ("suite", "experiment", "seeds", "first_seed", "grid")


def plan_track(track: Track, request: Request, registry: Registry) -> list[Run]:
    """With the preset `smoke`, its tasks run at that size, to try a method out."""
    if chosen := request.chosen(_FIXED if request.preset == "smoke" else (*_FIXED, "preset")):
        raise UsageError(f"a track fixes {chosen[0]}. Leave it out, or run without --track.")
    request, tasks = replace(request, methods=request.methods or track.methods), TaskCache()
    return [run for stage in track.stages for run in _runs(track, stage, request, registry, tasks)]


def _runs(
    track: Track, stage: Stage, request: Request, registry: Registry, tasks: TaskCache
) -> list[Run]:
    methods, is_trial = request.methods or (), request.preset == "smoke"
    shelf = registry.shelf(registry.chosen_suites(stage.suite)[0].name)
    task = shelf.tasks[shelf.experiments[stage.experiment].task].load()
    for name in task.setting_names():
        if name in request.overrides and name not in task.unidentifying_names():
            raise UsageError(f"{name} is a setting of {stage.experiment}, which the track fixes.")
    given = {*request.overrides, *(["steps"] if request.steps else [])}

    def holds(key: str) -> bool:
        """The track's choice for a method gives way to the user's, and does not fit `smoke`."""
        if "." not in key:
            return True
        names = {addressed(key, method) for method in methods} - {None}
        return bool(names) and not names & given and not is_trial

    settings = {key: value for key, value in stage.settings.items() if holds(key)}
    request = replace(
        request,
        suite=stage.suite,
        experiment=stage.experiment,
        overrides={**settings, **request.overrides},
    )
    if is_trial:
        return plan(request, registry, stand_ins=False, tasks=tasks)
    sized = replace(
        request, preset="standard", seeds=track.seeds, steps=request.steps or stage.steps
    )
    runs = plan(sized, registry, stand_ins=False, tasks=tasks)
    labelled = {}
    for recipe in dict.fromkeys(run.recipe for run in runs):
        if recipe.steps > stage.steps:
            raise UsageError(
                f"the track allows {stage.steps:,} steps on {stage.experiment}, and "
                f"{recipe.labels['method']} asks for {recipe.steps:,}."
            )
        labelled[recipe] = replace(recipe, labels=recipe.labels | {"preset": track.label})
    return [replace(run, recipe=labelled[run.recipe]) for run in runs]

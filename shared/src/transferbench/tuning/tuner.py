"""Runs the trials, in rounds that hold a few for every method."""

import shlex
import sys
from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from transferbench.errors import UsageError
from transferbench.execution.mirrors import check_mirrors
from transferbench.execution.sweep import claimed, default_out, execute
from transferbench.planning.layers import merged
from transferbench.planning.plan import TaskCache, plan
from transferbench.planning.recipes import Recipe, Run
from transferbench.planning.request import MOST_RUNS, Request
from transferbench.planning.tracks import checked, for_stage, stage_request
from transferbench.registry import ALL_SUITES, Registry
from transferbench.settings import Search
from transferbench.storage.files import user_path, write_json
from transferbench.storage.store import Store, slug
from transferbench.tracks import Track
from transferbench.tuning.outcome import best, best_settings, print_best, write_best, write_trials
from transferbench.tuning.scoring import scored, selection_scales
from transferbench.tuning.search import Trial, propose

FIRST_TUNING_SEED = 3_000_000_000
"""`run` takes no seed as large as this, so a seed that chose a setting is never reported."""
_MOST_SEED_OFFSET = 10**9  # Libraries that a method may seed take numbers below 2**32.
# A round's trials run side by side. Its size is fixed, and not the number of workers, so that the
# same command makes the same search on any machine.
_ROUND = 4


def tune(request: Request, trial_count: int, registry: Registry) -> bool:
    """Returns whether every method had a trial that succeeded, and `best.yaml` was written."""
    tuner = _Tuner(request, trial_count, registry, request.overrides)
    if not tuner.search():
        return False
    if not request.dry_run:
        _conclude(tuner.out, tuner.request, best_settings(tuner.trials), trial_count, "")
    return True


def tune_track(track: Track, request: Request, trial_count: int, registry: Registry) -> bool:
    """`tune` on each of the track's tasks, from the settings that it has before any tuning."""
    seeds, first_seed = request.seeds or 1, request.first_seed
    request = checked(track, replace(request, seeds=None, first_seed=0))
    size = f"{track.name}-smoke" if request.preset == "smoke" else track.label
    out = user_path(request.out or f"runs/{slug(size)}-tuning")
    tuners, found = {}, dict[str, Any]()
    for stage in track.stages:  # All are planned first, so that a mistake costs no training.
        part = stage_request(track, stage, request, registry, tuned={})
        folder = str(out / slug(stage.experiment))
        part = replace(part, out=folder, seeds=seeds, first_seed=first_seed)
        fixed = dict.fromkeys(stage.unsearched) | for_stage(stage, request.overrides)
        tuners[stage.experiment] = _Tuner(part, trial_count, registry, fixed)
    for experiment, tuner in tuners.items():
        print(f"Tuning on {experiment}.", file=sys.stderr)
        if not tuner.search():
            return False
        if not request.dry_run:
            chosen = best_settings(tuner.trials)
            found |= {f"{experiment}/{key}": value for key, value in chosen.items()}
    if not request.dry_run:
        _conclude(out, request, found, trial_count, f"--track {shlex.quote(track.name)} ")
    return True


def _conclude(
    out: Path, request: Request, found: Mapping[str, Any], trial_count: int, flags: str
) -> None:
    write_best(path := out / "best.yaml", request, found, trial_count)
    print(f"Best:   {path}\nThe best of many scores is too high. For results on fresh seeds, run:")
    print(f"transferbench run {flags}--config {shlex.quote(str(path))}")


class _Tuner:
    """It leaves the settings of `fixed` alone. The request's others are where a search starts."""

    def __init__(
        self, request: Request, trial_count: int, registry: Registry, fixed: Mapping[str, Any]
    ) -> None:
        if request.suite == ALL_SUITES:
            raise UsageError("tune takes one suite at a time, not --suite all.")
        if request.first_seed > _MOST_SEED_OFFSET:
            raise UsageError(f"for tune, first_seed must be at most {_MOST_SEED_OFFSET:,}.")
        check_mirrors(request.mirrors)
        self.registry, self.tasks = registry, TaskCache()
        self.trial_count, self.fixed = trial_count, fixed
        self.runs = plan(request, registry, stand_ins=False, tasks=self.tasks)
        if (count := trial_count * len(self.runs)) > MOST_RUNS:
            raise UsageError(f"that is {count:,} runs, and the limit is {MOST_RUNS:,}.")
        self.recipes = {run.recipe.labels["method"]: run.recipe for run in self.runs}
        labels = self.runs[0].recipe.labels
        self.request = replace(
            request, experiment=labels["experiment"], methods=tuple(self.recipes)
        )
        self.shelf = registry.shelf(request.suite)
        self.scales = selection_scales(self.shelf, labels["task"])
        self.spaces = {method: self._space(recipe) for method, recipe in self.recipes.items()}
        self.trials: dict[str, list[Trial]] = {method: [] for method in self.recipes}
        self.out = user_path(request.out or f"{default_out(request, self.runs)}-tuning")
        self.store = Store(self.out / "trials")
        if self.store.folders() and not self.store.tuning_marker.exists():
            raise UsageError(f"{self.store.root} holds reported runs. Choose another --out.")

    def search(self) -> bool:
        """Returns whether every method had a trial that succeeded."""
        for method, space in self.spaces.items():
            nothing = "nothing: it declares no `search` for any setting that is left open"
            print(f"{method} searches {', '.join(space) or nothing}.", file=sys.stderr)
        if self.request.dry_run:
            print(f"Up to {self.trial_count * len(self.runs):,} runs, in {self.store.root}")
            return True
        with claimed(self.store, self.request):
            write_json(self.store.tuning_marker, {"first_seed": FIRST_TUNING_SEED})
            for start in range(0, self.trial_count, _ROUND):
                self._run_round(start, min(_ROUND, self.trial_count - start))
                write_trials(self.out / "trials.csv", self.trials)
        print_best(self.trials)
        print(f"Trials: {self.out / 'trials.csv'}")
        for method, trials in self.trials.items():
            if error := best(trials).error:
                print(f"error: every trial of {method} failed: {error}", file=sys.stderr)
                return False
        return True

    def _run_round(self, start: int, count: int) -> None:
        """Trials `start` to `start + count - 1` of every method."""
        planned = [
            (method, settings, self._plan(method, settings))
            for method in self.trials
            for settings in self._proposals(method, start, count)
        ]
        runs = [run for *_, outcome in planned if isinstance(outcome, list) for run in outcome]
        print(f"Trials {start} to {start + count - 1}:", end=" ", file=sys.stderr)
        ended = execute(runs, self.store, self.request, self.registry) if runs else []
        if not runs:
            print("nothing new to run", file=sys.stderr)
        folders = map(self.store.folder, ended)
        for method, settings, outcome in planned:
            if isinstance(outcome, UsageError):
                trial = Trial(settings, error=str(outcome))
            else:
                trial = scored(settings, list(islice(folders, len(outcome))), self.scales)
            self.trials[method].append(trial)

    def _space(self, recipe: Recipe) -> dict[str, Search]:
        """The method's space, without what the user fixes and what the experiment varies."""
        variants = self.shelf.experiments[recipe.labels["experiment"]].variants.values()
        fixed = merged(recipe.labels["method"], self.fixed, self.request.grid, *variants)
        closed = {*fixed, *recipe.task.setting_names()}
        space = recipe.method.search_space()
        return {name: search for name, search in space.items() if name not in closed}

    def _proposals(self, method: str, start: int, count: int) -> list[dict[str, Any]]:
        space, finished = self.spaces[method], self.trials[method]
        if finished:
            return propose(space, finished, count, seed=start)
        present = {name: getattr(self.recipes[method].method, name) for name in space}
        return [present, *propose(space, [Trial(present)], count - 1, seed=start)]

    def _plan(self, method: str, settings: dict[str, Any]) -> list[Run] | UsageError:
        """The trial's runs, or the reason why the method refuses these settings together."""
        chosen = {f"{method}.{name}": value for name, value in settings.items()}
        request = replace(self.request, overrides={**self.request.overrides, **chosen})
        try:
            runs = plan(request, self.registry, stand_ins=False, tasks=self.tasks)
        except UsageError as error:
            return error
        return [
            Run(run.recipe, FIRST_TUNING_SEED + run.seed)
            for run in runs
            if run.recipe.labels["method"] == method
        ]

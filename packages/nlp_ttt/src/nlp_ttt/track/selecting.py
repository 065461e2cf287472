"""`transferbench select`: tries each method's candidates on the development parts, and chooses."""

import math
import shlex
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from rich.table import Column

from nlp_ttt.track import choices
from nlp_ttt.track.choices import Selection
from nlp_ttt.track.shifts import CANDIDATES, SHIFTS, TRIALS, Candidates, experiment_name
from transferbench import UsageError
from transferbench.cli import assignments, stopping_on_sigterm
from transferbench.execution.sweep import claimed, execute
from transferbench.planning.plan import TaskCache, plan
from transferbench.planning.recipes import Run
from transferbench.planning.request import Request
from transferbench.registry import Plugin, Registry, discover
from transferbench.report.results import Result, load_results
from transferbench.report.terminal import plain_console, plain_table
from transferbench.storage.files import user_path, write_json
from transferbench.storage.store import Store
from transferbench.storage.tables import as_number
from transferbench.tuning.outcome import write_best

Trial = tuple[str, str, float]
"""A method, a shift and a candidate."""


def select(flags: dict[str, Any], plugins: tuple[Plugin, ...]) -> None:
    registry = discover(plugins)
    given, settings = assignments(flags, "candidates"), assignments(flags, "set")
    request = Request.layered(None, settings | flags, {})
    if request.preset not in ("smoke", "quick") or "part" in request.overrides:
        raise UsageError("select scores development parts only: at --preset quick, or smoke.")
    candidates = _candidates(request.methods, given, registry)
    out = user_path(request.out or "runs/text-selection")
    with stopping_on_sigterm():
        found = _selection(candidates, _gains(candidates, request, registry, out / "trials"))
    path, best = out / choices.FILE_NAME, out / "best.yaml"
    choices.write_selection(path, selection := choices.read_selection(path) | found)
    untried = (name for name in registry.tracks["text"].methods if name not in CANDIDATES)
    running = replace(request, methods=tuple(dict.fromkeys((*untried, *selection))))
    write_best(best, running, choices.chosen_settings(selection), TRIALS)
    _print(found)
    print(f"Selection: {path}\nTo score the test parts with it, run:")
    print(f"transferbench run --track text --config {shlex.quote(str(best))}")


def _candidates(
    methods: tuple[str, ...] | None, given: dict[str, str], registry: Registry
) -> dict[str, Candidates]:
    known = dict(CANDIDATES)
    for key, text in given.items():
        method, _, setting = key.rpartition(".")
        values = [as_number(part.strip()) for part in text.split(",")]
        numbers = [int(value) if value % 1 == 0 else value for value in values if value is not None]
        if not method or len(values) != TRIALS or len(set(numbers)) != TRIALS or numbers[0]:
            raise UsageError(
                f"--candidates takes METHOD.KEY=0,A,B,C: {TRIALS} different numbers, as every "
                "method has, of which the first is 0 and adapts nothing."
            )
        known[method] = Candidates(setting, tuple(numbers))
    for method in methods or ():
        registry.shelf("nlp").methods[method].load()
        if method not in known:
            raise UsageError(f"{method} has no candidates. Add --candidates {method}.KEY=0,A,B,C.")
    return {method: known[method] for method in methods or known}


def _trials(
    candidates: dict[str, Candidates], request: Request, registry: Registry
) -> dict[Trial, Run]:
    """The candidate 0 gains nothing by definition, and is not run."""
    trials, tasks = dict[Trial, Run](), TaskCache()
    for shift in SHIFTS:
        for method, (setting, values) in candidates.items():
            trying = replace(
                request,
                suite="nlp",
                experiment=experiment_name(shift),
                methods=(method,),
                grid={f"{method}.{setting}": list(values[1:])},
            )
            if runs := plan(trying, registry, stand_ins=False, tasks=tasks, only_suited=True):
                trials |= {(method, shift, v): run for v, run in zip(values[1:], runs, strict=True)}
    if idle := candidates.keys() - {method for method, _, _ in trials}:
        raise UsageError(f"{min(idle)} can run on none of the shifts.")
    return trials


def _gains(
    candidates: dict[str, Candidates], request: Request, registry: Registry, folder: Path
) -> dict[Trial, float]:
    trials, store = _trials(candidates, request, registry), Store(folder)
    with claimed(store, request):
        write_json(store.tuning_marker, {"part": "development"})
        runs = execute(list(trials.values()), store, request, registry)
    results = {result.folder: result for result in load_results(store)}
    return {
        trial: _gain(trial, results[store.folder(run)])
        for trial, run in zip(trials, runs, strict=True)
    }


def _gain(trial: Trial, result: Result) -> float:
    """A step so large that the outputs are no numbers has no gain on record, and cannot win."""
    if result.error:
        raise UsageError("{} failed on {} with {}: ".format(*trial) + result.error)
    return round(result.finals.get(("gain", "shifted"), -math.inf), 6)


def _selection(candidates: dict[str, Candidates], gains: dict[Trial, float]) -> Selection:
    tables: dict[str, dict[str, dict[float, float]]] = defaultdict(dict)
    for (method, shift, value), gain in gains.items():
        tables[method].setdefault(shift, {0: 0.0})[value] = gain
    return {
        method: choices.selected(setting, tables[method])
        for method, (setting, _) in candidates.items()
    }


def _print(selection: Selection) -> None:
    headings = ("chosen", "its gain", "ceiling", "its gain")
    table = plain_table(
        *map(Column, ("method", "shift", "setting")),
        *(Column(heading, justify="right") for heading in headings),
    )
    for method, shifts in selection.items():
        for shift, (setting, chosen, ceiling, gains) in shifts.items():
            cells = (text for v in (chosen, ceiling) for text in (f"{v:g}", f"{gains[v]:+.3f}"))
            table.add_row(method, shift, setting, *cells)
    console = plain_console()
    console.print(table)
    console.print(
        "Gains are on the shift's development part. The ceiling is chosen with its target labels.",
        soft_wrap=True,
    )

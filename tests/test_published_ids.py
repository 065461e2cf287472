"""Every published row comes from a command in the docs, which still yields its `config_id`."""

import os
import re
import subprocess
from dataclasses import replace

import pytest

from support import ROOT
from transferbench import UsageError, cli, read_results
from transferbench.planning.identity import read_identities
from transferbench.planning.plan import TaskCache, plan
from transferbench.planning.recipes import Run
from transferbench.planning.recognition import recognised
from transferbench.planning.tracks import plan_track
from transferbench.registry import discover
from transferbench.storage.store import Store

LABELS = ["experiment", "preset", "method", "variant", "budget"]
# These print a command's arguments and run nothing, so that bash expands the docs' loops.
ECHO = r"""
transferbench() { printf '%s\t' "$@"; echo; }
python() { [[ $1 != benchmarks/run.py ]] || transferbench run "${@:2}"; }
"""


def documented_commands(registry):
    """The flags of each `run` in a section that holds a table of published rows."""
    pages = (path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("docs/*.md")))
    blocks = [
        block
        for page in pages
        for section in re.split(r"(?m)^## ", page)
        if re.search(r"(?m)^<!-- (results|leaderboard) ", section)
        for block in re.findall(r"(?ms)^```sh$(.*?)^```$", section)
        if re.search(r"transferbench run|benchmarks/run\.py", block)
    ]
    script = "\n".join([ECHO, *blocks])
    shown = subprocess.run(["bash", "-euc", script], capture_output=True, text=True, check=True)
    for command, *arguments in (line.split("\t")[:-1] for line in shown.stdout.splitlines()):
        if command == "run":
            flags = cli._parse([command, *arguments, "--device", "cpu"], registry)
            del flags["command"]
            yield flags


def planned_runs(suite, track, request, registry, tasks):
    """One seed of what the command would run in this suite. No id depends on the seed."""
    if track:
        stages = tuple(stage for stage in track.stages if stage.suite == suite)
        return plan_track(replace(track, stages=stages, seeds=1), request, registry)
    if request.suite != suite:
        return []
    return plan(replace(request, seeds=1), registry, stand_ins=False, tasks=tasks)


@pytest.mark.parametrize("suite", ["rl", "metarl", "nlp"])
def test_the_documented_commands_yield_the_published_ids(suite, tmp_path, monkeypatch):
    if suite == "nlp" and not os.environ.get("TRANSFERBENCH_DATA"):
        pytest.skip("needs TRANSFERBENCH_DATA")
    monkeypatch.chdir(ROOT)
    folder = ROOT / "benchmarks" / "results" / suite
    rows = read_results(folder).drop_duplicates([*LABELS, "config_id"])
    published = {tuple(row[LABELS]): row.config_id for _, row in rows.iterrows()}
    assert len(published) == len(rows)
    identities, registry, tasks = read_identities(folder), discover(), TaskCache()
    runs = []
    for flags in documented_commands(registry):
        track = registry.tracks[flags.pop("track")] if "track" in flags else None
        request = cli._request(flags)
        try:
            planned = planned_runs(suite, track, request, registry, tasks)
        except UsageError as error:
            if "from the Hub" in str(error):
                pytest.skip(str(error))
            raise
        for recipe in (run.recipe for run in planned):
            if config_id := published.get(key(recipe)):
                # The machine chooses the device, and the precision unless the command names one.
                there = identities[config_id]
                is_named = request.precision != "auto" or "precision" in request.grid
                precision = recipe.precision if is_named else there.precision
                runs.append(Run(replace(recipe, device=there.device, precision=precision), 0))
    recipes = [run.recipe for run in recognised(runs, Store(tmp_path), registry)]
    assert {(key(recipe), recipe.config_id) for recipe in recipes} == set(published.items())


def key(recipe):
    return tuple({**recipe.labels, "budget": recipe.steps}[name] for name in LABELS)

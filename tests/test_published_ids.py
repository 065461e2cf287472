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
from transferbench.registry import discover
from transferbench.storage.store import Store

LABELS = ["experiment", "preset", "method", "variant", "budget"]
# In place of python, print each command's arguments, so that bash expands the docs' loops.
ECHO = r"""python() { shift; printf '%s\t' "$@"; echo; }"""


def documented_commands(suite):
    page = (ROOT / "docs" / f"{suite}.md").read_text(encoding="utf-8")
    section = re.search(r"(?ms)^## Results$(.*?)(?=^## |\Z)", page)[1]
    blocks = re.findall(r"(?ms)^```sh$(.*?)^```$", section)
    script = "\n".join([ECHO, *(block for block in blocks if "benchmarks/run.py" in block)])
    shown = subprocess.run(["bash", "-euc", script], capture_output=True, text=True, check=True)
    return [line.split("\t")[:-1] for line in shown.stdout.splitlines()]


@pytest.mark.parametrize("suite", ["rl", "metarl", "nlp"])
def test_the_documented_commands_yield_the_published_ids(suite, tmp_path):
    if suite == "nlp" and not os.environ.get("TRANSFERBENCH_DATA"):
        pytest.skip("needs TRANSFERBENCH_DATA")
    folder = ROOT / "benchmarks" / "results" / suite
    rows = read_results(folder).drop_duplicates([*LABELS, "config_id"])
    published = {tuple(row[LABELS]): row.config_id for _, row in rows.iterrows()}
    assert len(published) == len(rows)
    identities, registry, tasks = read_identities(folder), discover(), TaskCache()
    runs = []
    for arguments in documented_commands(suite):
        flags = cli._parse(["run", *arguments, "--device", "cpu", "--seeds", "1"], registry)
        del flags["command"]
        request = cli._request(flags)
        try:
            planned = plan(request, registry, stand_ins=False, tasks=tasks)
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

"""Planning and reporting on large sweeps, which must take seconds and grow linearly."""

import contextlib
import io
import json
import tempfile
import time
from pathlib import Path

import torch

from speeds.timing import verdict
from transferbench import main
from transferbench.planning.plan import plan
from transferbench.planning.request import Request
from transferbench.registry import discover
from transferbench.storage.store import Store

_SEEDS = 2
_MOST_SECONDS = 30


def _seconds(*arguments: str) -> float:
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(arguments) == 0
    return time.perf_counter() - started


def timings(runs: int) -> tuple[float, float]:
    """To plan a grid of this many runs, and to report on copies of one real run in its place."""
    rates = ",".join(str((index + runs) / 10**7) for index in range(runs // _SEEDS))
    options = {"suite": "metarl", "preset": "smoke", "methods": "ppo"}
    flags = [part for name, value in options.items() for part in (f"--{name}", value)]
    with tempfile.TemporaryDirectory() as folder:
        model, store = Store(Path(folder, "model")), Store(Path(folder, "copies"))
        _seconds("run", *flags, "--out", str(model.root))
        grid = ("--grid", f"lr={rates}", "--seeds", str(_SEEDS))
        planning = _seconds("run", *flags, *grid, "--dry-run", "--out", str(store.root))
        (real,) = model.folders()
        files = {path.name: path.read_text() for path in real.path.glob("*.json*")}
        request = Request.parse({**options, "seeds": _SEEDS, "grid": {"lr": rates}})
        for run in plan(request, discover()):
            labels = {"seed": run.seed, "config_id": run.recipe.config_id, **run.recipe.labels}
            files["config.json"] = json.dumps(json.loads(files["config.json"]) | labels)
            (copy := store.folder(run)).path.mkdir(parents=True)
            for name, text in files.items():
                (copy.path / name).write_text(text)
            copy.finish()
        reporting = _seconds("report", str(store.root))
    print(f"{runs:6,} runs: {planning:.1f} s to plan, {reporting:.1f} s to report", flush=True)
    return planning, reporting


def benchmark(device: torch.device, seconds: float) -> bool:
    met = []
    for name, few, many in zip(("plan", "report"), timings(2500), timings(10_000), strict=True):
        met.append(verdict(f"Seconds to {name} 10,000 runs", many, high=_MOST_SECONDS))
        met.append(verdict("Over the time for a quarter of them", many / few, high=6))
    return all(met)

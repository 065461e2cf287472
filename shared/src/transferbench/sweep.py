"""Carries out a request: plan, train what is missing, report."""

import sys
from pathlib import Path

import torch

from transferbench.hardware import core_count
from transferbench.jobs import make_jobs
from transferbench.launch import launch
from transferbench.plan import Run, plan
from transferbench.registry import Registry
from transferbench.report import write_report
from transferbench.request import ALL_SUITES, Request
from transferbench.store import Store, slug


def sweep(request: Request, registry: Registry) -> bool:
    """Return whether every run of `request` succeeded."""
    runs = plan(request, registry)
    store = Store(Path(request.out).expanduser() if request.out else _default_out(request, runs))
    if request.dry_run:
        for run in runs:
            folder = store.folder(run)
            print(f"{folder.status().get('status', 'to do'):6}  {folder.path}")
        return True
    on_cpu = torch.device(runs[0].recipe.device).type == "cpu"
    workers = request.workers or (core_count() if on_cpu else 1)
    with store.locked():
        jobs = make_jobs(runs, store, workers, core_count())
        pending = sum(len(job.runs) for job in jobs)
        print(
            f"{len(runs)} runs, {len(runs) - pending} already done, in {store.root}",
            file=sys.stderr,
        )
        if jobs:
            launch(jobs, workers)
            store.tidy()
        write_report(store)
    return all(store.folder(run).is_done() for run in runs)


def _default_out(request: Request, runs: list[Run]) -> Path:
    name = ALL_SUITES if request.suite == ALL_SUITES else runs[0].recipe.labels["experiment"]
    return Path("runs", slug(f"{name}-{request.preset}"))

"""Carries out a request: plan, train what is missing, report."""

import sys
from pathlib import Path

import torch

from transferbench.compare import compare
from transferbench.errors import UsageError
from transferbench.execution import slurm
from transferbench.execution.launch import Slot, gpu_slots, launch
from transferbench.execution.mirrors import check_mirrors
from transferbench.execution.scheduling import make_jobs
from transferbench.planning.plan import plan
from transferbench.planning.recipes import Run
from transferbench.planning.request import Request
from transferbench.registry import ALL_SUITES, Registry
from transferbench.report import write_report
from transferbench.storage.store import Store, slug
from transferbench.training.hardware import core_count


def sweep(request: Request, registry: Registry) -> bool:
    """Return whether every run of `request` succeeded."""
    check_mirrors(request.mirrors)
    runs = plan(request, registry)
    out = Path(request.out).expanduser() if request.out else _default_out(request, runs)
    on_slurm = request.launcher == "slurm"
    store = Store(out.absolute() if on_slurm else out)
    if request.dry_run:
        for run in runs:
            folder = store.folder(run)
            print(f"{folder.status().get('status', 'to do'):6}  {folder.path}")
        return True
    if on_slurm:
        slurm.check(store)
    slots: list[Slot] = [None] if on_slurm else _slots(request, runs[0].recipe.device)
    with store.locked():
        slurm.wait(store)
        cores = request.slurm_cpus if on_slurm else core_count()
        jobs = make_jobs(runs, store, len(slots), cores, request.mirrors)
        pending = sum(len(job.runs) for job in jobs)
        print(
            f"{len(runs)} runs, {len(runs) - pending} already done, in {store.root}",
            file=sys.stderr,
        )
        if jobs and on_slurm:
            slurm.launch(jobs, request)
        elif jobs:
            launch(jobs, slots)
        store.tidy()
        write_report(store)
        done = [store.folder(run).is_done() for run in runs]
        if request.suite == ALL_SUITES and any(done):
            compare([store.root], store.root / "comparison", registry)
    return all(done)


def _slots(request: Request, device: str) -> list[Slot]:
    if device == "cpu":
        return [None] * (request.workers or max(1, core_count() // request.processes))
    spread = device.startswith("cuda") and ":" not in request.device
    gpus = torch.cuda.device_count() if spread else 1
    if request.processes > gpus:
        raise UsageError(f"processes is {request.processes}, and each needs a GPU of the {gpus}.")
    if not spread:
        return [None] * (request.workers or 1)
    return gpu_slots(gpus, request.workers, request.processes)


def _default_out(request: Request, runs: list[Run]) -> Path:
    name = ALL_SUITES if request.suite == ALL_SUITES else runs[0].recipe.labels["experiment"]
    return Path("runs", slug(f"{name}-{request.preset}"))

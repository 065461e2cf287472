"""Carries out a request: plan, train what is missing, report."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch

from transferbench.compare import compare
from transferbench.compare.leaderboard import print_leaderboards
from transferbench.errors import DamagedFileError, UsageError
from transferbench.execution import slurm
from transferbench.execution.launch import Slot, gpu_slots, jobs_per_gpu, launch
from transferbench.execution.mirrors import check_mirrors
from transferbench.execution.scheduling import make_jobs
from transferbench.planning.plan import plan
from transferbench.planning.recipes import Run
from transferbench.planning.recognition import recognised
from transferbench.planning.request import Request
from transferbench.planning.resources import Resources
from transferbench.planning.sequels import plan_sequels
from transferbench.planning.tracks import plan_track
from transferbench.registry import ALL_SUITES, Registry
from transferbench.report import write_report
from transferbench.report.results import Result, load_results
from transferbench.storage.files import user_path
from transferbench.storage.store import RunFolder, Store, slug
from transferbench.tracks import Track
from transferbench.training.hardware import core_count


class Sweep(NamedTuple):
    store: Store
    runs: list[Run]

    @property
    def succeeded(self) -> bool:
        return all(self.store.folder(run).is_done() for run in self.runs)

    def results(self) -> list[Result]:
        """Those of `runs`, without what earlier commands left in the folder."""
        folders = set(map(self.store.folder, self.runs))
        return [result for result in load_results(self.store) if result.folder in folders]


def sweep(request: Request, registry: Registry) -> Sweep:
    check_mirrors(request.mirrors)
    return carry_out(plan(request, registry), request, registry)


def sweep_track(track: Track, request: Request, registry: Registry) -> Sweep:
    check_mirrors(request.mirrors)
    runs, is_trial = plan_track(track, request, registry), request.preset == "smoke"
    out = Path("runs", slug(f"{track.name}-smoke" if is_trial else track.label))
    done = carry_out(runs, replace(request, out=request.out or str(out)), registry)
    if done.runs and not is_trial:
        print_leaderboards(track, done.results(), registry)
    return done


def sweep_sequels(folders: list[Path], request: Request, registry: Registry, trains: bool) -> Sweep:
    """`transferbench continue` if it `trains`, and otherwise `transferbench evaluate`."""
    check_mirrors(request.mirrors)
    runs = plan_sequels(folders, request, registry, trains)
    labels, suffix = runs[0].recipe.labels, "continued" if trains else "evaluated"
    out = Path("runs", slug(f"{labels['experiment']}-{labels['preset']}-{suffix}"))
    return carry_out(runs, replace(request, out=request.out or str(out)), registry)


def carry_out(runs: list[Run], request: Request, registry: Registry) -> Sweep:
    store = Store(user_path(request.out) if request.out else default_out(request, runs))
    store.check_reportable()
    tasks = {id(run.recipe.task): run.recipe.task for run in runs}
    for description in filter(None, dict.fromkeys(task.describe() for task in tasks.values())):
        print(description, file=sys.stderr)
    if request.dry_run:
        for run in recognised(runs, store, registry):
            print(f"{_state(store.folder(run)):6}  {store.folder(run).path}")
        return Sweep(store, [])
    with claimed(store, request):
        runs = execute(runs, store, request, registry)
        write_report(store, registry)
        if request.suite == ALL_SUITES and any(store.folder(run).is_done() for run in runs):
            compare([store.root], store.root / "comparison", registry)
    return Sweep(store, runs)


@contextmanager
def claimed(store: Store, request: Request) -> Iterator[None]:
    """Within this, no other command writes to `store`, nor any job that one left on Slurm."""
    if request.launcher == "slurm":
        slurm.check(store)
    with store.locked():
        slurm.wait(store)
        yield


def execute(runs: list[Run], store: Store, request: Request, registry: Registry) -> list[Run]:
    """Train those of `runs` that are not done, and return all under the ids that they have here."""
    runs = recognised(runs, store, registry)
    for folder in map(store.folder, runs):
        try:
            folder.verify()
        except DamagedFileError as error:
            print(f"warning: {error.damage} Redoing that run.", file=sys.stderr)
            folder.reopen()
    on_slurm, resources = request.launcher == "slurm", Resources.of(request)
    slots: list[Slot] = [None] if on_slurm else _slots(request, resources, runs)
    slots = _that_fit(
        slots, resources.memory_bytes / max(1, *(r.recipe.memory_bytes for r in runs))
    )
    cores = request.slurm_cpus if on_slurm else core_count()
    job_bytes = resources.memory_bytes / slots.count(slots[0])
    shared = Store(store.root.absolute()) if on_slurm else store
    jobs = make_jobs(runs, shared, len(slots), cores, request.mirrors, job_bytes)
    done = len(runs) - sum(len(job.runs) for job in jobs)
    print(f"{len(runs)} runs, {done} already done, in {store.root}", file=sys.stderr)
    if jobs and on_slurm:
        slurm.launch(jobs, request)
    elif jobs:
        launch(jobs, slots)
    store.tidy()
    return runs


def _state(folder: RunFolder) -> str:
    try:
        folder.verify()
    except DamagedFileError:
        return "damaged"
    return folder.status().get("status", "to do")


def _that_fit(slots: list[Slot], jobs_per_device: float) -> list[Slot]:
    """Equal slots share a device, and so its memory."""
    return [slot for i, slot in enumerate(slots) if slots[: i + 1].count(slot) <= jobs_per_device]


def _slots(request: Request, resources: Resources, runs: list[Run]) -> list[Slot]:
    device = resources.device
    if device == "cpu":
        return [None] * (request.workers or max(1, core_count() // request.processes))
    spread = device.startswith("cuda") and ":" not in request.device
    gpus = torch.cuda.device_count() if spread else 1
    if request.processes > gpus:
        raise UsageError(f"processes is {request.processes}, and each needs a GPU of the {gpus}.")
    workers = request.workers
    if not workers and device.startswith("cuda") and request.processes == 1:
        needs = [run.recipe.memory_bytes for run in runs]
        workers = gpus * jobs_per_gpu(needs, resources.memory_bytes, core_count() // gpus)
    if not spread:
        return [None] * (workers or 1)
    return gpu_slots(gpus, workers, request.processes)


def default_out(request: Request, runs: list[Run]) -> Path:
    name = ALL_SUITES if request.suite == ALL_SUITES else runs[0].recipe.labels["experiment"]
    return Path("runs", slug(f"{name}-{request.preset}"))

"""Runs jobs on this machine, each in a process of its own so that a crash takes only that job."""

import multiprocessing
import os
import sys
import time
from collections import deque
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from transferbench.execution.jobs import Job
from transferbench.execution.processes import follow_parent
from transferbench.training.backends import LIBRARIES
from transferbench.training.progress import Bars

_MOST_JOBS_PER_GPU = 4
_CUDA_PROCESS_BYTES = 2**30  # An allowance for CUDA's context and libraries in each process.

Slot = str | None
"""A place for one job at a time: the GPUs that it may see, or `None` for all that we see."""


def jobs_per_gpu(run_bytes: list[int], gpu_bytes: float, cores: int) -> int:
    """A small network leaves a GPU idle between its kernels, and other jobs can use that time.

    Each job needs one of the `cores` to itself. A run of 0 bytes is of unknown size, and so never
    shares.
    """
    if not all(run_bytes):
        return 1
    fitting = gpu_bytes / (max(run_bytes) + _CUDA_PROCESS_BYTES)
    return max(1, int(min(_MOST_JOBS_PER_GPU, cores, fitting)))


def gpu_slots(gpus: int, workers: int | None, processes: int) -> list[Slot]:
    """Deal the visible GPUs to `workers`, by default one for each `processes` of them."""
    names = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpus)))).split(",")
    shares = [",".join(names[i : i + processes]) for i in range(0, gpus - processes + 1, processes)]
    return [shares[index % len(shares)] for index in range(workers or len(shares))]


def launch(jobs: list[Job], slots: list[Slot]) -> None:
    """Execute `jobs`. Each of their runs ends up marked as done or as failed."""
    with Bars() as bars:
        monitor = _Monitor(bars, len(jobs))
        if min(len(slots), len(jobs)) > 1:
            _launch_processes(jobs, slots, monitor)
            return
        for job in jobs:
            watch = monitor.start(job)
            monitor.end(watch, job.attempt(watch.show))


@dataclass
class _Watch:
    """A job under way, and the bar of its present phase."""

    job: Job
    bars: Bars
    label: str = ""
    started: float = field(default_factory=time.monotonic)

    def show(self, label: str, step: int, steps: int) -> None:
        if label != self.label:
            self.bars.remove(self.label)
            self.label = label
        self.bars.show(label, step, steps)


class _Monitor:
    """Opens and closes each job, and tells the user."""

    def __init__(self, bars: Bars, total: int) -> None:
        self._bars, self._total, self._ended = bars, total, 0

    def start(self, job: Job) -> _Watch:
        job.start(job.runs[0].recipe.device)
        return _Watch(job, self._bars)

    def end(self, watch: _Watch, error: str | None) -> None:
        watch.job.close(error)
        self._ended += 1
        self._bars.remove(watch.label)
        outcome = "FAILED" if watch.job.remaining().runs else "done"
        self._bars.say(
            f"[{self._ended}/{self._total}] {watch.job.label}: {outcome} "
            f"after {time.monotonic() - watch.started:.0f} s"
        )


def _launch_processes(jobs: list[Job], slots: list[Slot], monitor: _Monitor) -> None:
    context = _process_context(jobs)
    waiting, free = deque(jobs), deque(slots)
    active: dict[Any, tuple[BaseProcess, _Watch, Slot]] = {}
    try:
        while waiting or active:
            while waiting and free:
                watch, slot = monitor.start(waiting.popleft()), free.popleft()
                receiver, sender = context.Pipe(duplex=False)
                process = context.Process(target=_work, args=(watch.job, slot, sender))
                process.start()
                sender.close()
                active[receiver] = process, watch, slot
            ready: list[Any] = wait(list(active))
            for receiver in ready:
                process, watch, slot = active[receiver]
                try:
                    kind, content = receiver.recv()
                except EOFError:
                    process.join()
                    kind, content = "end", _obituary(process.exitcode)
                if kind == "progress":
                    watch.show(*content)
                else:
                    process.join()
                    receiver.close()
                    del active[receiver]
                    free.append(slot)
                    monitor.end(watch, content)
    finally:
        for process, *_ in active.values():
            process.kill()
            process.join()


def _obituary(exit_code: int | None) -> str:
    hints: dict[int | None, str] = {
        -9: " It may have run out of memory: try fewer --workers.",
        1: " A worker imports the script that started it, so a script must start its runs under"
        ' `if __name__ == "__main__":`.',
    }
    return f"the worker died with exit code {exit_code}.{hints.get(exit_code, '')}"


def _process_context(jobs: list[Job]) -> Any:
    """Workers fork from a server that has imported the libraries, and computed nothing, once.

    An import may wake CUDA, after which a worker could not choose its GPUs. On macOS, the system
    libraries that those imports load are not safe to fork.
    """
    recipes = [recipe for job in jobs for recipe in job.recipes]
    if recipes[0].device != "cpu" or sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    modules = {type(part).__module__ for recipe in recipes for part in (recipe.task, recipe.method)}
    modules |= {__name__, LIBRARIES[recipes[0].backend]}
    context.set_forkserver_preload(sorted(modules - {"__main__"}))
    return context


def _work(job: Job, slot: Slot, sender: Connection) -> None:
    follow_parent()
    if slot is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = slot
    sender.send(("end", job.attempt(lambda *progress: sender.send(("progress", progress)))))

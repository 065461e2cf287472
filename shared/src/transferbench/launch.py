"""Runs jobs on this machine, each in a process of its own so that a crash takes only that job."""

import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections import deque
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from transferbench.backends import LIBRARIES
from transferbench.errors import UsageError
from transferbench.jobs import Job, OnProgress
from transferbench.progress import Bars
from transferbench.provenance import provenance


def launch(jobs: list[Job], workers: int) -> None:
    """Execute `jobs`. Each of their runs ends up marked as done or as failed."""
    with Bars() as bars:
        monitor = _Monitor(bars, jobs)
        if min(workers, len(jobs)) > 1:
            _launch_processes(jobs, workers, monitor)
            return
        for job in jobs:
            watch = monitor.start(job)
            monitor.end(watch, _attempt(job, watch.show))


def _attempt(job: Job, on_progress: OnProgress) -> str | None:
    """Execute `job`, and return what went wrong, if anything did."""
    try:
        job.execute(on_progress)
    except (UsageError, OSError) as error:
        return str(error)
    except Exception:
        return traceback.format_exc()
    return None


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
    """Opens and closes the run folders of each job, and tells the user."""

    def __init__(self, bars: Bars, jobs: list[Job]) -> None:
        self._bars = bars
        self._total, self._ended = len(jobs), 0
        self._provenance = provenance(jobs[0].runs[0].recipe.device)

    def start(self, job: Job) -> _Watch:
        for run in job.runs:
            details = {"threads": job.threads, "stacked_seeds": job.seeds}
            job.store.folder(run).start(run, {**self._provenance, **details})
        return _Watch(job, self._bars)

    def end(self, watch: _Watch, error: str | None) -> None:
        folders = [watch.job.store.folder(run) for run in watch.job.runs]
        for folder in folders:
            if not folder.status():
                folder.finish(error or "the job ended without a result")
        self._ended += 1
        self._bars.remove(watch.label)
        outcome = "done" if all(folder.is_done() for folder in folders) else "FAILED"
        self._bars.say(
            f"[{self._ended}/{self._total}] {watch.job.label}: {outcome} "
            f"after {time.monotonic() - watch.started:.0f} s"
        )


def _launch_processes(jobs: list[Job], workers: int, monitor: _Monitor) -> None:
    context = _process_context(jobs)
    waiting = deque(jobs)
    active: dict[Any, tuple[BaseProcess, _Watch]] = {}
    try:
        while waiting or active:
            while waiting and len(active) < workers:
                watch = monitor.start(waiting.popleft())
                receiver, sender = context.Pipe(duplex=False)
                process = context.Process(target=_work, args=(watch.job, sender), daemon=True)
                process.start()
                sender.close()
                active[receiver] = process, watch
            ready: list[Any] = wait(list(active))
            for receiver in ready:
                process, watch = active[receiver]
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
                    monitor.end(watch, content)
    finally:
        for process, _ in active.values():
            process.kill()
            process.join()


def _obituary(exit_code: int | None) -> str:
    hint = " It may have run out of memory: try fewer --workers." if exit_code == -9 else ""
    return f"the worker died with exit code {exit_code}.{hint}"


def _process_context(jobs: list[Job]) -> Any:
    """Workers fork from a server that has imported the libraries, and computed nothing, once."""
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    recipes = [recipe for job in jobs for recipe in job.recipes]
    modules = {type(part).__module__ for recipe in recipes for part in (recipe.task, recipe.method)}
    modules |= {__name__, LIBRARIES[recipes[0].backend]}
    context.set_forkserver_preload(sorted(modules - {"__main__"}))
    return context


def _work(job: Job, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl-C the parent ends its workers.
    threading.Thread(target=_die_with_parent, daemon=True).start()
    sender.send(("end", _attempt(job, lambda *progress: sender.send(("progress", progress)))))


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)

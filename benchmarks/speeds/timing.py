"""Rates and peak memory, each measured in fresh processes."""

import math
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from typing import Any

import torch

from transferbench.training.hardware import core_count

Work = Callable[[], int]
"""Does a little work, and returns how many units that was."""

_ROUNDS = 3


def measure(
    label: str, unit: str, build: Callable[[], Work], processes: int, seconds: float
) -> float:
    """Units per second of `processes` copies at once, which share all the cores."""
    threads = core_count() // processes
    with multiprocessing.Manager() as manager, _pool(processes) as pool:
        barrier = manager.Barrier(processes, timeout=900)
        copies = [
            pool.submit(_rate, build, index, threads, seconds, barrier)
            for index in range(processes)
        ]
        rate = sum(copy.result() for copy in copies)
    print(f"{label:52} {processes} × {threads} threads {rate:10,.1f} {unit}/s", flush=True)
    return rate


def command_minutes(arguments: str, out: str) -> float:
    """How long `transferbench ARGUMENTS --out OUT` takes, start-up included. It must succeed."""
    command = [sys.executable, "-m", "transferbench", *arguments.split(), "--out", out]
    started = time.perf_counter()
    subprocess.run(command, check=True)
    return (time.perf_counter() - started) / 60


def gigabytes(work: Callable[[], object]) -> float:
    """The peak memory of a process that does `work`."""
    with _pool(1) as pool:
        return pool.submit(_peak_after, work).result()


def verdict(label: str, value: float, low: float = 0, high: float = math.inf) -> bool:
    target, met = f"at least {low}" if low else f"at most {high}", low <= value <= high
    print(f"{label}: {value:.2f} (target {target}: {'met' if met else 'MISSED'})")
    return met


def require_peers(device: torch.device, *modules: str) -> None:
    if device.type != "cpu":
        sys.exit("These peers are compared on a CPU. Pass --device cpu.")
    if missing := [module for module in modules if not find_spec(module)]:
        sys.exit(f"Not installed: {', '.join(missing)}. Run: pip install '.[peers]'")
    os.environ["JAX_PLATFORMS"] = "cpu"


def _rate(
    build: Callable[[], Work], index: int, threads: int, seconds: float, barrier: Any
) -> float:
    if hasattr(os, "sched_setaffinity"):
        # JAX has no setting for its threads, and starts one for each core that it may use.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[index * threads :][:threads])
    torch.set_num_threads(threads)
    work = build()
    _rate_over(work, 1)
    barrier.wait()
    return statistics.median(_rate_over(work, seconds / _ROUNDS) for _ in range(_ROUNDS))


def _rate_over(work: Work, seconds: float) -> float:
    done, started = 0, time.perf_counter()
    while time.perf_counter() - started < seconds:
        done += work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return done / (time.perf_counter() - started)


def _peak_after(work: Callable[[], object]) -> float:
    work()
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def _pool(processes: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))

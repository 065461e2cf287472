"""Measure speed and memory against their targets, with the peer in the same run.

    python benchmarks/speed.py --suite rl

Run it on a quiet machine. It exits with 1 if a target that could be measured is missed.
"""

import argparse
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
import torch

from rl_adapter.envs.ant import Ant
from rl_adapter.envs.ode import ODE
from rl_adapter.methods.adapter import Adapter
from rl_adapter.sac import SACLearner
from transferbench import Trainer
from transferbench.hardware import core_count, describe, resolve_device, resolve_precision

Work = Callable[[], int]
"""Does a little training, and returns how many updates of one seed that was."""

_WARMUP_STEPS = 1000
_ROUNDS = 3


def peer(device: str) -> Work:
    """Stable-Baselines3's SAC with its default networks, which are about the adapter's size."""
    from stable_baselines3 import SAC

    env = gymnasium.wrappers.FlattenObservation(gymnasium.make("rl_adapter/ODE-v0"))
    model = SAC("MlpPolicy", env, learning_starts=_WARMUP_STEPS, device=device, seed=0)
    model.learn(_WARMUP_STEPS)

    def work() -> int:
        model.learn(20, reset_num_timesteps=False)
        return 20

    return work


def product(device: str, precision: str, seeds: int, task: ODE, method: Adapter) -> Work:
    """The whole loop on the paper's schedule: an environment step, then an update."""
    trainer = Trainer(range(seeds), device=device, precision=precision)
    learner = replace(method, warmup_steps=_WARMUP_STEPS).learner(task, trainer, 10**6)
    steps = iter(range(10**6))
    while not learner.update(next(steps)).updates:
        pass
    return lambda: seeds * sum(learner.update(next(steps)).updates for _ in range(2))


def _rate(build: Callable[[], Work], threads: int, seconds: float, barrier: Any) -> float:
    torch.set_num_threads(threads)
    work = build()
    for _ in range(5):
        work()
    barrier.wait()
    rates = []
    for _ in range(_ROUNDS):
        done, started = 0, time.perf_counter()
        while time.perf_counter() - started < seconds / _ROUNDS:
            done += work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        rates.append(done / (time.perf_counter() - started))
    return float(np.median(rates))


def _pool(processes: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"))


def measure(label: str, build: Callable[[], Work], processes: int, seconds: float) -> float:
    """Updates per second of `processes` copies at once, which share all the cores."""
    threads = core_count() // processes
    with multiprocessing.Manager() as manager, _pool(processes) as pool:
        barrier = manager.Barrier(processes, timeout=900)
        copies = [pool.submit(_rate, build, threads, seconds, barrier) for _ in range(processes)]
        rate = sum(copy.result() for copy in copies)
    print(f"{label:52} {processes} × {threads} threads {rate:8.1f} updates/s", flush=True)
    return rate


def ant_gigabytes() -> float:
    """The peak memory of sixteen Ant seeds that train on full replay buffers."""
    method, trainer = Adapter(envs=1000, warmup_steps=0), Trainer(range(16), device="cpu")
    learner = SACLearner(method, Ant(test_axes=((5.0,),)), trainer, method.replay_size)
    collector, zeros = learner.collector, np.zeros(method.envs)
    for replay, seen, action in zip(
        collector.replays, collector.observations, collector.random_actions(), strict=True
    ):
        while len(replay) < method.replay_size:
            replay.add(seen, action, zeros, seen, zeros)
    learner.learn(learner.sample(draws=5), with_actor=True)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def verdict(label: str, value: float, low: float = 0, high: float = np.inf) -> bool:
    target, met = f"at least {low}" if low else f"at most {high}", low <= value <= high
    print(f"{label}: {value:.2f} (target {target}: {'met' if met else 'MISSED'})")
    return met


def rl(device: torch.device, seconds: float) -> bool:
    on_cpu, fastest = device.type == "cpu", resolve_precision("auto", device)
    processes = core_count() if on_cpu else 1
    build = partial(peer, str(device))
    baseline = max(measure("Stable-Baselines3 SAC", build, n, seconds) for n in {1, processes})
    method = Adapter(compile=not on_cpu)

    def ours(label: str, precision: str, seeds: int, task: ODE) -> float:
        build = partial(product, str(device), precision, seeds, task, method)
        return measure(f"adapter, {precision}, {seeds} stacked, {label}", build, processes, seconds)

    rates = {
        (precision, seeds): ours("fixed contexts", precision, seeds, ODE())
        for precision in dict.fromkeys(["fp32", fastest])
        for seeds in (1, 4, 8)
    }
    blurred = ours(
        "Gaussian distractors", fastest, 4, ODE(distractors=20, gaussian_distractors=True)
    )
    best = {own: max(v for (p, _), v in rates.items() if p == own) for own in ("fp32", fastest)}
    print(f"\nAdapter over peer, fp32: {best['fp32'] / baseline:.2f}")
    met = []
    if fastest == "bf16":
        met.append(verdict("Adapter over peer, bf16", best["bf16"] / baseline, low=3))
    else:
        print("Adapter over peer, bf16: not measured, since this processor only emulates bf16")
    met.append(verdict("Cost of random over fixed contexts", rates[fastest, 4] / blurred, high=3))
    with _pool(1) as pool:
        met.append(
            verdict("GB for sixteen Ant seeds", pool.submit(ant_gigabytes).result(), high=16)
        )
    return all(met)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=["rl"], required=True)
    parser.add_argument("--device", type=resolve_device, default="auto")
    parser.add_argument("--seconds", type=float, default=9, help="for each measurement")
    arguments = parser.parse_args()
    print(f"{describe(arguments.device)}, torch {torch.__version__}\n")
    sys.exit(not rl(arguments.device, arguments.seconds))

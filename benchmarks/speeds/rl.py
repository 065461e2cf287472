"""Adapter SAC against Stable-Baselines3's plain SAC."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import torch

from rl_adapter.envs.ant import Ant
from rl_adapter.envs.ode import ODE
from rl_adapter.methods.adapter import Adapter
from rl_adapter.sac import SAC, SACLearner
from speeds.timing import Work, gigabytes, measure, verdict
from transferbench import Trainer
from transferbench.training.hardware import core_count, resolve_precision

WARMUP_STEPS = 1000


def peer(device: str) -> Work:
    """Stable-Baselines3's SAC with its default networks, which are about the adapter's size."""
    import stable_baselines3
    from stable_baselines3.common.logger import Logger

    env = gymnasium.wrappers.FlattenObservation(gymnasium.make("rl_adapter/ODE-v0"))
    model = stable_baselines3.SAC(
        "MlpPolicy", env, learning_starts=WARMUP_STEPS, device=device, seed=0
    )
    model.set_logger(Logger(None, []))
    model.learn(WARMUP_STEPS)

    def work() -> int:
        model.learn(20, reset_num_timesteps=False)
        return 20

    return work


def product(device: str, precision: str, seeds: int, task: ODE, method: SAC) -> Work:
    """The whole loop on the paper's schedule: an environment step, then an update."""
    trainer = Trainer(range(seeds), device=device, precision=precision)
    learner = replace(method, warmup_steps=WARMUP_STEPS).learner(task, trainer, 10**6)
    steps = iter(range(10**6))
    for _ in range(WARMUP_STEPS + 10):  # The first few updates capture graphs.
        learner.update(next(steps))
    return lambda: seeds * sum(learner.update(next(steps)).updates for _ in range(2))


def full_ants() -> None:
    """Sixteen Ant seeds that train on full replay buffers."""
    method, trainer = Adapter(envs=1000, warmup_steps=0), Trainer(range(16), device="cpu")
    learner = SACLearner(method, Ant(test_axes=((5.0,),)), trainer, method.replay_size)
    collector, zeros = learner.collector, np.zeros(method.envs)
    for replay, seen, action in zip(
        collector.replays, collector.observations, collector.random_actions(), strict=True
    ):
        while len(replay) < method.replay_size:
            replay.add(seen, action, zeros, seen, zeros)
    learner.learn(learner.sample(draws=5), with_actor=True)


def benchmark(device: torch.device, seconds: float) -> bool:
    on_cpu, fastest = device.type == "cpu", resolve_precision("auto", device)
    processes = core_count() if on_cpu else 1
    build = partial(peer, str(device))
    baseline = max(
        measure("Stable-Baselines3 SAC", "updates", build, n, seconds) for n in {1, processes}
    )
    method = Adapter(capture=True)

    def ours(label: str, precision: str, seeds: int, task: ODE) -> float:
        build = partial(product, str(device), precision, seeds, task, method)
        return measure(
            f"adapter, {precision}, {seeds} stacked, {label}", "updates", build, processes, seconds
        )

    rates = {
        (precision, seeds): ours("fixed contexts", precision, seeds, ODE())
        for precision in dict.fromkeys(["fp32", fastest])
        for seeds in (1, 4, 8)
    }
    blurred = ours(
        "Gaussian distractors", fastest, 4, ODE(distractors=20, gaussian_distractors=True)
    )
    best = {kind: max(v for (p, _), v in rates.items() if p == kind) for kind in ("fp32", fastest)}
    print(f"\nAdapter over peer, fp32: {best['fp32'] / baseline:.2f}")
    met = []
    if fastest == "bf16":
        met.append(verdict("Adapter over peer, bf16", best["bf16"] / baseline, low=3))
    else:
        print("Adapter over peer, bf16: not measured, since this processor only emulates bf16")
    met.append(verdict("Cost of random over fixed contexts", rates[fastest, 4] / blurred, high=3))
    met.append(verdict("GB for sixteen Ant seeds", gigabytes(full_ants), high=16))
    return all(met)

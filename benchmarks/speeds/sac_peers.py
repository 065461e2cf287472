"""SAC against SBX's, with two hidden layers of 256, batches of 256 and fp32.

Both take one environment step for each update, and on average one step of the actor.
"""

from functools import partial

import gymnasium
import torch

from rl_adapter.envs.ode import ODE
from rl_adapter.methods.adapter import Adapter
from rl_adapter.methods.plain import Unaware
from rl_adapter.sac import SAC
from speeds.rl import WARMUP_STEPS, product
from speeds.timing import Work, measure, require_peers, verdict
from transferbench.training.hardware import core_count, resolve_precision

_UNAWARE = Unaware(width_scale=256 / 288)


def sbx() -> Work:
    """Its defaults are these networks and this batch. It compiles before it is timed."""
    import sbx
    from stable_baselines3.common.logger import Logger

    env = gymnasium.wrappers.FlattenObservation(gymnasium.make("rl_adapter/ODE-v0"))
    model = sbx.SAC("MlpPolicy", env, learning_starts=WARMUP_STEPS, seed=0)
    model.set_logger(Logger(None, []))
    model.learn(WARMUP_STEPS + 10)

    def work() -> int:
        model.learn(20, reset_num_timesteps=False)
        return 20

    return work


def benchmark(device: torch.device, seconds: float) -> bool:
    require_peers(device, "sbx")
    cores = core_count()
    peer = max(measure("SBX", "updates", sbx, count, seconds) for count in {1, cores})

    def over_peer(name: str, method: SAC, precision: str, seeds: int) -> float:
        build = partial(product, "cpu", precision, seeds, ODE(), method)
        label = f"{name}, {precision}, {seeds} stacked"
        return measure(label, "updates", build, cores, seconds) / peer

    alone, stacked = (over_peer("unaware", _UNAWARE, "fp32", seeds) for seeds in (1, 8))
    beside = {
        "unaware over SBX, one seed a process": alone,
        "adapter over SBX": over_peer("adapter", Adapter(), "fp32", 8),
    }
    if native_bf16 := resolve_precision("auto", device) == "bf16":
        for name, method in {"unaware": _UNAWARE, "adapter": Adapter()}.items():
            beside[f"{name} in bf16 over SBX"] = over_peer(name, method, "bf16", 8)
    print("", *(f"{label}: {ratio:.2f}" for label, ratio in beside.items()), sep="\n")
    if not native_bf16:
        print("bf16: not measured, since this processor only emulates it")
    return verdict("unaware over SBX", stacked, low=1)

"""RL² against sb3-contrib's RecurrentPPO, with the same cells, batch, minibatches and epochs."""

import warnings
from functools import partial
from itertools import cycle

import gymnasium
import mujoco
import numpy as np
import torch

from meta_rl.envs.cheetah import CheetahDirection
from meta_rl.envs.walkers import WalkerParams
from meta_rl.family import TaskFamily
from meta_rl.methods.rl2 import RL2
from speeds.timing import Work, gigabytes, measure, verdict
from transferbench import Trainer
from transferbench.training.hardware import core_count, physics_on

_METHOD = RL2(trials=40, minibatches=4, initial_log_std=-0.5)
_TRIAL_STEPS = 400


def peer(device: str) -> Work:
    """On Gymnasium's own cheetah, as its users run it."""
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import Logger

    steps = _METHOD.trials * _TRIAL_STEPS
    model = RecurrentPPO(
        "MlpLstmPolicy",
        make_vec_env(_stock_cheetah, _METHOD.trials, seed=0),
        n_steps=_TRIAL_STEPS,
        batch_size=steps // _METHOD.minibatches,
        n_epochs=_METHOD.epochs,
        policy_kwargs={"lstm_hidden_size": _METHOD.hidden_size, "net_arch": []},
        device=device,
    )
    model.set_logger(Logger(None, []))

    def work() -> int:
        model.learn(steps, reset_num_timesteps=False)
        return steps

    return work


def _stock_cheetah() -> gymnasium.Env:
    mujoco.set_mju_user_warning(lambda _: None)
    with warnings.catch_warnings(action="ignore"):
        return gymnasium.make("HalfCheetah-v5", max_episode_steps=_TRIAL_STEPS)


def product(device: str, family: TaskFamily) -> Work:
    """As in a job: torch has one thread, and physics all the cores of this process."""
    with physics_on(torch.get_num_threads()):
        learner = _METHOD.learner(family, Trainer(device=device, precision="fp32"), 1)
    torch.set_num_threads(1)
    return lambda: learner.update(0).steps


def physics(family: TaskFamily) -> Work:
    """The simulator alone, on the actions of an untrained policy."""
    count, rng = _METHOD.trials, np.random.default_rng(0)
    simulator, ids = family.simulator(count), np.arange(count)
    simulator.set_contexts(ids, family.draw_tasks(count, "source", rng))
    simulator.reset(ids, rng)
    actions = cycle(rng.normal(0, np.exp(-0.5), (family.horizon, count, family.action_size)))

    def work() -> int:
        if len(fallen := ids[simulator.step(ids, next(actions)).terminated]):
            simulator.reset(fallen, rng)
        return count

    return work


def paper_batches() -> None:
    for family in (CheetahDirection(), WalkerParams()):
        learner = RL2().learner(family, Trainer(device="cpu"), 1)
        learner.update(0)
        learner.evaluate()


def benchmark(device: torch.device, seconds: float) -> bool:
    processes = core_count()
    rate = partial(measure, unit="steps", processes=processes, seconds=seconds)
    baseline = max(
        rate("RecurrentPPO, cheetah", build=partial(peer, str(device)), processes=count)
        for count in {1, processes}
    )
    ours = {}
    for name, family in {"cheetah": CheetahDirection(), "walker": WalkerParams()}.items():
        ours[name] = rate(f"rl2, {name}", build=partial(product, str(device), family))
        rate(
            f"rl2 as the only job, {name}", build=partial(product, str(device), family), processes=1
        )
        rate(f"the limit: physics alone, {name}", build=partial(physics, family))
    print()
    fast = verdict("rl2 over peer", ours["cheetah"] / baseline, low=10)
    return (
        verdict("GB for a worker at the paper's batch", gigabytes(paper_batches), high=2) and fast
    )

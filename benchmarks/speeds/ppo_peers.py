"""PPO on CartPole against rejax's and Stable-Baselines3's, in fp32.

All have two ReLU layers of 64 in actor and critic, 64 lanes, rollouts of 32 steps, and 4 epochs of
4 minibatches. Each plays its usual CartPole: the peers' has two actions, and ours a force.
"""

from functools import partial
from itertools import count

import torch

from rl_adapter.envs.cartpole import CartPole
from rl_adapter.methods.plain import PPOUnaware
from speeds.timing import Work, measure, require_peers, verdict
from transferbench import Trainer
from transferbench.training.hardware import core_count

_WIDTH, _SEEDS = 64, 8
_METHOD = PPOUnaware(width_scale=_WIDTH / 288, lanes=64, rollout_steps=32, epochs=4, minibatches=4)
_ROLLOUT_ROWS = _METHOD.lanes * _METHOD.rollout_steps


def rejax() -> Work:
    """Its seeds are mapped, and it compiles before it is timed."""
    import jax
    import rejax

    algorithm = rejax.PPO.create(
        env="CartPole-v1",
        agent_kwargs={"hidden_layer_sizes": (_WIDTH, _WIDTH), "activation": "relu"},
        num_envs=_METHOD.lanes,
        num_steps=_METHOD.rollout_steps,
        num_epochs=_METHOD.epochs,
        num_minibatches=_METHOD.minibatches,
        learning_rate=_METHOD.lr,
        max_grad_norm=_METHOD.max_grad_norm,
        ent_coef=_METHOD.entropy_weight,
    )
    keys = jax.random.split(jax.random.PRNGKey(0), _SEEDS)
    state = jax.jit(jax.vmap(algorithm.init_state))(keys)
    iterate = jax.jit(jax.vmap(algorithm.train_iteration)).lower(state).compile()

    def work() -> int:
        nonlocal state
        state = jax.block_until_ready(iterate(state))
        return _SEEDS * _ROLLOUT_ROWS

    return work


def stable_baselines() -> Work:
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import Logger

    model = PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", _METHOD.lanes, seed=0),
        learning_rate=_METHOD.lr,
        n_steps=_METHOD.rollout_steps,
        batch_size=_ROLLOUT_ROWS // _METHOD.minibatches,
        n_epochs=_METHOD.epochs,
        policy_kwargs={"net_arch": [_WIDTH, _WIDTH], "activation_fn": torch.nn.ReLU},
        device="cpu",
    )
    model.set_logger(Logger(None, []))

    def work() -> int:
        model.learn(_ROLLOUT_ROWS, reset_num_timesteps=False)
        return _ROLLOUT_ROWS

    return work


def product(seeds: int) -> Work:
    """In one context, Gymnasium's, so that its lanes are exactly as many as the peers'."""
    task = CartPole(train_contexts=((9.8, 1.0, 0.1, 0.5, 10.0),))
    trainer = Trainer(range(seeds), device="cpu", precision="fp32")
    learner, steps = _METHOD.learner(task, trainer, 10**9), count(step=_ROLLOUT_ROWS)
    return lambda: seeds * learner.update(next(steps)).steps


def benchmark(device: torch.device, seconds: float) -> bool:
    require_peers(device, "rejax", "stable_baselines3")
    cores, rate = core_count(), partial(measure, unit="steps", seconds=seconds)
    mapped = max(rate(f"rejax, {_SEEDS} mapped", build=rejax, processes=n) for n in {1, cores})
    plain = max(rate("Stable-Baselines3", build=stable_baselines, processes=n) for n in {1, cores})
    alone, stacked = (
        rate(f"ppo-unaware, {seeds} stacked", build=partial(product, seeds), processes=cores)
        for seeds in (1, _SEEDS)
    )
    print(f"\nppo-unaware over Stable-Baselines3, one seed a process: {alone / plain:.2f}")
    met = [
        verdict("ppo-unaware over rejax", stacked / mapped, low=0.8),
        verdict("ppo-unaware over Stable-Baselines3", stacked / plain, low=6),
    ]
    return all(met)

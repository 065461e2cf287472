"""Train Stable-Baselines3's PPO on a task's Gymnasium form, and score it as any other method.

pip install stable-baselines3
python examples/outside_algorithm.py --preset standard
transferbench compare runs --published --out comparison
"""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from transferbench import Learner, Range, Registry, Trainer, Update, main, setting
from transferbench.control import (
    Agent,
    ControlEnv,
    ControlLearner,
    ControlMethod,
    ControlTask,
    Need,
    View,
)


@dataclass(frozen=True, kw_only=True)
class OutsidePPO(ControlMethod):
    learning_rate: float = setting(3e-4, above=0, search=Range(1e-4, 3e-3, log=True))
    copies: int = setting(8, at_least=1)
    steps_per_copy: int = setting(128, at_least=2)

    needs = Need.CONTEXT

    def learner(self, task: ControlTask, trainer: Trainer, steps: int) -> Learner:
        return OutsideLearner(self, task, trainer)


class OutsideLearner(ControlLearner):
    def __init__(self, method: OutsidePPO, task: ControlTask, trainer: Trainer) -> None:
        super().__init__(task, trainer, told=True)
        envs = DummyVecEnv([partial(ControlEnv, task, told=True)] * method.copies)
        self.rollout_steps = method.copies * method.steps_per_copy
        self.model = PPO(
            "MultiInputPolicy",
            envs,
            method.learning_rate,
            method.steps_per_copy,
            seed=trainer.seeds[0],
            device=trainer.device,
        )

    def update(self, step: int) -> Update:
        steps, model = self.rollout_steps, self.model
        model.learn(steps, reset_num_timesteps=False)
        updates = model.n_epochs * -(-steps // model.batch_size)
        return Update(steps=steps, updates=updates, env_steps=steps)

    def parts(self) -> Mapping[str, Any]:
        """The environments are not among them, so a resumed run begins new episodes."""
        return {"policy": self.model.policy, "optimizer": self.model.policy.optimizer}

    def agent(self) -> Agent:
        return OutsideAgent(self.model)


class OutsideAgent(Agent):
    def __init__(self, model: PPO) -> None:
        self.model = model

    def act(self, view: View) -> NDArray[Any]:
        observations = {"obs": view.observation, "context": view.context}
        return self.model.predict(observations, deterministic=True)[0]


def register(registry: Registry) -> None:
    registry.add_method(
        "rl",
        "sb3-ppo",
        OutsidePPO,
        "Stable-Baselines3's PPO, with the context appended to the state",
        mechanism="conditioning",
        needs="the true context",
    )


if __name__ == "__main__":
    sys.exit(main(["run", "--suite", "rl", "--methods", "sb3-ppo", *sys.argv[1:]], [register]))

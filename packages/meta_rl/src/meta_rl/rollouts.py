"""PPO on short rollouts: many more updates for the same steps than whole trials allow.

A trial runs on from one rollout into the next, and so do the memories of policy and critic. A
network is replayed from the memory with which the rollout began, and gradients stop there.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils import parametrize

from meta_rl.learner import PPOLearner
from meta_rl.networks import forgetting, map_memory
from meta_rl.player import Recorder
from meta_rl.trials import Trials, clock_inputs
from transferbench import Trainer
from transferbench.control import ControlTask
from transferbench.control.advantages import estimate_advantages
from transferbench.control.scaling import Moments, ReturnScale
from transferbench.control.simulator import Array
from transferbench.interfaces import Stateful

if TYPE_CHECKING:
    from meta_rl.ppo import TrialPPO


class RolloutLearner(PPOLearner):
    """The `Trials` that it collects are the pieces of trials that fall within one rollout."""

    def __init__(self, method: TrialPPO, task: ControlTask, trainer: Trainer, steps: int) -> None:
        super().__init__(method, task, trainer, steps)
        self.return_moments = Moments(1)
        self.return_scale = ReturnScale(self.return_moments, method.trials, method.gamma)
        self._explorer = self.player(self.rng)
        self._critic_memory: Any = None
        self._begin(self.lanes.ids)
        # Out of phase, so that every rollout holds both early and late steps of a trial.
        self.lanes.stagger()

    @torch.no_grad()
    def collect(self) -> Trials:
        lanes, method = self.lanes, self.method
        assert method.rollout_steps is not None
        goes_on = self.trainer.tensor(~lanes.view().new_trial[:, None])
        self._opening_memories = forgetting((self._explorer.memory, self._critic_memory), goes_on)
        recorder, finished = Recorder(self._explorer, lanes), lanes.ids[:0]
        values, final_values = np.zeros((2, method.rollout_steps, lanes.width))
        stops = np.zeros(values.shape, bool)
        with parametrize.cached(), self.trainer.autocast():
            for time in range(method.rollout_steps):
                recorder.note_trials(finished)
                finished = recorder.step()
                step = recorder.steps[-1]
                values[time], self._critic_memory = self._value(
                    step["inputs"], step["age"], step["episode"]
                )
                if method.spans_episodes:
                    stops[time, finished] = True
                else:
                    stops[time], final_values[time] = step["ended"], self._timeout_values(step)
                self._begin(finished)
            view = lanes.view()
            upcoming, _ = self._value(self._explorer.inputs(view)[1], view.step, view.episode)
        rewards, ended, trial = (
            np.stack([step[name] for step in recorder.steps])
            for name in ("rewards", "ended", "trial")
        )
        final_values[-1], stops[-1] = np.where(stops[-1], final_values[-1], upcoming), True
        scaled = self.return_scale.scaled(rewards[:, None], ended[:, None])[:, 0]
        advantages = estimate_advantages(
            scaled, values, stops, final_values, method.gamma, method.gae_lambda
        )
        order = np.argsort(trial.ravel(), kind="stable")
        self._estimates = advantages.ravel()[order], values.ravel()[order]
        return recorder.trials()

    def estimates(self, trials: Trials, critic_inputs: Tensor) -> tuple[Array, Array]:
        return self._estimates

    def memories(self, trials: Trials) -> tuple[Any, Any]:
        """Each lane's first piece comes first. The later ones begin trials, and so with zeros."""
        later_pieces = len(trials.contexts) - self.lanes.width
        return map_memory(lambda part: pad(part, (0, 0, 0, later_pieces)), self._opening_memories)

    def progress(self, trials: Trials) -> dict[str, Tensor]:
        return {"reward": torch.tensor(trials.rewards.mean())}

    def _begin(self, ids: Array) -> None:
        if len(ids):
            self.lanes.begin_training(ids, self.counts["trials"] + np.arange(len(ids)))
            self.counts["trials"] += len(ids)

    def _value(self, inputs: Array, age: Array, episode: Array) -> tuple[Array, Any]:
        """One more step of the critic in every lane: its values, and its memory afterwards."""
        tensor, new_trial = self.trainer.tensor, (age == 0) & (episode == 0)
        memory = forgetting(self._critic_memory, tensor(~new_trial[:, None]))
        rows = np.column_stack([inputs, clock_inputs(age, episode, self.task)])
        values, memory = self.critic(tensor(rows[None]), memory)
        return values[0, :, 0].cpu().numpy(), memory

    def _timeout_values(self, step: dict[str, Array]) -> Array | float:
        """The value of the state before the reset where time ran out, and zero elsewhere."""
        timed_out = step["ended"] & ~step["terminated"]
        if not timed_out.any():
            return 0.0
        inputs = step["inputs"].copy()
        inputs[timed_out] = step["final_inputs"]
        return timed_out * self._value(inputs, step["age"] + 1, step["episode"])[0]

    def parts(self) -> Mapping[str, Stateful]:
        return {**super().parts(), "return_scale": self.return_scale, "trials_under_way": self}

    def state_dict(self) -> dict[str, Any]:
        memories = (self._explorer.memory, self._critic_memory)
        return {"lanes": self.lanes.state_dict(), "memories": memories}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.lanes.load_state_dict(state["lanes"])
        memories = map_memory(lambda part: part.to(self.trainer.device), state["memories"])
        self._explorer.memory, self._critic_memory = memories

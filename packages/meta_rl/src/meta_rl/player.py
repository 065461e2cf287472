"""A policy as an agent, and the recording of its trials."""

from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch.nn.utils import parametrize

from meta_rl.networks import Policy, forgetting
from meta_rl.trials import Trials, clock_inputs
from transferbench import Trainer
from transferbench.control import Agent, View
from transferbench.control.lanes import Lanes
from transferbench.control.scaling import Moments
from transferbench.control.simulator import Array


class Player(Agent):
    """`moments` scale its state and reward. Without `rng`, it takes the likeliest actions.

    The state is the observation, followed by the context if it is told one.
    """

    def __init__(
        self, policy: Policy, moments: Moments, trainer: Trainer, rng: Generator | None = None
    ) -> None:
        self.policy, self.moments, self.trainer, self._rng = policy, moments, trainer, rng
        self.memory: Any = None

    def start(self, repeats: int = 1) -> None:
        self.memory = None

    def forget(self) -> None:
        self.memory = forgetting(self.memory, self.trainer.tensor(0))

    def inputs(self, view: View) -> tuple[Array, Array]:
        """State and last reward before scaling, and the policy's inputs."""
        # A trial opens with the mean reward, which is zero once it is scaled.
        reward = np.where(view.new_trial, self.moments.mean[-1], view.last_reward)
        unscaled = np.column_stack([view.observation, view.context, reward])
        scaled = self.moments.standardise(unscaled)
        parts = [scaled[:, :-1], view.last_action, scaled[:, -1:], view.after_reset[:, None]]
        return unscaled, np.concatenate(parts, axis=1, dtype=np.float32)

    def act(self, view: View) -> Array:
        return self.act_on(self.inputs(view)[1], view.new_trial)

    @torch.no_grad()
    def act_on(self, inputs: Array, new_trial: Array) -> Array:
        tensor = self.trainer.tensor
        if new_trial.any():
            self.memory = forgetting(self.memory, tensor(~new_trial[:, None]))
        with self.trainer.autocast():
            (self._outputs,), self.memory = self.policy(tensor(inputs[None]), self.memory)
        return self.policy.act(self._outputs, self._rng)

    def guess(self) -> Array | None:
        guesses = self.policy.guess(self._outputs)
        return guesses.cpu().numpy() if guesses.numel() else None


def collect(player: Player, lanes: Lanes, first_number: int) -> Trials:
    """Training trials, numbered from `first_number`, of about as many steps as if none fell.

    A lane whose trial ends early starts another, if one of average length still fits. Trials are
    never cut short.
    """
    lanes.begin_training(lanes.ids, first_number + lanes.ids)
    player.start()
    recorder, began = Recorder(player, lanes), np.zeros(len(lanes.ids), int)
    time, most_steps = 0, lanes.episodes * lanes.task.horizon
    lengths: list[int] = []
    with torch.no_grad(), parametrize.cached(), player.trainer.autocast():
        while len(lanes.live):
            free, time = recorder.step(), time + 1
            lengths.extend(time - began[free])
            if len(free) and time + sum(lengths) / len(lengths) <= most_steps:
                lanes.begin_training(free, first_number + recorder.count + np.arange(len(free)))
                recorder.note_trials(free)
                began[free] = time
    return recorder.trials()


def record(player: Player, lanes: Lanes) -> Trials:
    """The trials that have just begun in `lanes`."""
    player.start()
    recorder = Recorder(player, lanes)
    while len(lanes.live):
        recorder.step()
    return recorder.trials()


class Recorder:
    """Steps `lanes`, in each of which a trial is under way, and keeps what PPO learns from."""

    def __init__(self, player: Player, lanes: Lanes) -> None:
        self._player, self._lanes = player, lanes
        self._trial = np.zeros(len(lanes.ids), int)
        self._contexts: list[Array] = []
        self.steps: list[dict[str, Array]] = []
        self.note_trials(lanes.ids)

    @property
    def count(self) -> int:
        """How many trials have begun."""
        return len(self._contexts)

    def note_trials(self, ids: Array) -> None:
        self._trial[ids] = self.count + np.arange(len(ids))
        self._contexts.extend(self._lanes.shown[ids])

    def step(self) -> Array:
        """Advance every live lane, and return those whose trials have just ended."""
        player, lanes = self._player, self._lanes
        live, view = lanes.live, lanes.view()
        unscaled, inputs = player.inputs(view)
        actions = player.act_on(inputs, view.new_trial)[live]
        episode, age = view.episode[live], view.step[live]
        step = lanes.step(live, actions.astype(float))
        ended = step.ended
        timed_out = live[ended & ~step.terminated]
        final = player.inputs(lanes.view())[1][timed_out] if len(timed_out) else inputs[:0]
        self.steps.append(
            {
                "trial": self._trial[live],
                "episode": episode,
                "inputs": inputs[live],
                "unscaled_inputs": unscaled[live],
                "age": age,
                "actions": actions,
                "rewards": step.reward,
                "ended": ended,
                "terminated": step.terminated,
                "unstable": step.unstable,
                "final_inputs": final,
            }
        )
        return lanes.next_episodes(live[ended])

    def trials(self) -> Trials:
        lanes, steps = self._lanes, self.steps
        columns = {name: np.concatenate([step[name] for step in steps]) for name in steps[0]}
        timed_out = columns["trial"][columns["ended"] & ~columns["terminated"]]
        final_inputs = columns.pop("final_inputs")[np.argsort(timed_out, kind="stable")]
        columns["clock"] = clock_inputs(columns.pop("age"), columns["episode"], lanes.task)
        order = np.argsort(columns["trial"], kind="stable")
        return Trials(
            contexts=np.array(self._contexts),
            final_inputs=final_inputs,
            **{name: values[order] for name, values in columns.items()},
        )

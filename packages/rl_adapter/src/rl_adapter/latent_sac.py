"""SAC on a latent that is inferred from a trial's transitions, and never on the true context.

It plays whole trials, and each group of a batch holds steps of one trial. A method adds an encoder,
says how that learns, and supplies the agent that infers as it plays.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from rl_adapter.actor_critic import ActorCritic, Batch, SoftActorCritic
from rl_adapter.networks import sample_action
from transferbench import Trainer, Update, setting
from transferbench.control import Agent, ControlTask, Need, View
from transferbench.control.recording import RecordingLanes, Steps, TrialBuffer, step_sizes
from transferbench.control.simulator import Array
from transferbench.interfaces import Stateful


@dataclass(frozen=True, kw_only=True)
class LatentSAC(SoftActorCritic):
    """One update follows each step of `envs` environments, once warm-up and a trial are over.

    A batch is drawn from `batch_contexts` trials, in equal parts.
    """

    envs: int = setting(1, at_least=1, at_most=4096)
    batch_contexts: int = setting(16, at_least=1, at_most=65_536)

    needs = Need.MEMORY | Need.CONTINUOUS_ACTIONS
    most_stacked_seeds = 1

    def memory_bytes(self, task: ControlTask, steps: int) -> int:
        recorded = min(self.replay_size, steps) + self.envs * task.episodes * task.horizon
        # SAC's estimate counts no next states, and no trials under way.
        return super().memory_bytes(task, steps) + 4 * recorded * sum(step_sizes(task))


class LatentAgent(Agent):
    """Unless it `explores`, it takes the actor's mean. `memory` holds arrays `[lanes, ...]`."""

    def __init__(self, learner: "LatentLearner", rng: Generator, explores: bool = False) -> None:
        self.learner, self.rng, self._explores = learner, rng, explores
        self.memory: dict[str, Array] = {}

    @abstractmethod
    def blank_memory(self, lanes: int) -> dict[str, Array]:
        """Zeros, which are what a lane remembers at the start of a trial."""

    @abstractmethod
    def remember(self, lanes: Array, steps: Steps) -> None:
        """Take in the latest transition of each of `lanes`."""

    @abstractmethod
    def infer(self, view: View) -> Tensor:
        """What the actor takes in place of a context, `[1, lanes, size]`."""

    def start(self, repeats: int = 1) -> None:
        self.forget()

    def forget(self) -> None:
        self.memory = {}

    @torch.no_grad()
    def act(self, view: View) -> Array:
        self._observe(view)
        actor, trainer = self.learner.actor, self.learner.trainer
        with torch.autocast(trainer.device.type, enabled=False):
            context = self.infer(view)
        with trainer.autocast():
            observations = trainer.tensor(view.observation)[None, :, None]
            mean, raw_log_std = actor(observations, actor.condition(context))
        noise = self.rng.standard_normal(mean.shape) if self._explores else np.zeros(mean.shape)
        return sample_action(mean, raw_log_std, trainer.tensor(noise))[0][0, :, 0].cpu().numpy()

    def _observe(self, view: View) -> None:
        """An episode's last transition is left out: a view shows the state after the reset."""
        if not self.memory:
            self.memory = self.blank_memory(len(view.step))
        else:
            for remembered in self.memory.values():
                remembered[view.new_trial] = 0
            if len(lanes := np.flatnonzero(view.step)):
                columns = (self.memory["observation"], view.last_action, view.last_reward[:, None])
                flags = np.zeros((2, len(lanes), 1))
                with torch.autocast(self.learner.trainer.device.type, enabled=False):
                    seen = (column[lanes] for column in (*columns, view.observation))
                    self.remember(lanes, Steps(*seen, *flags))
        self.memory["observation"] = view.observation.copy()

    def state_dict(self) -> dict[str, Array]:
        return self.memory

    def load_state_dict(self, state: dict[str, Array]) -> None:
        self.memory = {name: remembered.copy() for name, remembered in state.items()}


class LatentLearner(ActorCritic):
    method: LatentSAC

    def __init__(self, method: LatentSAC, task: ControlTask, trainer: Trainer, steps: int) -> None:
        (self.rng,) = trainer.rngs
        self.buffer = TrialBuffer(task, min(method.replay_size, steps))
        self.player = TrialPlayer(task, self.new_agent(self.rng, True), method.envs, self.buffer)
        # It is saved in the place of SAC's collector, of which nothing else is asked here.
        super().__init__(method, task, trainer, self.player)  # type: ignore[arg-type]

    @abstractmethod
    def new_agent(self, rng: Generator, explores: bool) -> LatentAgent: ...

    @abstractmethod
    def learn(self, starts: Array, lengths: Array) -> dict[str, Tensor]:
        """One update on the buffer's trials that begin at `starts`, and its losses."""

    def update(self, step: int) -> Update:
        method = self.method
        self.player.step(at_random=step < method.warmup_steps)
        if step <= max(method.warmup_steps, self.refilled_at) or not len(self.buffer):
            return Update(steps=method.envs, updates=0, env_steps=method.envs)
        trials = self.buffer.draw(min(method.batch_contexts, method.batch_size), self.rng)
        metrics = {name: loss.detach() for name, loss in self.learn(*trials).items()}
        return Update(steps=method.envs, env_steps=method.envs, metrics=metrics)

    def batch(self, starts: Array, lengths: Array, context: Tensor) -> Batch:
        """Steps from anywhere in each trial, under that trial's entry of `context`."""
        shape = (1, len(starts), -(-self.method.batch_size // len(starts)))
        steps = self.buffer.steps(starts[:, None] + self.rng.integers(lengths[:, None], size=shape))
        columns = (
            *(steps.observation, steps.action, steps.reward[..., 0], steps.next_observation),
            steps.terminated[..., 0],
            np.full(shape, 1 / np.prod(shape)),
            self.rng.standard_normal((2, *steps.action.shape), np.float32),
        )
        return Batch(context, *map(self.trainer.tensor, columns))

    def update_policy(self, batch: Batch) -> dict[str, Tensor]:
        """Step actor, temperature and targets. No gradient of theirs reaches the context."""
        batch = batch._replace(context=batch.context.detach())
        action, log_prob = sample_action(*self.policy(batch), batch.noise[1])
        loss = self.actor_loss(batch, action, log_prob, self.critic_condition(batch))
        self.trainer.optimize(loss.sum(), self.actor_optimizer)
        shortfall = self.temperature_loss(batch, log_prob)
        self.trainer.optimize(shortfall.sum(), self.temperature_optimizer)
        self.update_targets()
        return {"actor_loss": loss, "temperature": self.temperature.flatten()}

    def agent(self) -> Any:
        return self.new_agent(self.trainer.new_rngs("evaluation of latents")[0], False)

    def parts(self) -> dict[str, Stateful]:
        return super().parts() | {"buffer": self.buffer}


class TrialPlayer:
    """Plays one training trial after another in each of `envs` lanes, and fills `buffer`."""

    def __init__(
        self, task: ControlTask, agent: LatentAgent, envs: int, buffer: TrialBuffer
    ) -> None:
        self._agent, self._lanes = agent, RecordingLanes(task, [agent.rng], envs, buffer)
        self._trials_begun = 0
        self._begin(self._lanes.ids)

    def step(self, at_random: bool) -> None:
        lanes = self._lanes
        actions = self._agent.act(lanes.view())  # Even in the warm-up, so that it remembers.
        if at_random:
            actions = self._agent.rng.uniform(-1, 1, actions.shape)
        self._begin(lanes.next_episodes(lanes.ids[lanes.step(lanes.ids, actions).ended]))

    def _begin(self, ids: Array) -> None:
        if len(ids):
            self._lanes.begin_training(ids, self._trials_begun + np.arange(len(ids)))
            self._trials_begun += len(ids)

    def state_dict(self) -> dict[str, Any]:
        states = {"lanes": self._lanes.state_dict(), "agent": self._agent.state_dict()}
        return states | {"trials_begun": self._trials_begun}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._lanes.load_state_dict(state["lanes"])
        self._agent.load_state_dict(state["agent"])
        self._trials_begun = state["trials_begun"]

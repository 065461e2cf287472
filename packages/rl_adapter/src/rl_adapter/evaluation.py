"""Scores a policy in every context, for every seed, as one batch of episodes."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rl_adapter.scoring import grid_splits
from rl_adapter.task import Array, ContextTask
from transferbench import Trainer
from transferbench.interfaces import Scores

Policy = Callable[[Tensor, int], Tensor]
"""Maps observations `[seeds, groups, rows, size]` and the episode's step to actions."""

_CONTEXTS_FROM_RANGES = 16


class Evaluation:
    """Plays the training contexts as training shows them, and the test grid as testing does.

    It has its own simulator, and draws the same random numbers every time.
    """

    def __init__(self, task: ContextTask, trainer: Trainer) -> None:
        self._task, self._trainer = task, trainer
        source = task.listed_contexts
        if task.train_ranges is not None:
            rng = np.random.default_rng(0)
            source = np.stack(
                [task.training_episode(0, rng)[0] for _ in range(_CONTEXTS_FROM_RANGES)]
            )
        self._source_count = len(source)
        self._contexts = np.concatenate([source, task.test_contexts])
        self._blurred = task.is_blurred(training=True) or task.is_blurred(training=False)
        self._episodes = 1 if task.deterministic and not self._blurred else task.test_episodes
        self._shape = (len(trainer.seeds), len(self._contexts), self._episodes)
        self._simulator = task.simulator(int(np.prod(self._shape)))
        self._by_context: dict[str, Array] = {}

    def scores(self, policy_for: Callable[[Tensor], Policy]) -> list[Scores]:
        """`policy_for` is given the contexts, `[seeds, groups, size]`, once."""
        with torch.no_grad(), self._trainer.autocast():
            measured = self._play(policy_for)
        self._by_context = {k: v.reshape(self._shape).mean(axis=2) for k, v in measured.items()}
        scores: list[Scores] = [{} for _ in self._trainer.seeds]
        for name, by_seed in self._by_context.items():
            for own, values in zip(scores, by_seed, strict=True):
                source, grid = np.split(values, [self._source_count])
                for split, value in {
                    "source": source.mean(),
                    **grid_splits(self._task, grid),
                }.items():
                    own.setdefault(split, {})["aer" if name == "return" else name] = value
        return scores

    def context_rows(self, index: int) -> Iterator[dict[str, Any]]:
        """What the `index`-th seed last scored in each context."""
        for place, context in enumerate(self._contexts.tolist()):
            yield {
                "set": "train" if place < self._source_count else "test",
                "context": dict(zip(self._task.variables, context, strict=True)),
                **{name: float(values[index, place]) for name, values in self._by_context.items()},
            }

    def _play(self, policy_for: Callable[[Tensor], Policy]) -> dict[str, Array]:
        task, tensor = self._task, self._trainer.tensor
        observations, contexts = self._start()
        # Episodes in one context share their generated weights, unless each sees it differently.
        rows = 1 if self._blurred else self._episodes
        policy = policy_for(tensor(contexts[:, ::rows]))
        everyone = live = np.arange(len(observations))
        returns = np.zeros(len(observations))
        for step in range(task.horizon):
            grouped = tensor(observations).view(len(contexts), -1, rows, task.observation_size)
            actions = policy(grouped, step).reshape(len(observations), -1).cpu().numpy()[live]
            broken = np.isnan(actions).any(axis=1)
            observations[live], rewards, ended = self._simulator.step(live, np.nan_to_num(actions))
            returns[live] += np.where(broken, np.nan, rewards)
            live = live[~ended & ~broken]
            if not len(live):
                break
        return {"return": returns, **self._simulator.measurements(everyone)}

    def _start(self) -> tuple[Array, Array]:
        """Observations `[all episodes, size]`, and contexts `[seeds, episodes, size]`."""
        raw = np.repeat(self._contexts, self._episodes, axis=0)
        source, test = np.split(raw, [self._source_count * self._episodes])
        observations, contexts = [], []
        for index, rng in enumerate(self._trainer.new_rngs("evaluation")):
            observations.append(
                self._simulator.reset(index * len(raw) + np.arange(len(raw)), raw, rng)
            )
            seen = [self._task.network_input(source, rng, training=True)]
            seen.append(self._task.network_input(test, rng, training=False))
            contexts.append(np.concatenate(seen))
        return np.concatenate(observations).astype(np.float32), np.stack(contexts)

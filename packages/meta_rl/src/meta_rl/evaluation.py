"""Tests a policy's likeliest actions on fresh tasks and on schedules."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import torch
from numpy.random import Generator

from meta_rl.family import Array, Simulator
from meta_rl.memory_plots import memory_plots
from meta_rl.player import Player
from meta_rl.schedules import play_schedule, segments, timeline, tracking_scores
from meta_rl.trials import Sequences, Trials
from transferbench import plots
from transferbench.interfaces import Scores, Video


class Evaluation:
    """`simulator(count)` builds a simulator. `plots` describes the latest call of `scores`."""

    def __init__(self, player: Player, simulator: Callable[[int], Simulator]) -> None:
        self.player, self.family = player, player.family
        self._simulator = cache(simulator)
        self._plots: list[plots.Plot] = []

    def scores(self) -> Scores:
        self._plots = []
        scores = {split: self._score_split(split) for split in self.family.splits}
        return scores | {name: self._score_schedule(name) for name in self.family.schedules}

    def plots(self) -> list[plots.Plot]:
        return [*self._plots, *memory_plots(self.player, self._simulator, self._rng("memory"))]

    def video(self) -> Video:
        """A trial of a source task, and then one of a shifted task."""
        simulator, rng = self._simulator(1), self._rng("video")

        def frames() -> Iterator[Array]:
            for split in (self.family.splits[0], self.family.splits[-1]):
                tasks = self.family.draw_tasks(1, split, rng)
                with self.player.playing(simulator, tasks, rng) as lanes:
                    while len(lanes.live):
                        yield simulator.picture()
                        lanes.step()

        return Video(frames(), simulator.steps_per_second)

    def _rng(self, purpose: str) -> Generator:
        return self.player.trainer.new_rngs(f"evaluation of {purpose}")[0]

    def _score_split(self, split: str) -> dict[str, float]:
        count, rng = self.family.test_trials, self._rng(split)
        tasks = self.family.draw_tasks(count, split, rng)
        trials = self.player.play(self._simulator(count), tasks, rng)
        returns = trials.totals(trials.rewards).mean(axis=1)
        episodes = list(range(1, len(returns) + 1))
        heading = "Return by episode of the trial"
        self._plots.append(plots.curve(heading, split, ("episode", episodes), ("return", returns)))
        earlier = {f"return_episode_{k}": returns[k - 1] for k in episodes[:-1]}
        return {**_last_episode(trials), **earlier, **self._score_guesses(split, trials)}

    def _score_guesses(self, split: str, trials: Trials) -> dict[str, float]:
        """R² of a policy's guess at the task, if it makes one, at the end of each trial."""
        policy, trainer = self.player.policy, self.player.trainer
        with torch.no_grad(), trainer.autocast():
            whole = Sequences(trials.starts, trials.lengths)
            outputs = whole.read_in_order(policy, trainer.tensor(trials.inputs))
        guesses, labels = policy.guess(outputs).cpu().numpy(), self.family.labels(trials.tasks)
        if not guesses.size or not labels.var(axis=0).any():
            return {}
        time = np.arange(self.family.episodes * self.family.horizon)
        errors = np.square(guesses - labels[trials.trial]).sum(axis=1)
        # A trial that has ended keeps its last guess.
        errors = errors[trials.starts + np.minimum(time[:, None], trials.lengths - 1)]
        r2 = 1 - errors.mean(axis=1) / labels.var(axis=0).sum()
        heading = "Identifying held-out tasks"
        self._plots.append(plots.curve(heading, split, ("step of the trial", time), ("R²", r2)))
        return {"r2": r2[-1]}

    def _score_schedule(self, name: str) -> dict[str, float]:
        family, simulator = self.family, self._simulator(self.family.test_trials)
        scores: dict[str, float] = {}
        for suffix in ("", "_memory_reset"):
            trials = play_schedule(self.player, simulator, name, self._rng(name), bool(suffix))
            own = _last_episode(trials)
            if "x_velocity" in trials.info:
                velocity = timeline(trials, trials.info["x_velocity"], family.horizon)
                own |= tracking_scores(family, name, velocity)
            scores |= {metric + suffix: value for metric, value in own.items()}
            if not suffix:
                self._plot_schedule(name, trials, tracked="tracking_error" in own)
        return scores

    def _plot_schedule(self, name: str, trials: Trials, tracked: bool) -> None:
        family, heading = self.family, f"Schedule: {name}"
        steps = ("step", np.arange(family.horizon))
        if "x_velocity" in trials.info:
            velocity = timeline(trials, trials.info["x_velocity"], family.horizon).mean(axis=0)
            dial = np.array([value for value, _ in family.schedules[name]])[segments(family, name)]
            goal = (family.dial_name, dial) if tracked else None
            self._plots.append(plots.curve(heading, "velocity", steps, ("m/s", velocity), goal))
        rewards = timeline(trials, trials.rewards, family.horizon).mean(axis=0)
        for title, values in (("reward", rewards), ("cumulative reward", rewards.cumsum())):
            self._plots.append(plots.curve(heading, title, steps, (title, values)))


def _last_episode(trials: Trials) -> dict[str, float]:
    by_step = {"return": trials.rewards}
    if "distance" in trials.info:
        by_step["distance"] = trials.info["distance"]
    if "fallen" in trials.info:
        by_step["falls"] = trials.info["fallen"] * trials.ended
    scores = {name: trials.totals(values)[-1].mean() for name, values in by_step.items()}
    return {**scores, "unstable_episodes": trials.unstable.sum()}

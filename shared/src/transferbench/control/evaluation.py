"""The evaluator: it plays a task's scenarios with any agent, for all of a trainer's seeds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import count
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from transferbench.control.agent import Agent
from transferbench.control.lanes import Lanes, Transition
from transferbench.control.scenarios import Outputs, Results, Scenario, Tally
from transferbench.control.simulator import Array, Simulator
from transferbench.control.task import ControlTask
from transferbench.errors import UsageError
from transferbench.interfaces import Scores, Video

if TYPE_CHECKING:
    from transferbench.training.trainer import Trainer


class Evaluator:
    """It has simulators of its own, and draws the same random numbers every time.

    Agents see the context only if `told`. `simulator(count)` takes the place of the task's.
    """

    def __init__(
        self,
        task: ControlTask,
        trainer: Trainer,
        *,
        told: bool,
        simulator: Callable[[int], Simulator] | None = None,
    ) -> None:
        self.task, self.told, self._trainer = task, told, trainer
        self._simulator = cache(simulator or task.open_simulator)
        self._latest: list[tuple[Scenario, list[Results]]] = []

    def scores(self, agent: Agent) -> list[Scores]:
        """Each seed's scores, by split and metric."""
        self._latest = [(each, self.play(agent, each)) for each in self.task.scenarios()]
        scores: list[Scores] = [{} for _ in self._trainer.seeds]
        for scenario, by_seed in self._latest:
            for seed_scores, results in zip(scores, by_seed, strict=True):
                for split, metrics in scenario.scores(results).items():
                    seed_scores.setdefault(split, {}).update(metrics)
        return scores

    def outputs(self, index: int) -> Outputs:
        """The details of the `index`-th seed's latest scores."""
        outputs: Outputs = {}
        for scenario, by_seed in self._latest:
            for name, rows in scenario.outputs(by_seed[index]).items():
                outputs.setdefault(name, []).extend(rows)
        return outputs

    def play(self, agent: Agent, scenario: Scenario) -> list[Results]:
        """Each seed's results."""
        rngs = self._trainer.new_rngs(scenario.stream)
        contexts = [scenario.contexts(rng) for rng in rngs]
        lanes = self.lanes(contexts, rngs, scenario)
        ledger = _Ledger(lanes, scenario.traced)
        agent.start(scenario.repeats)
        for time in count():
            if not len(live := lanes.live):
                break
            if time and time in scenario.switches:
                _switch(lanes, scenario, scenario.switches[time])
                if scenario.forgets:
                    agent.forget()
            actions = self._actions(agent, lanes)[live]
            transition = lanes.step(live, actions)
            ledger.add(transition, time, agent.guess())
            lanes.next_episodes(live[transition.ended])
            if np.isnan(actions).any():
                ledger.fail(live[np.isnan(actions).any(axis=1)])
        return [ledger.results(index, raw) for index, raw in enumerate(contexts)]

    def lanes(
        self, contexts: Sequence[Array], rngs: Sequence[Generator], scenario: Scenario | None = None
    ) -> Lanes:
        """Test trials that have just begun, in each seed's raw `contexts`."""
        task, width = self.task, len(contexts[0])
        lanes = Lanes(
            task,
            rngs,
            width,
            told=self.told,
            episodes=scenario.episodes if scenario else None,
            simulator=self._simulator(len(rngs) * width),
        )
        for index, ids in lanes.by_seed(lanes.ids):
            raw, rng = contexts[index], rngs[index]
            lanes.begin(ids, raw)
            shown = scenario.show(raw, rng) if scenario else task.show_contexts(raw, rng, False)
            lanes.show(ids, shown)
        return lanes

    def video(self, agent: Agent) -> Video:
        """A trial in a source context, and then one in a shifted context. It takes one seed."""
        simulator, (rng,) = self._simulator(1), self._trainer.new_rngs("evaluation of video")

        def frames() -> Iterator[Array]:
            for split in (self.task.splits[0], self.task.splits[-1]):
                lanes = self.lanes([self.task.draw_contexts(1, split, rng)], [rng])
                agent.start()
                while len(live := lanes.live):
                    yield simulator.picture()
                    lanes.next_episodes(live[lanes.step(live, self._actions(agent, lanes)).ended])

        return Video(frames(), simulator.steps_per_second)

    def _actions(self, agent: Agent, lanes: Lanes) -> Array:
        actions, shape = np.asarray(agent.act(lanes.view())), lanes.last_actions.shape
        if actions.shape != shape and not (self.task.discrete and actions.shape == shape[:1]):
            raise UsageError(f"the agent must return actions {shape}, not {actions.shape}.")
        return actions


def _switch(lanes: Lanes, scenario: Scenario, context: Array) -> None:
    for index, ids in lanes.by_seed(lanes.live):
        contexts = np.tile(context, (len(ids), 1))
        lanes.simulator.set_contexts(ids, contexts)
        lanes.show(ids, scenario.show(contexts, lanes.rngs[index]))


class _Ledger:
    """Sums up each episode as it is played, since a large grid's steps would not fit in memory."""

    def __init__(self, lanes: Lanes, traced: bool) -> None:
        self._lanes, self._traced = lanes, traced
        shape = (lanes.episodes, len(lanes.ids))
        self._steps = lanes.episodes * lanes.task.horizon
        self._returns, self._unstable = np.zeros(shape), np.zeros(shape[1], int)
        self._info: dict[str, Tally] = defaultdict(
            lambda: Tally(np.zeros(shape), np.zeros(shape), np.full(shape, -np.inf))
        )
        self._traces: dict[str, Array] = defaultdict(lambda: np.zeros((shape[1], self._steps)))
        self._guess_errors = np.zeros(shape[1])
        self._mean_guess_errors: list[Array] = []

    def add(self, transition: Transition, time: int, guesses: Array | None) -> None:
        lanes, ids = self._lanes, transition.ids
        cells = lanes.episode[ids] * len(lanes.ids) + ids  # One flat index is faster than two.
        self._returns.ravel()[cells] += transition.reward
        self._unstable[ids[transition.unstable]] += 1
        info = {name: values for name, values in transition.info.items() if values.ndim == 1}
        for name, values in info.items():
            total, last, highest = (table.ravel() for table in self._info[name])
            total[cells] += values
            last[cells], highest[cells] = values, np.maximum(highest[cells], values)
        if self._traced:
            for name, values in {**info, "reward": transition.reward}.items():
                self._traces[name][ids, time] = values
        if guesses is not None:  # A trial that has ended keeps its last guess.
            self._guess_errors[ids] = np.square(guesses[ids] - lanes.shown[ids]).sum(axis=1)
            self._mean_guess_errors.append(self._guess_errors.reshape(-1, lanes.width).mean(axis=1))

    def fail(self, ids: Array) -> None:
        """End trials whose agent has diverged, with a return that marks its seed as failed."""
        self._returns[:, ids] = np.nan
        self._lanes.episode[ids] = self._lanes.episodes

    def results(self, index: int, contexts: Array) -> Results:
        lanes = self._lanes
        ids = slice(index * lanes.width, (index + 1) * lanes.width)
        info = {
            name: Tally(*(table[:, ids] for table in tally))
            for name, tally in self._info.items()
            if name != "truncated"
        }
        r2, variance = None, lanes.shown[ids].var(axis=0).sum()
        if self._mean_guess_errors and variance:
            errors = np.array(self._mean_guess_errors)[:, index]
            r2 = 1 - np.pad(errors, (0, self._steps - len(errors)), "edge") / variance
        return Results(
            contexts,
            {"return": self._returns[:, ids], **lanes.task.episode_metrics(info)},
            int(self._unstable[ids].sum()),
            r2,
            {name: table[ids] for name, table in self._traces.items()},
        )

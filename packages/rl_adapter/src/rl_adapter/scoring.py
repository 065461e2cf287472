"""The average evaluation reward (AER): a score's mean over a range of contexts."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from transferbench.control.scenarios import Outputs, Results, Scenario
from transferbench.control.simulator import Array
from transferbench.interfaces import Scores

if TYPE_CHECKING:
    from rl_adapter.task import ContextTask

_CONTEXTS_FROM_RANGES = 16


class ContextGrid(Scenario):
    """The training contexts as training shows them, and then the test grid as testing does.

    With `only_split`, it reports just the whole grid's scores, under that name.
    """

    task: ContextTask

    def __init__(self, task: ContextTask, only_split: str = "") -> None:
        super().__init__(task)
        self._only_split = only_split
        source = task.fixed_contexts
        if source is None:
            numbers = np.zeros(_CONTEXTS_FROM_RANGES, int)
            source, _ = task.training_contexts(numbers, np.random.default_rng(0))
        self._source_count = len(source)
        self._grid = np.concatenate([source, task.test_contexts])
        blurred = task.is_blurred(training=True) or task.is_blurred(training=False)
        self._trials = 1 if task.deterministic and not blurred else task.test_episodes
        # Trials in one context share their generated weights, unless each sees it differently.
        self.repeats = 1 if blurred else self._trials

    def contexts(self, rng: Generator) -> Array:
        return np.repeat(self._grid, self._trials, axis=0)

    def show(self, contexts: Array, rng: Generator) -> Array:
        source, test = np.split(contexts, [self._source_count * self._trials])
        show = self.task.show_contexts
        return np.concatenate([show(source, rng, training=True), show(test, rng, training=False)])

    def scores(self, results: Results) -> Scores:
        scores: Scores = {}
        for name, values in self._by_context(results).items():
            source, grid = np.split(values, [self._source_count])
            metric = "aer" + name.removeprefix("return") if name.startswith("return") else name
            for split, value in {"source": source.mean(), **grid_splits(self.task, grid)}.items():
                scores.setdefault(split, {})[metric] = value
        if results.r2 is not None:
            scores["all"]["r2"] = results.r2[-1]
        return {self._only_split: scores["all"]} if self._only_split else scores

    def outputs(self, results: Results) -> Outputs:
        if self._only_split:
            return {}
        by_context = self._by_context(results)
        rows = [
            {
                "set": "train" if place < self._source_count else "test",
                "context": dict(zip(self.task.variables, context, strict=True)),
                **{name: float(values[place]) for name, values in by_context.items()},
            }
            for place, context in enumerate(self._grid.tolist())
        ]
        return {"contexts": rows}

    def _by_context(self, results: Results) -> dict[str, Array]:
        by_trial = results.by_trial().items()
        return {name: values.reshape(-1, self._trials).mean(axis=1) for name, values in by_trial}


def area_mean(values: Array, axes: list[Array]) -> float:
    """The integral over a grid, divided by the grid's extent. Axes of one point drop out.

    An evenly spaced axis takes Simpson's rule, as in the paper. On an uneven one that rule can give
    a point a negative weight, so that a better return there would lower the score. Such an axis
    takes the trapezoid rule, whose weights are always positive.
    """
    from scipy.integrate import simpson, trapezoid  # Here, since `list` imports this module.

    values = values.reshape([len(axis) for axis in axes])
    for axis in axes:
        gaps = np.diff(axis)
        rule = simpson if np.allclose(gaps, gaps[:1], rtol=1e-3, atol=0) else trapezoid
        values = values[0] if len(axis) == 1 else rule(values, x=axis, axis=0) / np.ptp(axis)
    return float(values)


def grid_splits(task: ContextTask, values: Array) -> dict[str, float]:
    """Reduce a value for each of `task.test_contexts` to one for each split that has contexts.

    `all` is the area mean, and `shifted` the plain mean over contexts not trained on. Where one
    variable varies, `interpolation` is the area mean strictly inside the training range, and
    `extrapolation` the average of the tails' area means. Otherwise both are plain means.
    """
    contexts, axes = task.test_contexts, [np.array(axis) for axis in task.test_axes]
    trained = np.transpose(task.train_ranges) if task.train_ranges else task.listed_contexts
    low, high = trained.min(axis=0), trained.max(axis=0)
    outside = ((contexts < low) | (contexts > high)).any(axis=1)
    seen = task.is_trained_on(contexts)
    varying = [index for index, axis in enumerate(axes) if len(axis) > 1]

    parts = {"shifted": [values[~seen].mean()] if not seen.all() else []}
    if len(varying) == 1:
        (index,) = varying
        axis = axes[index]
        segments = {
            "interpolation": [(axis > low[index]) & (axis < high[index])],
            "extrapolation": [axis < low[index], axis > high[index]],
        }
        for split, masks in segments.items():
            parts[split] = [area_mean(values[mask], [axis[mask]]) for mask in masks if mask.any()]
    else:
        for split, mask in {"interpolation": ~outside & ~seen, "extrapolation": outside}.items():
            parts[split] = [values[mask].mean()] if mask.any() else []
    means = {split: float(np.mean(terms)) for split, terms in parts.items() if terms}
    return {"all": area_mean(values, axes), **means}

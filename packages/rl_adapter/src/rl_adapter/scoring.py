"""The average evaluation reward (AER): a score's mean over a range of contexts."""

import numpy as np
from scipy.integrate import simpson, trapezoid

from rl_adapter.task import Array, ContextTask


def area_mean(values: Array, axes: list[Array]) -> float:
    """The integral over a grid, divided by the grid's extent. Axes of one point drop out.

    An evenly spaced axis takes Simpson's rule, as in the paper. On an uneven one that rule can give
    a point a negative weight, so that a better return there would lower the score. Such an axis
    takes the trapezoid rule, whose weights are always positive.
    """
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
    ranged = task.train_ranges is not None
    trained = np.transpose(task.train_ranges) if task.train_ranges else task.listed_contexts
    low, high = trained.min(axis=0), trained.max(axis=0)
    outside = ((contexts < low) | (contexts > high)).any(axis=1)
    seen = ~outside if ranged else np.isclose(contexts[:, None], trained).all(axis=2).any(axis=1)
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
    means = {split: float(np.mean(own)) for split, own in parts.items() if own}
    return {"all": area_mean(values, axes), **means}

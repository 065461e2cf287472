"""Generalised advantage estimation (Schulman et al., 2016). Time is the first axis."""

import numpy as np

from transferbench.control.simulator import Array


def estimate_advantages(
    rewards: Array, values: Array, stops: Array, final_values: Array, gamma: float, lam: float
) -> Array:
    """A return runs until a step of `stops`, and is worth that step's `final_values` beyond it.

    The last step must be one of `stops`.
    """
    next_values = np.where(stops, final_values, np.roll(values, -1, axis=0))
    return discounted_sums(rewards + gamma * next_values - values, gamma * lam * ~stops)


def discounted_sums(terms: Array, discounts: Array) -> Array:
    """`sums[t] = terms[t] + discounts[t] * sums[t + 1]`."""
    # Over one long axis, Python's floats are several times faster than NumPy's.
    steps = (terms.tolist(), discounts.tolist()) if terms.ndim == 1 else (terms, discounts)
    sums, total = [], 0.0
    for term, discount in zip(steps[0][::-1], steps[1][::-1], strict=True):
        total = term + discount * total
        sums.append(total)
    return np.array(sums[::-1])

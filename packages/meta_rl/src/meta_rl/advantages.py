"""Generalised advantage estimation (Schulman et al., 2016) over steps laid end to end."""

import numpy as np

from transferbench.control.simulator import Array


def estimate_advantages(
    rewards: Array, values: Array, stops: Array, final_values: Array, gamma: float, lam: float
) -> Array:
    """A return runs until a step of `stops`, and is worth that step's `final_values` beyond it."""
    following = np.where(stops, final_values, np.roll(values, -1))
    return discounted_sums(rewards + gamma * following - values, gamma * lam * ~stops)


def discounted_sums(terms: Array, discounts: Array) -> Array:
    """`sums[t] = terms[t] + discounts[t] * sums[t + 1]`."""
    sums, total = [], 0.0
    for term, discount in zip(terms[::-1].tolist(), discounts[::-1].tolist(), strict=True):
        total = term + discount * total
        sums.append(total)
    return np.array(sums[::-1])

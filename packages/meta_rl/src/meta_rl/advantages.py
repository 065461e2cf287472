"""Generalised advantage estimation (Schulman et al., 2016) over padded trials."""

import numpy as np

from meta_rl.family import Array


def trial_advantages(rewards: Array, values: Array, live: Array, gamma: float, lam: float) -> Array:
    """For the return of the whole trial: only its last step has no successor."""
    goes_on = _shifted(live)
    errors = (rewards + gamma * goes_on * _shifted(values) - values) * live
    return discounted_sums(errors, gamma * lam * goes_on)


def episode_advantages(
    rewards: Array,
    values: Array,
    follower_values: Array,
    *,
    live: Array,
    ended: Array,
    terminated: Array,
    gamma: float,
    lam: float,
) -> Array:
    """For each episode's own return. A time-out bootstraps from the state before the reset."""
    errors = (rewards + gamma * ~terminated * follower_values - values) * live
    return discounted_sums(errors, gamma * lam * ~ended)


def discounted_sums(terms: Array, discounts: Array) -> Array:
    """`sums[t] = terms[t] + discounts[t] * sums[t + 1]`, along the first axis."""
    sums = np.array(terms, dtype=float)
    for t in reversed(range(len(sums) - 1)):
        sums[t] += discounts[t] * sums[t + 1]
    return sums


def _shifted(values: Array) -> Array:
    return np.concatenate([values[1:], np.zeros_like(values[:1])])

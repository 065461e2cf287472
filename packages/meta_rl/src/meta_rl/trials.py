"""Played trials, stored end to end without padding, and their way through a recurrent network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor

from meta_rl.networks import map_memory
from transferbench.control import ControlTask
from transferbench.control.simulator import Array

CLOCK_SIZE = 2
# A call to a small recurrent network costs about as much as this many rows within one.
_ROWS_PER_CALL = 256

Network = Callable[[Tensor, Any], tuple[Tensor, Any]]
"""Takes `[time, trials, size]` and a memory, and returns its outputs and its memory after them."""


def clock_inputs(age: Array, episode: Array, task: ControlTask) -> Array:
    """What only the critic reads: the share of the episode, and of the trial's episodes, gone."""
    return np.column_stack([age / task.horizon, episode / task.episodes])


def input_sizes(family: ControlTask) -> tuple[int, int, int, int]:
    """The sizes of a policy's inputs: state, last action, last reward and last done."""
    return family.observation_size, family.action_size, 1, 1


@dataclass
class Trials:
    """A row for each step, trial after trial. `contexts` has a row for each trial, as it is shown.

    `inputs` are as the policy saw them, and `unscaled_inputs` is their state and reward before
    scaling. `clock` holds the `clock_inputs`. For each of `timeouts`, `final_inputs` has those
    that would have come next if the episode had gone on.
    """

    contexts: Array
    trial: Array
    episode: Array
    inputs: Array
    unscaled_inputs: Array
    clock: Array
    actions: Array
    rewards: Array
    ended: Array
    terminated: Array
    unstable: Array
    final_inputs: Array

    @cached_property
    def lengths(self) -> Array:
        return np.bincount(self.trial)

    @cached_property
    def starts(self) -> Array:
        return self.lengths.cumsum() - self.lengths

    @property
    def last(self) -> Array:
        """Whether each step is the last of its trial."""
        return np.diff(self.trial, append=-1) != 0

    @property
    def timeouts(self) -> Array:
        return np.flatnonzero(self.ended & ~self.terminated)

    def totals(self, values: Array) -> Array:
        """The sum of a value over each episode, `[episodes, trials]`."""
        totals = np.zeros((self.episode.max() + 1, len(self.contexts)))
        np.add.at(totals, (self.episode, self.trial), values)
        return totals


class Sequences:
    """Runs of consecutive rows, each of which a network reads by itself: all, or those `chosen`.

    Runs of similar length are padded into one block, so that fused kernels apply and short trials
    cost little. Padding comes after a run's end, where it cannot reach a real step's memory.
    `rows` lists the real steps in the order that `read` returns them.
    """

    def __init__(self, starts: Array, lengths: Array, chosen: Array | None = None) -> None:
        self._blocks: list[tuple[Array, Array, Array]] = []
        chosen = np.arange(len(starts)) if chosen is None else chosen
        left = chosen[np.argsort(-lengths[chosen], kind="stable")]
        while len(left):
            time = np.arange(lengths[left[0]])[:, None]
            is_similar = 2 * lengths[left] > len(time)
            padding = (len(time) - lengths[left][~is_similar]).sum()
            count = len(left) if padding <= _ROWS_PER_CALL else np.count_nonzero(is_similar)
            runs, left = left[:count], left[count:]
            rows = starts[runs] + np.minimum(time, lengths[runs] - 1)
            self._blocks.append((runs, rows, np.flatnonzero(time < lengths[runs])))
        self.rows: Array = np.concatenate([rows.ravel()[real] for _, rows, real in self._blocks])

    def read(self, network: Network, inputs: Tensor, memory: Any = None) -> Tensor:
        """`memory` is that with which each of all the runs begins, or `None` for zeros."""
        outputs = []
        for runs, rows, real in self._blocks:
            opening = map_memory(itemgetter((..., runs, slice(None))), memory)
            block = _rows_of(inputs, rows.ravel()).view(*rows.shape, -1)
            outputs.append(_rows_of(network(block, opening)[0].flatten(0, 1), real))
        return torch.cat(outputs)

    def read_in_order(self, network: Network, inputs: Tensor, memory: Any = None) -> Tensor:
        """`read`, sorted by row."""
        return _rows_of(self.read(network, inputs, memory), np.argsort(self.rows))


def _rows_of(values: Tensor, rows: Array) -> Tensor:
    """`values[rows]`, several times faster in both passes."""
    return values.index_select(0, torch.as_tensor(rows, device=values.device))

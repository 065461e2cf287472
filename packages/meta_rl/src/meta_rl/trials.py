"""Played trials, stored end to end without padding, and their way through a recurrent network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from transferbench.control import ControlTask
from transferbench.control.simulator import Array

CLOCK_SIZE = 2


def input_sizes(family: ControlTask) -> tuple[int, int, int, int]:
    """The sizes of a policy's inputs: state, last action, last reward and last done."""
    return family.observation_size, family.action_size, 1, 1


@dataclass
class Trials:
    """A row for each step, trial after trial. `contexts` has a row for each trial, as it is shown.

    `inputs` are as the policy saw them, and `unscaled_inputs` is their state and reward before
    scaling. `clock` is the share of the episode, and of the trial's episodes, gone. For each of
    `timeouts`, `final_inputs` has those that would have come next if the episode had gone on.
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
    """Runs of consecutive rows, each of which a network reads from an empty memory.

    Runs of similar length are padded into one block, so that fused kernels apply and short trials
    cost little. Padding comes after a run's end, where it cannot reach a real step's memory.
    `rows` lists the real steps in the order that `read` returns them.
    """

    def __init__(self, starts: Array, lengths: Array) -> None:
        self._blocks: list[tuple[Array, Array]] = []
        left = np.argsort(-lengths, kind="stable")
        while len(left):
            time = np.arange(lengths[left[0]])[:, None]
            block, left = np.split(left, [np.count_nonzero(2 * lengths[left] > len(time))])
            rows = starts[block] + np.minimum(time, lengths[block] - 1)
            self._blocks.append((rows, np.flatnonzero(time < lengths[block])))
        self.rows: Array = np.concatenate([rows.ravel()[real] for rows, real in self._blocks])

    def read(self, network: Callable[[Tensor], tuple[Tensor, Any]], inputs: Tensor) -> Tensor:
        """`network` takes `[time, trials, size]`, and returns outputs and its memory."""
        return torch.cat(
            [network(inputs[rows])[0].flatten(0, 1)[real] for rows, real in self._blocks]
        )

    def read_in_order(
        self, network: Callable[[Tensor], tuple[Tensor, Any]], inputs: Tensor
    ) -> Tensor:
        """`read`, sorted by row."""
        return self.read(network, inputs)[np.argsort(self.rows)]

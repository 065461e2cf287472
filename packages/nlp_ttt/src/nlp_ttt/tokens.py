"""Texts as token ids, which is all that a test-time method sees of them."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

IGNORED = -100

Text = tuple[str, ...]
"""One segment or a pair of them. In a problem that tags words, the words."""


class Tokens(NamedTuple):
    """One input. `ordinary` lists the positions that may be masked, and `words` those at which a
    head with an output for each token is read.

    The arrays describe the first window, and a long text has `further` ones. For a question,
    `offsets` holds the characters of `passage` at which each of `words` starts and stops.
    """

    ids: NDArray[Any]
    segments: NDArray[Any]
    ordinary: NDArray[Any]
    words: NDArray[Any]
    truncated: bool
    further: tuple["Tokens", ...] = ()
    offsets: NDArray[Any] = np.zeros((0, 2), int)
    passage: str = ""

    @classmethod
    def of(cls, windows: Sequence["Tokens"]) -> "Tokens":
        return windows[0]._replace(further=tuple(windows[1:]))

    @property
    def windows(self) -> tuple["Tokens", ...]:
        return (self._replace(further=()), *self.further) if self.further else (self,)

    @property
    def size(self) -> int:
        """The tokens in all of its windows."""
        return sum(len(window.ids) for window in self.windows)

    def any_window(self, rng: Generator) -> "Tokens":
        """An input of one window draws nothing from `rng`."""
        return self.windows[rng.integers(len(self.windows))] if self.further else self


class Masked(NamedTuple):
    """Corrupted inputs, and for each group of them, what the MLM head must recover.

    `positions` index the flattened tokens. They and `targets` are `[groups, selected]`, with
    `IGNORED` as the target of padding.
    """

    inputs: dict[str, Tensor]
    positions: Tensor
    targets: Tensor


def swapped(tokens: Tokens) -> Tokens:
    """A pair with its texts in the other order. A single text or a question stays as it is."""
    if tokens.passage:
        return tokens
    if tokens.further:
        return Tokens.of(list(map(swapped, tokens.windows)))
    places = tokens.ordinary
    gaps = np.flatnonzero(np.diff(places) > 1)  # Special tokens stand between the texts.
    if not len(gaps):
        return tokens
    edges = (places[0], places[gaps[0]] + 1, places[gaps[0] + 1], places[-1] + 1)
    head, first, middle, second, tail = np.split(np.arange(len(tokens.ids)), edges)
    order = np.concatenate([head, second, middle, first, tail])
    # The texts trade places, but each place keeps its segment.
    as_first, as_second = np.full_like(second, first[0]), np.full_like(first, second[0])
    return tokens._replace(
        ids=tokens.ids[order],
        segments=tokens.segments[np.concatenate([head, as_first, middle, as_second, tail])],
        ordinary=np.flatnonzero(np.isin(order, places)),
    )


def content_rng(seed: int, tokens: Tokens) -> Generator:
    """A generator that depends on an input, and not on its place in a stream or a batch."""
    return np.random.default_rng([seed, zlib.crc32(tokens.ids.astype("<i8").tobytes())])


def length_batches(lengths: Sequence[int], most_tokens: int) -> Iterator[list[int]]:
    """Indices, in batches of like length that hold at most `most_tokens` if padded."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1) * lengths[index] > most_tokens:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch

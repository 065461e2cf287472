"""Texts as token ids: padded for prediction, and corrupted for masked language modelling."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from transformers import AutoTokenizer

from nlp_ttt.task import TextTask

IGNORED = -100
_SELECTED_SHARE = 0.15
_HIDDEN_SHARE, _REPLACED_SHARE = 0.8, 0.1


class Tokens(NamedTuple):
    """One input. `ordinary` lists the positions that may be masked."""

    ids: NDArray[Any]
    segments: NDArray[Any]
    ordinary: NDArray[Any]
    truncated: bool


class Masked(NamedTuple):
    """Corrupted inputs, and for each group of them, what the MLM head must recover.

    `positions` index the flattened tokens. They and `targets` are `[groups, selected]`, with
    `IGNORED` as the target of padding.
    """

    inputs: dict[str, Tensor]
    positions: Tensor
    targets: Tensor


class Tokenizer:
    def __init__(self, task: TextTask, device: torch.device) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(task.pretrained.folder)
        self._max_length, self._device = task.max_length, device
        self._has_segments = "token_type_ids" in self._tokenizer.model_input_names

    def encode(self, texts: Sequence[tuple[str, ...]]) -> list[Tokens]:
        batch = self._tokenizer(
            *map(list, zip(*texts, strict=True)),
            truncation=True,
            max_length=self._max_length,
            split_special_tokens=True,  # A text that says "[MASK]" is only text.
        )
        return [
            Tokens(
                np.array(own.ids),
                np.array(own.type_ids),
                np.flatnonzero(np.logical_not(own.special_tokens_mask)),
                bool(own.overflowing),
            )
            for own in batch.encodings
        ]

    def pad(self, inputs: Sequence[Tokens]) -> dict[str, Tensor]:
        """The keyword arguments of a model."""
        columns = {
            "input_ids": _padded([own.ids for own in inputs], self._tokenizer.pad_token_id),
            "attention_mask": _padded([np.ones_like(own.ids) for own in inputs], 0),
        }
        if self._has_segments:
            columns["token_type_ids"] = _padded([own.segments for own in inputs], 0)
        return {name: self._tensor(values) for name, values in columns.items()}

    def mask(self, groups: Sequence[Sequence[Tokens]], rngs: Sequence[Generator]) -> Masked:
        """Corrupt every input as BERT does, each group with a generator of its own."""
        length = max(len(own.ids) for group in groups for own in group)
        corrupted: list[Tokens] = []
        positions, targets = [], []
        for group, rng in zip(groups, rngs, strict=True):
            own_positions, own_targets = [], []
            for own in group:
                ids, chosen = self._corrupt(own, rng)
                own_positions.append(len(corrupted) * length + chosen)
                own_targets.append(own.ids[chosen])
                corrupted.append(own._replace(ids=ids))
            positions.append(np.concatenate(own_positions))
            targets.append(np.concatenate(own_targets))
        wanted = (_padded(positions, 0), _padded(targets, IGNORED))
        return Masked(self.pad(corrupted), *map(self._tensor, wanted))

    def _corrupt(self, tokens: Tokens, rng: Generator) -> tuple[NDArray[Any], NDArray[Any]]:
        count = max(1, round(_SELECTED_SHARE * len(tokens.ordinary)))
        chosen = rng.permutation(tokens.ordinary)[:count]
        ids, draws = tokens.ids.copy(), rng.random(len(chosen))
        replaced = chosen[draws >= 1 - _REPLACED_SHARE]
        ids[chosen[draws < _HIDDEN_SHARE]] = self._tokenizer.mask_token_id
        ids[replaced] = rng.integers(self._tokenizer.vocab_size, size=len(replaced))
        return ids, chosen

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.as_tensor(values, device=self._device)


def content_rng(seed: int, tokens: Tokens) -> Generator:
    """A generator that depends on an input, and not on its place in a stream or a batch."""
    return np.random.default_rng([seed, zlib.crc32(tokens.ids.astype("<i8").tobytes())])


def length_batches(inputs: Sequence[Tokens], most_tokens: int) -> Iterator[list[int]]:
    """Indices of `inputs`, in batches of like length that hold at most `most_tokens` if padded."""
    batch: list[int] = []
    for index in sorted(range(len(inputs)), key=lambda index: len(inputs[index].ids)):
        if batch and (len(batch) + 1) * len(inputs[index].ids) > most_tokens:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def _padded(rows: Sequence[NDArray[Any]], filler: int) -> NDArray[Any]:
    table = np.full((len(rows), max(map(len, rows))), filler, dtype=np.int64)
    for own, row in zip(table, rows, strict=True):
        own[: len(row)] = row
    return table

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

from nlp_ttt.pretrained import Pretrained

IGNORED = -100
_SELECTED_SHARE = 0.15
_HIDDEN_SHARE, _REPLACED_SHARE = 0.8, 0.1
_TEXTS_AT_ONCE = 64  # An encoding holds all of a long text, even the part that is cut off.

Text = tuple[str, ...]
"""One segment or a pair of them. In a problem that tags words, the words."""


class Tokens(NamedTuple):
    """One input. `ordinary` lists the positions that may be masked, `words` where words begin."""

    ids: NDArray[Any]
    segments: NDArray[Any]
    ordinary: NDArray[Any]
    words: NDArray[Any]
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
    def __init__(
        self,
        pretrained: Pretrained,
        max_length: int,
        by_word: bool,
        device: torch.device | str = "cpu",
    ) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(pretrained.folder, add_prefix_space=by_word)
        self._max_length, self._by_word, self._device = max_length, by_word, device
        self._has_segments = "token_type_ids" in self._tokenizer.model_input_names

    def encode(self, texts: Sequence[Text]) -> list[Tokens]:
        return [
            Tokens(
                np.array(encoding.ids, np.int32),
                np.array(encoding.type_ids, np.int8),
                np.flatnonzero(np.logical_not(encoding.special_tokens_mask)),
                _word_starts(encoding.word_ids if self._by_word else []),
                bool(encoding.overflowing),
            )
            for encoding in self._encodings(texts, truncation=True, max_length=self._max_length)
        ]

    def cuts(self, sentences: Sequence[Text]) -> list[list[int]]:
        """For each sentence, the word at which each piece that fits begins, and then its length."""
        room, found = self._max_length - self._tokenizer.num_special_tokens_to_add(), []
        for encoding in self._encodings(sentences, add_special_tokens=False, verbose=False):
            cuts, used = [0], 0
            for word, size in enumerate(sizes := np.bincount(encoding.word_ids).tolist()):
                if used and used + size > room:
                    cuts.append(word)
                    used = 0
                used += size
            found.append([*cuts, len(sizes)])
        return found

    def _encodings(self, texts: Sequence[Text], **options: Any) -> Iterator[Any]:
        options["split_special_tokens"] = True  # A text that says "[MASK]" is only text.
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            part = texts[start : start + _TEXTS_AT_ONCE]
            if self._by_word:
                words = self._visible(part)
                yield from self._tokenizer(words, is_split_into_words=True, **options).encodings
            else:
                yield from self._tokenizer(*map(list, zip(*part, strict=True)), **options).encodings

    def _visible(self, sentences: Sequence[Text]) -> list[list[str]]:
        """A word of control characters has no token to carry its tag, so it reads as `?`."""
        odd = {word for words in sentences for word in words if not word.isalnum()}
        blank = {word for word in odd if not self._tokenizer.tokenize(word)}
        return [["?" if word in blank else word for word in words] for words in sentences]

    def pad(self, inputs: Sequence[Tokens]) -> dict[str, Tensor]:
        """The keyword arguments of a model."""
        columns = {
            "input_ids": _padded([tokens.ids for tokens in inputs], self._tokenizer.pad_token_id),
            "attention_mask": _padded([np.ones_like(tokens.ids) for tokens in inputs], 0),
        }
        if self._has_segments:
            columns["token_type_ids"] = _padded([tokens.segments for tokens in inputs], 0)
        return {name: self._tensor(values) for name, values in columns.items()}

    def mask(self, groups: Sequence[Sequence[Tokens]], rngs: Sequence[Generator]) -> Masked:
        """Corrupt every input as BERT does, each group with a generator of its own."""
        length = max(len(tokens.ids) for group in groups for tokens in group)
        corrupted: list[Tokens] = []
        positions, targets = [], []
        for group, rng in zip(groups, rngs, strict=True):
            group_positions, group_targets = [], []
            for tokens in group:
                changed, chosen = self.corrupt(tokens, rng)
                group_positions.append(len(corrupted) * length + chosen)
                group_targets.append(tokens.ids[chosen])
                corrupted.append(changed)
            positions.append(np.concatenate(group_positions))
            targets.append(np.concatenate(group_targets))
        wanted = (_padded(positions, 0), _padded(targets, IGNORED))
        return Masked(self.pad(corrupted), *map(self._tensor, wanted))

    def corrupt(self, tokens: Tokens, rng: Generator) -> tuple[Tokens, NDArray[Any]]:
        """One masking of an input, and the positions that it selected."""
        count = max(1, round(_SELECTED_SHARE * len(tokens.ordinary)))
        chosen = rng.permutation(tokens.ordinary)[:count]
        ids, draws = tokens.ids.copy(), rng.random(len(chosen))
        replaced = chosen[draws >= 1 - _REPLACED_SHARE]
        ids[chosen[draws < _HIDDEN_SHARE]] = self._tokenizer.mask_token_id
        ids[replaced] = rng.integers(self._tokenizer.vocab_size, size=len(replaced))
        return tokens._replace(ids=ids), chosen

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.as_tensor(values, device=self._device)


def swapped(tokens: Tokens) -> Tokens:
    """A pair with its texts in the other order. A single text stays as it is."""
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


def _word_starts(word_ids: list[int | None]) -> NDArray[Any]:
    pairs = enumerate(zip([None, *word_ids], word_ids, strict=False))
    return np.array([place for place, (last, word) in pairs if word not in (None, last)], int)


def _padded(rows: Sequence[NDArray[Any]], filler: int) -> NDArray[Any]:
    table = np.full((len(rows), max(map(len, rows))), filler, dtype=np.int64)
    for padded, row in zip(table, rows, strict=True):
        padded[: len(row)] = row
    return table

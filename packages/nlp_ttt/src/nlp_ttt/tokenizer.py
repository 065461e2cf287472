"""Turns texts into token ids: cut to fit the model, padded, and corrupted for the MLM loss."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from nlp_ttt.pretrained import Pretrained
from nlp_ttt.problems import Problem, Questions
from nlp_ttt.tokens import IGNORED, Masked, Text, Tokens

_SELECTED_SHARE = 0.15
_HIDDEN_SHARE, _REPLACED_SHARE = 0.8, 0.1
_OVERLAP_SHARE = 1 / 3  # Of a window's sliding text, with the window before it.
_TEXTS_AT_ONCE = 64  # An encoding holds all of a long text, even the part that is cut off.


class Tokenizer:
    """A text to classify or to rate is read in at most `windows` windows of `max_length` tokens."""

    def __init__(
        self,
        pretrained: Pretrained,
        problem: Problem,
        max_length: int,
        windows: int = 1,
        device: torch.device | str = "cpu",
    ) -> None:
        self._tokenizer = pretrained.tokenizer(problem.by_word)
        self._problem, self._max_length, self._most_windows = problem, max_length, windows
        self._padding, self._device = pretrained.padding_id, device
        self._has_segments = "token_type_ids" in self._tokenizer.model_input_names
        self._word_prefix = " " if problem.by_word and _glues_words(self._tokenizer) else ""

    @property
    def subwords(self) -> Any:
        """The model's tokenizer, as transformers loads it."""
        return self._tokenizer

    @property
    def can_mask(self) -> bool:
        return self._tokenizer.mask_token_id is not None

    def encode(self, texts: Sequence[Text]) -> list[Tokens]:
        problem = self._problem
        if problem.is_causal:
            return list(map(self._continuation, self._encodings(texts, add_special_tokens=False)))
        if isinstance(problem, Questions):
            return list(map(self._question, self._encodings(texts), texts))
        if self._most_windows > 1 and not problem.by_word:
            return list(map(self._long_text, self._encodings(texts)))
        return [
            _tokens(encoding)._replace(
                words=_word_starts(encoding.word_ids if problem.by_word else []),
                truncated=bool(encoding.overflowing),
            )
            for encoding in self._encodings(texts, truncation=True, max_length=self._max_length)
        ]

    def pieces(self, texts: Sequence[Text]) -> list[list[Text]]:
        """Where every token is scored, none may be truncated, so a long text is cut up."""
        if not self._problem.scores_every_token:
            return [[text] for text in texts]
        cut = self._sentence_pieces if self._problem.by_word else self._document_pieces
        return list(map(cut, self._encodings(texts, add_special_tokens=False), texts))

    def unknown_share(self, inputs: Sequence[Tokens]) -> float:
        """The share of the ordinary tokens that stand for something outside the vocabulary."""
        ids = [window.ids[window.ordinary] for tokens in inputs for window in tokens.windows]
        unknown = sum(np.count_nonzero(row == self._tokenizer.unk_token_id) for row in ids)
        return float(unknown / max(1, sum(map(len, ids))))

    def pad(self, inputs: Sequence[Tokens]) -> dict[str, Tensor]:
        """The keyword arguments of a model, with one row for each input's first window."""
        columns = {
            "input_ids": _padded([tokens.ids for tokens in inputs], self._padding),
            "attention_mask": _padded([np.ones_like(tokens.ids) for tokens in inputs], 0),
        }
        if self._has_segments:
            columns["token_type_ids"] = _padded([tokens.segments for tokens in inputs], 0)
        return {name: self._tensor(values) for name, values in columns.items()}

    def mask(self, groups: Sequence[Sequence[Tokens]], rngs: Sequence[Generator]) -> Masked:
        """Corrupt every input as BERT does, each group with its generator.

        An input of several windows lends one at random, so that a long text costs no more.
        """
        groups = [
            [tokens.any_window(rng) for tokens in group]
            for group, rng in zip(groups, rngs, strict=True)
        ]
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
        """One masking of an input's first window, and the positions that it selected."""
        count = max(1, round(_SELECTED_SHARE * len(tokens.ordinary)))
        chosen = rng.permutation(tokens.ordinary)[:count]
        ids, draws = tokens.ids.copy(), rng.random(len(chosen))
        replaced = chosen[draws >= 1 - _REPLACED_SHARE]
        ids[chosen[draws < _HIDDEN_SHARE]] = self._tokenizer.mask_token_id
        ids[replaced] = rng.integers(self._tokenizer.vocab_size, size=len(replaced))
        return tokens._replace(ids=ids), chosen

    def _encodings(self, texts: Sequence[Text], **options: Any) -> Iterator[Any]:
        options["split_special_tokens"] = True  # A text that says "[MASK]" is only text.
        options["verbose"] = False  # A text that is too long for the model is cut here.
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            part = texts[start : start + _TEXTS_AT_ONCE]
            if self._problem.by_word:
                words = self._visible(part)
                yield from self._tokenizer(words, is_split_into_words=True, **options).encodings
            else:
                yield from self._tokenizer(*map(list, zip(*part, strict=True)), **options).encodings

    def _visible(self, sentences: Sequence[Text]) -> list[list[str]]:
        """A word of control characters has no token to carry its tag, so it reads as `?`."""
        odd = {word for words in sentences for word in words if not word.isalnum()}
        blank = {word for word in odd if not self._tokenizer.tokenize(word)}
        return [
            [self._word_prefix + ("?" if word in blank else word) for word in words]
            for words in sentences
        ]

    def _long_text(self, encoding: Any) -> Tokens:
        """Of a pair, the longer text slides."""
        whole, sides = _tokens(encoding), encoding.sequence_ids
        kept = self._window_positions(sides, sliding=max((0, 1), key=sides.count))
        kept = kept[: self._most_windows]
        first = Tokens.of([_window(whole, positions) for positions in kept])
        return first._replace(truncated=len(np.unique(np.concatenate(kept))) < len(whole.ids))

    def _question(self, encoding: Any, text: Text) -> Tokens:
        """The passage slides, to its end. `words` are the positions where an answer may lie."""
        whole, sides, offsets = _tokens(encoding), encoding.sequence_ids, np.array(encoding.offsets)
        in_passage, windows = np.equal(sides, 1), []
        for positions in (kept := self._window_positions(sides, sliding=1)):
            words = np.flatnonzero(in_passage[positions])
            window = _window(whole, positions)
            windows.append(window._replace(words=words, offsets=offsets[positions[words]]))
        truncated = len(np.unique(np.concatenate(kept))) < len(whole.ids)
        return Tokens.of(windows)._replace(passage=text[1], truncated=truncated)

    def _window_positions(self, sides: list[int | None], sliding: int) -> list[NDArray[Any]]:
        """The positions that each window keeps: the special tokens, a stretch of the text numbered
        `sliding`, and the other text, which is truncated if it would take over half of the room."""
        special, moving, fixed = (
            np.flatnonzero(np.equal(sides, side))  # type: ignore[arg-type]
            for side in (None, sliding, 1 - sliding)
        )
        room = self._max_length - len(special)
        fixed = fixed[: max(room // 2, room - len(moving))]
        size = room - len(fixed)
        overlap = int(_OVERLAP_SHARE * size)
        return [
            np.sort(np.concatenate([special, fixed, moving[start : start + size]]))
            for start in range(0, max(1, len(moving) - overlap), max(1, size - overlap))
        ]

    def _continuation(self, encoding: Any) -> Tokens:
        """A start token comes first, so that the text's first token is predicted too.

        `words` are the positions that have a next token. A piece of a document fills one window,
        unless it takes more tokens alone than it did in its place.
        """
        tokenizer, ids, room = self._tokenizer, encoding.ids, self._max_length - 1
        opening = tokenizer.bos_token_id
        if opening is None:
            opening = self._padding if tokenizer.eos_token_id is None else tokenizer.eos_token_id
        windows = []
        for start in range(0, max(1, len(ids)), room):
            row = np.array([opening, *ids[start : start + room]], np.int32)
            places = np.arange(len(row))
            windows.append(Tokens(row, np.zeros_like(row), places[1:], places[:-1], False))
        return Tokens.of(windows)

    def _sentence_pieces(self, encoding: Any, words: Text) -> list[Text]:
        room = self._max_length - self._tokenizer.num_special_tokens_to_add()
        cuts, used = [0], 0
        for word, size in enumerate(np.bincount(encoding.word_ids).tolist()):
            if used and used + size > room:
                cuts.append(word)
                used = 0
            used += size
        return [words[start:stop] for start, stop in pairwise([*cuts, len(words)])]

    def _document_pieces(self, encoding: Any, text: Text) -> list[Text]:
        """Cut before a word, unless one word is too long. No character is lost or repeated."""
        (document,), room, offsets = text, self._max_length - 1, encoding.offsets
        starts = [0, *_word_starts(encoding.word_ids).tolist()]
        cuts, token = {0, len(document)}, 0
        while token + room < len(offsets):
            last_word = starts[bisect_right(starts, token + room) - 1]
            token = last_word if last_word > token else token + room
            cuts.add(offsets[token - 1][1])
        return [(document[start:stop],) for start, stop in pairwise(sorted(cuts))]

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.as_tensor(values, device=self._device)


def _glues_words(tokenizer: Any) -> bool:
    """Whether it reads a list of words as if no space stood between them, as ModernBERT's does."""
    encode = partial(tokenizer.encode, add_special_tokens=False)
    return encode(["a", "a"], is_split_into_words=True) != encode("a a")


def _tokens(encoding: Any) -> Tokens:
    return Tokens(
        np.array(encoding.ids, np.int32),
        np.array(encoding.type_ids, np.int8),
        np.flatnonzero(np.logical_not(encoding.special_tokens_mask)),
        words=np.zeros(0, int),
        truncated=False,
    )


def _window(whole: Tokens, positions: NDArray[Any]) -> Tokens:
    return whole._replace(
        ids=whole.ids[positions],
        segments=whole.segments[positions],
        ordinary=np.flatnonzero(np.isin(positions, whole.ordinary)),
    )


def _word_starts(word_ids: list[int | None]) -> NDArray[Any]:
    pairs = enumerate(zip([None, *word_ids], word_ids, strict=False))
    return np.array([place for place, (last, word) in pairs if word not in (None, last)], int)


def _padded(rows: Sequence[NDArray[Any]], filler: int) -> NDArray[Any]:
    table = np.full((len(rows), max(map(len, rows))), filler, dtype=np.int64)
    for padded, row in zip(table, rows, strict=True):
        padded[: len(row)] = row
    return table

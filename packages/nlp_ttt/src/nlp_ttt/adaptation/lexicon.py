"""The model's vocabulary as a language model of single words, which restores case and spelling.

A vocabulary lists its subwords roughly from the commonest to the rarest, so by Zipf's law a
subword's probability is about one over its rank. That takes no forward pass, and no other data.
"""

import math
import re
from collections.abc import Iterator, Sequence
from functools import cache
from string import ascii_lowercase
from typing import Any

_WORD = re.compile(r"([^\W\d_]+(?:['’][^\W\d_]+)*)")  # noqa: RUF001
_SENTENCE_END = re.compile(r"[.?!]\W*$")
_INITIALS = re.compile(r"(\w\.)+")
_SHORTEST_RESPELT = 3


class Lexicon:
    """`subwords` is a tokenizer of transformers."""

    def __init__(self, subwords: Any, typo_odds: float) -> None:
        self._subwords, self._typo_cost = subwords, -math.log(typo_odds)
        spellings = (subwords.convert_tokens_to_string([piece]) for piece in subwords.get_vocab())
        self._known = {word for spelling in spellings if (word := spelling.strip()).isalpha()}
        self._is_cased = self._ids("The") != self._ids("the")
        # Special tokens and single characters come first, however rare. None is commoner than this.
        self._least_rank = self._ids("the")[0] + 1
        self._log_total = math.log(math.log(len(subwords) / self._least_rank + math.e))
        self.surprisal, self.respelt = cache(self._surprisal), cache(self._respelt)

    def _ids(self, word: str) -> list[int]:
        return self._subwords.encode(f" {word}", add_special_tokens=False)

    def _surprisal(self, word: str) -> float:
        """Minus the log of its probability, as a product over its subwords."""
        ids = self._ids(word)
        if self._subwords.unk_token_id in ids:
            return math.inf
        return sum(math.log(max(rank + 1, self._least_rank)) + self._log_total for rank in ids)

    def recased(self, word: str) -> str:
        if _INITIALS.fullmatch(word):
            return word.upper()
        return min((word, word.capitalize(), word.upper()), key=self.surprisal)

    def _respelt(self, word: str) -> str:
        """A known word one edit away, if that and the typo are likelier than the word as typed."""
        if len(word) < _SHORTEST_RESPELT or not word.isalpha() or word in self._known:
            return word
        best = min(sorted(self._known.intersection(edits(word))), key=self.surprisal, default=word)
        return best if self.surprisal(best) + self._typo_cost < self.surprisal(word) else word

    def restored_words(self, words: Sequence[str]) -> list[str]:
        """Case is restored only in a text with no capital. Words with capitals are not respelt,
        since most are names."""
        if self._is_cased and "".join(words).islower():
            words = list(self._recased_words(words))
        return [self.respelt(word) if word.islower() else word for word in words]

    def restored(self, text: str) -> str:
        return "".join(self.restored_words(_WORD.split(text)))

    def _recased_words(self, words: Sequence[str]) -> Iterator[str]:
        opens_a_sentence = True
        for word in words:
            if not word[:1].isalpha():
                opens_a_sentence |= bool(_SENTENCE_END.search(word))
                yield word
                continue
            recased = self.recased(word)
            yield recased.capitalize() if opens_a_sentence and recased == word else recased
            opens_a_sentence = False


def edits(word: str) -> Iterator[str]:
    """Every word that is one deletion, swap, replacement or insertion away."""
    for place in range(len(word) + 1):
        head, tail = word[:place], word[place:]
        yield head + tail[1:]
        yield head + tail[1:2] + tail[:1] + tail[2:]
        for letter in ascii_lowercase:
            yield head + letter + tail[1:]
            yield head + letter + tail

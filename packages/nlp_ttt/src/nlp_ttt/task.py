"""A text task: a pretrained model, labelled source data, and shifted test sets."""

import hashlib
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from nlp_ttt.pretrained import Pretrained, find_pretrained
from nlp_ttt.problems import Problem
from nlp_ttt.tokens import Text, Tokenizer
from transferbench import Task, UsageError, setting

T = TypeVar("T")


class Split(NamedTuple):
    """`cut` counts the sentences that were too long, and were cut into several examples."""

    texts: list[Text]
    labels: list[Any]
    cut: int = 0

    @classmethod
    def of(cls, examples: Iterable[tuple[Text, Any]]) -> "Split":
        pairs = list(examples)
        return cls([text for text, _ in pairs], [label for _, label in pairs])

    @property
    def examples(self) -> list[tuple[Text, Any]]:
        return list(zip(self.texts, self.labels, strict=True))


class Data(NamedTuple):
    """`splits` has `train`, `validation` and `source` from one domain, then the shifted ones.

    `unlabelled` is text of the shifted domains from outside the test sets. Only `domain-tuned`
    reads it.
    """

    problem: Problem
    splits: dict[str, Split]
    unlabelled: list[Text]

    @property
    def scored(self) -> list[str]:
        return [name for name in self.splits if name != "train"]

    @property
    def tested(self) -> list[str]:
        return [name for name in self.scored if name != "validation"]


@dataclass(frozen=True, kw_only=True)
class TextTask(Task, ABC):
    """A size that is set takes a random subset, which is the same for every seed and method.

    `prepare` loads the data and finds the model. Both then travel with the task to the workers.
    """

    model: str = setting("google-bert/bert-base-uncased", fingerprinted=True)
    max_length: int = setting(128, at_least=8)
    train_size: int | None = setting(None, at_least=2)
    validation_size: int | None = setting(None, at_least=2)
    test_size: int | None = setting(None, at_least=2)
    data_dir: str | None = setting(None, affects_results=False)

    @abstractmethod
    def load(self, data_dir: str | None) -> Data: ...

    @cached_property
    def pretrained(self) -> Pretrained:
        return find_pretrained(self.model)

    def prepare(self) -> dict[str, str]:
        if self.max_length > (longest := self.pretrained.longest_input):
            raise UsageError(
                f"max_length must be at most {longest} for {self.model}, not {self.max_length}."
            )
        parts: dict[str, Any] = {name: split[:2] for name, split in self.data.splits.items()}
        parts["unlabelled"] = self.data.unlabelled
        digests = {
            name: hashlib.sha256(json.dumps(part).encode()).hexdigest()[:16]
            for name, part in parts.items()
        }
        return {**self.pretrained.fingerprints, **digests}

    @cached_property
    def data(self) -> Data:
        data = self.load(self.data_dir or os.environ.get("TRANSFERBENCH_DATA"))
        sizes = {"train": self.train_size, "validation": self.validation_size}
        splits = {}
        for name, split in data.splits.items():
            if len(split.texts) < 2:
                raise UsageError(f"the {name} split needs at least two examples.")
            splits[name] = Split.of(hold_out(split.examples, sizes.get(name, self.test_size))[1])
        if data.problem.by_word:
            tokenizer = Tokenizer(self.pretrained, self.max_length, by_word=True)
            splits = {name: _in_pieces(split, tokenizer) for name, split in splits.items()}
        return data._replace(splits=splits)


def hold_out(items: Sequence[T], count: int | None) -> tuple[list[T], list[T]]:
    """The rest of `items`, and a fixed random `count` of them or else all, both in order."""
    chosen = set(np.random.default_rng(0).permutation(len(items))[:count].tolist())
    rest = [item for index, item in enumerate(items) if index not in chosen]
    return rest, [items[index] for index in sorted(chosen)]


def shifted_splits(splits: dict[str, Split]) -> dict[str, Split]:
    """The first domain is `shifted`, and any other is `shifted-NAME`."""
    return {
        f"shifted-{name}" if place else "shifted": split
        for place, (name, split) in enumerate(splits.items())
    }


def _in_pieces(split: Split, tokenizer: Tokenizer) -> Split:
    """Every word must get a tag, so a long sentence is cut between words and not truncated."""
    cuts = tokenizer.cuts(split.texts)
    pieces = Split.of(
        (words[start:stop], tags[start:stop])
        for (words, tags), edges in zip(split.examples, cuts, strict=True)
        for start, stop in pairwise(edges)
    )
    return pieces._replace(cut=sum(len(edges) > 2 for edges in cuts))

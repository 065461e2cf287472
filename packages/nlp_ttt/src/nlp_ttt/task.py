"""A text task: a pretrained model, labelled source data, and shifted test sets."""

import hashlib
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from nlp_ttt.pretrained import Pretrained, find_pretrained
from nlp_ttt.problems import Problem
from nlp_ttt.summary import example_line, split_line, token_shares
from nlp_ttt.tokenizer import Tokenizer
from nlp_ttt.tokens import Text
from transferbench import Task, UsageError, setting

T = TypeVar("T")

# Many recent models take tens of thousands of tokens, which would not fit in a laptop's memory.
_LONGEST_DEFAULT_INPUT = 1024


class Split(NamedTuple):
    """`cut` counts the texts that were too long, and were cut into several examples."""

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

    Any of the first three may be missing. Without `train`, the model is tested as it comes.
    `unlabelled` is text of the shifted domains from outside the test sets. Only a method that
    declares so reads it.
    """

    problem: Problem
    splits: dict[str, Split]
    unlabelled: list[Text]

    @property
    def trains(self) -> bool:
        return "train" in self.splits

    @property
    def scored(self) -> list[str]:
        return [name for name in self.splits if name != "train"]

    @property
    def tested(self) -> list[str]:
        return [name for name in self.scored if name != "validation"]


@dataclass(frozen=True, kw_only=True)
class TextTask(Task, ABC):
    """A size that is set takes a random subset, which is the same for every seed and method.

    `parent` is the pretrained model that `model` was fine-tuned from, and lends its MLM head.
    A `max_length` of None is the most that the model takes, up to 1,024 tokens.

    `prepare` loads the data and finds the model. Both then travel with the task to the workers.
    """

    model: str = setting("google-bert/bert-base-uncased", fingerprinted=True)
    parent: str | None = setting(None, fingerprinted=True)
    max_length: int | None = setting(128, at_least=8)
    windows: int = setting(1, at_least=1, at_most=1024)
    train_size: int | None = setting(None, at_least=2)
    validation_size: int | None = setting(None, at_least=2)
    test_size: int | None = setting(None, at_least=2)
    data_dir: str | None = setting(None, affects_results=False)

    seeds_are_orders: ClassVar[bool] = False
    """Whether nothing is trained, and a seed sets only the order in which test examples arrive.
    Whatever does not depend on that order is then computed once, and kept in the user's cache."""

    @abstractmethod
    def load(self, data_dir: str | None) -> Data: ...

    def source_examples(self) -> Split:
        """Labelled source data that the model was not trained on, if there is any."""
        return self.data.splits.get("validation", Split([], []))

    def target_examples(self) -> Split:
        """Labelled target data from outside the test sets, if there is any. For references only."""
        return Split([], [])

    @property
    def data_folder(self) -> str | None:
        return self.data_dir or os.environ.get("TRANSFERBENCH_DATA")

    @cached_property
    def pretrained(self) -> Pretrained:
        return find_pretrained(self.model)

    @cached_property
    def mlm_source(self) -> Pretrained | None:
        """The model whose MLM head is used, if there is one."""
        if self.parent is None:
            return self.pretrained if self.pretrained.has_mlm_head else None
        parent = find_pretrained(self.parent)
        parent.check_is_parent_of(self.pretrained)
        return parent

    @property
    def longest_input(self) -> int:
        """In tokens."""
        limit = self.pretrained.longest_input
        if self.max_length is None:
            return min(limit or _LONGEST_DEFAULT_INPUT, _LONGEST_DEFAULT_INPUT)
        if limit and self.max_length > limit:
            raise UsageError(
                f"max_length must be at most {limit} for {self.model}, not {self.max_length}."
            )
        return self.max_length

    def tokenizer(self, problem: Problem, device: Any = "cpu") -> Tokenizer:
        return Tokenizer(self.pretrained, problem, self.longest_input, self.windows, device)

    def checkpoint_problem(self) -> Problem:
        """The problem that the model's head was trained for."""
        if self.pretrained.problem is None:
            raise UsageError(
                f"model {self.model!r} has no head for a task. Give a fine-tuned model, or "
                "fine-tune this one in a run with --train FILE."
            )
        return self.pretrained.problem

    def check_head(self, problem: Problem) -> None:
        """For a model that is to be used without training."""
        head = self.checkpoint_problem()
        if not self.pretrained.has_head_for(problem):
            raise UsageError(
                f"the head of {self.model!r} is for {head}, and this data is for {problem}. "
                "A new head must be trained, as finetune does."
            )

    def check_model(self, problem: Problem) -> None:
        """Refuse what the configuration alone rules out, before any weights are downloaded."""
        self.tokenizer(problem)
        pretrained = self.pretrained
        if problem.is_causal and not pretrained.has_head_for(problem):
            raise UsageError(f"model {self.model!r} is not a causal language model.")
        if not pretrained.can_take(problem.head):
            raise UsageError(f"model {self.model!r} cannot take a head for {problem.kind}.")

    def prepare(self) -> dict[str, str]:
        self.check_model(self.data.problem)
        if not self.data.trains:
            self.check_head(self.data.problem)
        digests = {
            name: hashlib.sha256(json.dumps(part).encode()).hexdigest()[:16]
            for name, part in self.fingerprinted_data().items()
        }
        if self.mlm_source and self.parent:
            digests["parent"] = self.mlm_source.fingerprints["model"]
        return {**self.pretrained.fingerprints, **digests}

    def fingerprinted_data(self) -> dict[str, Any]:
        splits = {name: split[:2] for name, split in self.data.splits.items()}
        return {**splits, "unlabelled": self.data.unlabelled}

    def describe(self) -> str:
        problem, splits, _ = self.data
        tokenizer, lines = self.tokenizer(problem), [f"Task: {problem.kind}"]
        for name, (texts, labels, cut) in splits.items():
            lines.append(split_line(name, problem, labels, token_shares(tokenizer, texts), cut))
        first = next(iter(splits.values()))
        return "\n".join([*lines, example_line(problem, first.texts[0], first.labels[0])])

    @cached_property
    def data(self) -> Data:
        data = self.load(self.data_folder)
        sizes = {"train": self.train_size, "validation": self.validation_size}
        splits = {}
        for name, split in data.splits.items():
            if len(split.texts) < (1 if data.problem.is_causal else 2):
                raise UsageError(f"the {name} split needs at least two examples.")
            splits[name] = Split.of(hold_out(split.examples, sizes.get(name, self.test_size))[1])
        if not data.problem.scores_every_token:
            return data._replace(splits=splits)
        problem, tokenizer = data.problem, self.tokenizer(data.problem)
        splits = {name: in_pieces(split, problem, tokenizer) for name, split in splits.items()}
        unlabelled = data.unlabelled
        if problem.is_causal:
            unlabelled = [piece for pieces in tokenizer.pieces(unlabelled) for piece in pieces]
        return Data(problem, splits, unlabelled)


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


def in_pieces(split: Split, problem: Problem, tokenizer: Tokenizer) -> Split:
    """Each piece of a long text is an example."""
    by_text = tokenizer.pieces(split.texts)
    examples = (
        example
        for pieces, label in zip(by_text, split.labels, strict=True)
        for example in zip(pieces, problem.piece_labels(pieces, label), strict=True)
    )
    return Split.of(examples)._replace(cut=sum(len(pieces) > 1 for pieces in by_text))

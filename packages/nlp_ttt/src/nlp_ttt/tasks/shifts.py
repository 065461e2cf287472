"""The shifts of the text track: a public checkpoint, and target text in parts that share none."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

from numpy.random import default_rng

from nlp_ttt.problems import Classification, Entities, LanguageModelling, Problem, Questions
from nlp_ttt.task import Data, Split, TextTask, hold_out, in_pieces
from nlp_ttt.tasks.development import misspell
from nlp_ttt.tasks.entities import conll_problem, entities
from nlp_ttt.tasks.labels import Classes
from nlp_ttt.tasks.language import documents
from nlp_ttt.tasks.questions import questions
from nlp_ttt.tasks.sentiment import IMDB, SST2, labelled, reviews
from nlp_ttt.tokens import Text
from transferbench import UsageError

Example = tuple[Text, Any]

_TEST, _DEVELOPMENT, _SOURCE = 1000, 250, 500
_POOL, _POOL_OF_LONG_TEXTS = 1000, 500
_TEST_DOCUMENTS, _DEVELOPMENT_DOCUMENTS, _POOL_DOCUMENTS = 180, 48, 256
_FEWEST_TEST_TOKENS = 20_000
_NEGATIVE_SHARE = 0.9
_REVIEW_WORDS, _MOST_PASSAGE_WORDS = range(4, 51), 105


class Parts(NamedTuple):
    """Only `development` and `test` are ever scored. `source` is labelled source data."""

    problem: Problem
    development: Sequence[Example]
    pool: Sequence[Example]
    test: Sequence[Example]
    source: Sequence[Example] = ()


@dataclass(frozen=True, kw_only=True)
class Shift(TextTask):
    """`part` is scored as the split `shifted`. `train_size` cuts the pool down, and
    `validation_size` the source data."""

    shift: Literal[
        "imdb",
        "clothing",
        "imdb-skewed",
        "misspelt",
        "lowercased",
        "crossner",
        "reddit",
        "gsm8k",
        "pubmedqa",
        "letters",
    ] = "imdb"
    part: Literal["development", "test"] = "development"

    seeds_are_orders = True

    @cached_property
    def _parts(self) -> Parts:
        return _LOADERS[self.shift](self, self.data_folder)

    def load(self, data_dir: str | None) -> Data:
        parts = self._parts
        scored = Split.of(parts.test if self.part == "test" else parts.development)
        if self.part == "test":
            self._check_size(parts.problem, scored)
        return Data(parts.problem, {"shifted": scored}, self.target_examples().texts)

    def source_examples(self) -> Split:
        return self._subset(self._parts.source, self.validation_size)

    def target_examples(self) -> Split:
        return self._subset(self._parts.pool, self.train_size)

    def _subset(self, examples: Sequence[Example], size: int | None) -> Split:
        split, problem = Split.of(hold_out(examples, size)[1]), self._parts.problem
        return in_pieces(split, problem, self.tokenizer(problem)) if problem.by_word else split

    def fingerprinted_data(self) -> dict[str, Any]:
        extra = {"source data": self.source_examples(), "pool": self.target_examples()}
        return super().fingerprinted_data() | {name: split[:2] for name, split in extra.items()}

    def _check_size(self, problem: Problem, scored: Split) -> None:
        found, fewest, unit = len(scored.texts), _TEST, "examples"
        if problem.is_causal:
            inputs = self.tokenizer(problem).encode(scored.texts)
            found = sum(len(window.words) for tokens in inputs for window in tokens.windows)
            fewest, unit = _FEWEST_TEST_TOKENS, "tokens"
        if found < fewest:
            raise UsageError(
                f"the test part of {self.shift} needs {fewest:,} {unit}, and this copy of its "
                f"corpus leaves it {found:,}."
            )


def dealt(
    examples: Iterable[Example], *sizes: int, key: Callable[[Text], Hashable] = tuple
) -> list[list[Example]]:
    """Fixed random parts of these `sizes`, or all smaller in proportion if examples are too few.

    No text comes twice, and texts with one `key` stay in one part.
    """
    groups: dict[Hashable, list[Example]] = defaultdict(list)
    for text, label in dict(examples).items():
        groups[key(text)].append((text, label))
    listed = list(groups.values())
    shuffled = (listed[index] for index in default_rng(0).permutation(len(listed)))
    share, parts = min(1, sum(map(len, listed)) / sum(sizes)), []
    for size in (int(share * size) for size in sizes):
        part: list[Example] = []
        while len(part) < size and (group := next(shuffled, None)):
            part += group
        parts.append(part[:size])
    return parts


def _sentiment(data_dir: str | None, parts: Iterable[list[Example]]) -> Parts:
    """The model was trained on SST-2's training file, so its validation file is the source data."""
    classes, (source,) = Classes((0, 1)), SST2.load(data_dir, "validation")
    development, pool, test = parts
    held_out = hold_out(labelled(source, classes).examples, _SOURCE)[1]
    return Parts(Classification(classes.names), development, pool, test, held_out)


def _polar_reviews(data_dir: str | None, category: str) -> list[Example]:
    """One or two stars are negative, and four or five positive."""
    test, train = reviews(data_dir, category)
    rated = labelled([*test, *train], Classes(range(1, 6))).examples
    return [(text, int(stars > 3)) for text, stars in rated if stars != 3]


def _imdb(task: Shift, data_dir: str | None, skewed: bool) -> Parts:
    """The two shifts take different reviews."""
    (rows,) = IMDB.load(data_dir, "test")
    half = dealt(labelled(rows, Classes((0, 1))).examples, len(rows), len(rows))[skewed]
    if skewed:
        negative, positive = ([each for each in half if each[1] == label] for label in (0, 1))
        half = negative + positive[: round(len(negative) * (1 / _NEGATIVE_SHARE - 1))]
    return _sentiment(data_dir, dealt(half, _DEVELOPMENT, _POOL_OF_LONG_TEXTS, _TEST))


def _clothing(task: Shift, data_dir: str | None) -> Parts:
    examples = _polar_reviews(data_dir, "clothing")
    return _sentiment(data_dir, dealt(examples, _DEVELOPMENT, _POOL, _TEST))


def _misspelt(task: Shift, data_dir: str | None) -> Parts:
    """Short film reviews from Amazon, since SST-2 has too few public labels for three parts."""
    examples = _polar_reviews(data_dir, "movies")
    short = [each for each in examples if len(each[0][0].split()) in _REVIEW_WORDS]
    rng = default_rng(0)

    def misspelt(part: list[Example]) -> list[Example]:
        return [((" ".join(misspell(w, rng) for w in text.split()),), y) for (text,), y in part]

    parts = dealt(short, _DEVELOPMENT, _POOL_OF_LONG_TEXTS, _TEST)
    return _sentiment(data_dir, map(misspelt, parts))


def _conll(task: Shift, data_dir: str | None) -> tuple[Entities, list[Example], list[Example]]:
    """The problem, the source data, and the rest of CoNLL's validation file."""
    (validation,) = entities(data_dir, "conll2003", "validation")
    source, rest = dealt(validation.examples, _SOURCE, _DEVELOPMENT + 2 * _POOL)
    return conll_problem(task.pretrained.problem), source, rest


def _apart(examples: Iterable[Example], test: Iterable[Example]) -> list[Example]:
    scored = {text for text, _ in test}
    return [(text, label) for text, label in examples if text not in scored]


def _lowercased(task: Shift, data_dir: str | None) -> Parts:
    def lowered(examples: list[Example]) -> list[Example]:
        return [(tuple(map(str.lower, words)), tags) for words, tags in examples]

    problem, source, spare = _conll(task, data_dir)
    (test,) = dealt(lowered(entities(data_dir, "conll2003", "test")[0].examples), _TEST)
    development, pool = dealt(_apart(lowered(spare), test), _DEVELOPMENT, _POOL)
    return Parts(problem, development, pool, test, source)


def _crossner(task: Shift, data_dir: str | None) -> Parts:
    """Science, music and AI in one stream."""
    problem, source, _ = _conll(task, data_dir)
    tests, spare = [], []
    for domain in ("science", "music", "ai"):
        test_file, validation = entities(data_dir, f"crossner-{domain}", "test", "validation")
        tests += test_file.examples
        spare += validation.examples
    (test,) = dealt(tests, _TEST)
    development, pool = dealt(_apart(spare, test), _DEVELOPMENT, _POOL_OF_LONG_TEXTS)
    return Parts(problem, development, pool, test, source)


def _reddit(task: Shift, data_dir: str | None) -> Parts:
    """The shortest quarter of the passages, which cost a third less. No two parts share one."""
    examples = questions(data_dir, "squadshifts-reddit").examples
    short = [each for each in examples if len(each[0][1].split()) <= _MOST_PASSAGE_WORDS]
    sizes = _DEVELOPMENT, _POOL_OF_LONG_TEXTS, _TEST
    development, pool, test = dealt(short, *sizes, key=lambda text: text[1])
    source = hold_out(questions(data_dir, "xquad-en").examples, _SOURCE)[1]
    return Parts(Questions(), development, pool, test, source)


def _language(task: Shift, data_dir: str | None, corpus: str) -> Parts:
    """An example is the first chunk of a document, so that no two share a document."""
    tokenizer = task.tokenizer(LanguageModelling())

    def chunks(texts: list[Text], *sizes: int) -> list[list[Example]]:
        parts = map(Split.of, dealt(((text, None) for text in texts), *sizes))
        return [[(pieces[0], None) for pieces in tokenizer.pieces(part.texts)] for part in parts]

    tests, spare = documents(data_dir, corpus)
    (test,) = chunks(tests, _TEST_DOCUMENTS)
    development, pool = chunks(spare, _DEVELOPMENT_DOCUMENTS, _POOL_DOCUMENTS)
    return Parts(LanguageModelling(), _apart(development, test), _apart(pool, test), test)


_LOADERS: dict[str, Callable[[Shift, str | None], Parts]] = {
    "imdb": partial(_imdb, skewed=False),
    "clothing": _clothing,
    "imdb-skewed": partial(_imdb, skewed=True),
    "misspelt": _misspelt,
    "lowercased": _lowercased,
    "crossner": _crossner,
    "reddit": _reddit,
    "gsm8k": partial(_language, corpus="gsm8k"),
    "pubmedqa": partial(_language, corpus="pubmedqa"),
    "letters": partial(_language, corpus="pceec2"),
}

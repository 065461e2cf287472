"""Says what was read, so that a misread file shows before any time is spent on it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from nlp_ttt.labelling.files import FileAccount
from nlp_ttt.problems import Problem
from nlp_ttt.tokenizer import Tokenizer
from nlp_ttt.tokens import Text
from transferbench.storage.tables import quoted

_MOST_TOKENIZED = 500
_MOST_LISTED = 12


def file_lines(accounts: Iterable[FileAccount]) -> Iterator[str]:
    for account in accounts:
        reasons = ", ".join(f"{count:,} with {why}" for why, count in account.skipped.items())
        skipped = f"{sum(account.skipped.values()):,} skipped" + f" ({reasons})" * bool(reasons)
        yield f"Read {account.path}: {account.kept:,} rows kept, {skipped}"
        used = ", ".join(f"{role} is {quoted(name)}" for role, name in account.header.used.items())
        ignored = _listed(list(map(quoted, account.header.ignored)))
        yield f"  columns: {used}" + f"; ignored: {ignored}" * bool(ignored)
        if account.renamed:
            renamed = [f"{quoted(old)} is {quoted(new)}" for old, new in account.renamed.items()]
            yield f"  labels: {_listed(renamed)}"


def class_counts(problem: Problem, labels: Iterable[Any]) -> dict[str, int]:
    """Of texts, of words where words are tagged, and of entities. Commonest first."""
    if problem.kind in ("spans", "entities"):
        names = (tag[2:] or "entity" for tags in labels for tag in tags if tag[0] == "B")
    elif problem.by_word:
        names = (str(tag) for tags in labels for tag in tags)
    else:
        names = (str(label) for label in labels if problem.classes)
    return dict(Counter(names).most_common())


def token_shares(tokenizer: Tokenizer, texts: Sequence[Text]) -> dict[str, float]:
    """The share of texts that are too long, and of tokens that the vocabulary lacks.

    Of many texts, an evenly spaced sample is measured.
    """
    inputs = tokenizer.encode(texts[:: -(-len(texts) // _MOST_TOKENIZED)])
    truncated = sum(tokens.truncated for tokens in inputs) / len(inputs)
    return {"truncated": truncated, "unknown": tokenizer.unknown_share(inputs)}


def split_line(
    name: str, problem: Problem, labels: Sequence[Any], shares: Mapping[str, float], cut: int = 0
) -> str:
    parts = [f"{len(labels):,} examples" + f", after cutting {cut:,} long texts" * bool(cut)]
    if shares:
        parts.append(f"{shares['truncated']:.1%} truncated, {shares['unknown']:.1%} tokens unknown")
    if counts := class_counts(problem, labels):
        parts.append(_listed([f"{quoted(label)} {count:,}" for label, count in counts.items()]))
    if problem.kind == "regression":
        parts.append(f"labels from {min(labels):g} to {max(labels):g}")
    return f"  {name}: {'; '.join(parts)}"


def example_line(problem: Problem, text: Text, label: Any) -> str:
    shown = quoted(list(text)) if problem.by_word else " and ".join(map(quoted, text))
    has_label = label is not None and not problem.is_causal
    return f"  example: {shown}" + f" -> {quoted(label)}" * has_label


def _listed(entries: list[str]) -> str:
    more = len(entries) - _MOST_LISTED
    return ", ".join(entries[:_MOST_LISTED]) + f" and {more:,} more" * (more > 0)

"""The kinds of problem that a model can be given."""

from collections.abc import Sequence
from typing import Any

from nlp_ttt.problems.base import Answer, Problem
from nlp_ttt.problems.language import LanguageModelling
from nlp_ttt.problems.questions import Questions
from nlp_ttt.problems.texts import Classification, Regression
from nlp_ttt.problems.words import Entities, SpanFinding, Tagging

__all__ = [
    "KINDS",
    "Answer",
    "Classification",
    "Entities",
    "LanguageModelling",
    "Problem",
    "Questions",
    "Regression",
    "SpanFinding",
    "Tagging",
    "described",
]

KINDS: dict[str, type[Problem]] = {
    problem.kind: problem
    for problem in (
        *(Regression, Classification, Tagging, SpanFinding),
        *(Entities, Questions, LanguageModelling),
    )
}


def described(kind: str, classes: Sequence[Any], main_metric: str) -> Problem:
    return KINDS[kind](tuple(classes), main_metric)

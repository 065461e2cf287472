"""Always answer the target's commonest class: what a gain in accuracy must beat to mean much."""

from collections import Counter
from dataclasses import dataclass

from nlp_ttt.adaptation.frozen import Frozen
from nlp_ttt.adaptation.target import Target
from nlp_ttt.methods.setwise import SetwiseMethod, require_classes
from nlp_ttt.problems import Answer
from nlp_ttt.task import TextTask


@dataclass(frozen=True, kw_only=True)
class Commonest(SetwiseMethod):
    """The class is counted in the labelled pool, and not in the test set."""

    reads = "target labels"

    def check(self, task: TextTask) -> None:
        require_classes(task)
        super().check(task)

    def answers(self, frozen: Frozen, target: Target) -> list[Answer]:
        labels, by_word = target.extra.labels, frozen.model.problem.by_word
        counts = Counter(tag for tags in labels for tag in tags) if by_word else Counter(labels)
        ((answer, _),) = counts.most_common(1)
        return [Answer([answer] * len(text) if by_word else answer, True) for text in target.texts]

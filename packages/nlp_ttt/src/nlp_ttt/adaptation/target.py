"""The test phase of a method that is handed a test set and returns its answers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nlp_ttt.adaptation.adapted import Adapted
from nlp_ttt.evaluation import Evaluator
from nlp_ttt.problems import Answer
from nlp_ttt.task import Split
from nlp_ttt.tokens import Text, Tokens
from transferbench import Update


@dataclass(frozen=True)
class Target:
    """All that a method is given of a test set, which has no labels.

    `order` lists the indices of `texts` and `inputs` as they arrive. `extra` is the data that the
    method has declared that it `reads`, and otherwise empty.
    """

    texts: Sequence[Text]
    inputs: Sequence[Tokens]
    order: Sequence[int]
    extra: Split

    def arrivals(self, size: int) -> Iterator[Sequence[int]]:
        return (self.order[start : start + size] for start in range(0, len(self.order), size))


class SetBySet(Adapted):
    """A step is one test set, so a run that is stopped takes its present one from the start."""

    def __init__(
        self, answer: Callable[[Target], list[Answer]], extra: Split, trained: Evaluator
    ) -> None:
        super().__init__(trained)
        self._answer, self._extra = answer, extra
        self._answers: dict[str, list[Answer]] = {}
        self.steps = len(self.data.tested)

    def update(self, step: int) -> Update:
        name, trained = self.data.tested[step], self.trained
        texts, inputs = self.data.splits[name].texts, trained.inputs[name]
        answers = self._answer(Target(texts, inputs, trained.order(len(inputs)), self._extra))
        self._answers[name] = [answer.brief() for answer in answers]
        return Update(updates=0)

    def chosen_answers(self) -> dict[str, list[Answer]]:
        return {name: [Answer(*each) for each in found] for name, found in self._answers.items()}

    def model_state(self, index: int) -> Mapping[str, Any]:
        return {}

    def state_dict(self) -> dict[str, Any]:
        return {"answers": self._answers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._answers = state["answers"]

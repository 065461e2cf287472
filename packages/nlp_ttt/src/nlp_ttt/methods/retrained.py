"""The base of the methods that train a copy of the model once, and then answer with it."""

from abc import abstractmethod
from dataclasses import dataclass

from nlp_ttt.adaptation.frozen import Frozen, purpose_of
from nlp_ttt.adaptation.target import Target
from nlp_ttt.methods.setwise import SetwiseMethod, as_adapted
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer
from transferbench import setting


@dataclass(frozen=True, kw_only=True)
class Retrained(SetwiseMethod):
    """`step_size` is Adam's highest rate, and a step takes `texts_per_step`."""

    step_size: float = setting(3e-5, at_least=0)
    texts_per_step: int = setting(8, at_least=1, at_most=4096)

    @abstractmethod
    def retrained(self, frozen: Frozen, target: Target) -> TextModel:
        """It must not depend on `target.order`, since all orders share it."""

    @property
    def adapts(self) -> bool:
        return self.step_size > 0

    def answers(self, frozen: Frozen, target: Target) -> list[Answer]:
        if not self.adapts:
            return frozen.answers(target.inputs)
        return frozen.answers_once(
            purpose_of(self),
            target.inputs,
            lambda: as_adapted(self.retrained(frozen, target).answers(target.inputs)),
        )

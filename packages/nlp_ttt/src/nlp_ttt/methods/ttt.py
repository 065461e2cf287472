"""Test-time training: before predicting an example, take SGD steps on its own masked words."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.random import Generator
from torch import Tensor

from nlp_ttt.methods.aligned import Aligned
from nlp_ttt.methods.base import require_self_supervision
from nlp_ttt.methods.joint import Joint
from nlp_ttt.methods.meta import MetaTrained
from nlp_ttt.methods.testtime import TestTimeMethod
from nlp_ttt.model import TextModel
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens
from transferbench import setting


@dataclass(frozen=True, kw_only=True)
class TTT(TestTimeMethod):
    """Each step averages the MLM loss over `maskings` fresh maskings of each text.

    A causal language model steps on its next-token loss instead.
    """

    maskings: int = setting(8, at_least=1, at_most=256)

    @property
    def rows_per_example(self) -> int:
        return self.maskings * super().rows_per_example

    def check(self, task: TextTask) -> None:
        super().check(task)
        require_self_supervision(task)

    def test_losses(
        self, model: TextModel, groups: Sequence[Sequence[Tokens]], rngs: Sequence[Generator]
    ) -> Tensor:
        copies = 1 if model.problem.is_causal else self.maskings  # Next tokens involve no chance.
        return model.self_supervised_losses([[*group] * copies for group in groups], rngs)


@dataclass(frozen=True, kw_only=True)
class JointTTT(TTT, Joint):
    pass


@dataclass(frozen=True, kw_only=True)
class AlignedTTT(TTT, Aligned):
    pass


@dataclass(frozen=True, kw_only=True)
class MetaTTT(TTT, MetaTrained):
    pass

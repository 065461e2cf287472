"""Dynamic evaluation (Krause et al., 2018): a language model scores a chunk, then steps on it.

It uses Adam, in place of the paper's RMS rule with a decay towards the first weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.random import Generator
from torch import Tensor

from nlp_ttt.adaptation.adapters import Adapter
from nlp_ttt.adaptation.online import OnlineAdapter, check_online
from nlp_ttt.adaptation.tuning import upper_weights
from nlp_ttt.methods.setwise import require_causal
from nlp_ttt.methods.testtime import TestTimeMethod
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens
from transferbench import setting


class ScoreThenStep(OnlineAdapter):
    def adapted_weights(self, model: TextModel) -> list[Tensor]:
        """The embeddings are frozen: their gradient would cost a fifth of each step."""
        is_all = self.method.weights == "all"
        return upper_weights(model) if is_all else super().adapted_weights(model)

    def adapt(self, inputs: Sequence[Tokens]) -> list[Answer]:
        problem = self.model.problem
        count = max(1, sum(len(window.words) for tokens in inputs for window in tokens.windows))
        answers = self.backward(
            inputs, lambda i, logits: problem.losses([logits], [inputs[i]], ()).sum() / count
        )
        self.optimizer.step()
        return answers


@dataclass(frozen=True, kw_only=True)
class Dynamic(TestTimeMethod):
    step_sizes: tuple[float, ...] = setting((0, 3e-5, 1e-4, 3e-4), at_least=0)
    reset: bool = False

    @property
    def adapter_class(self) -> type[Adapter]:
        return ScoreThenStep

    def check(self, task: TextTask) -> None:
        require_causal(task)
        check_online(self)
        super().check(task)

    def test_losses(
        self, model: TextModel, groups: Sequence[Sequence[Tokens]], rngs: Sequence[Generator]
    ) -> Tensor:
        return model.self_supervised_losses(groups, rngs)

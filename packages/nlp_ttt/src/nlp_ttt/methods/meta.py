"""Fine-tuning through the test-time step, after MT3 (Bartler et al., 2022).

Each training example takes its own MLM step, and the task loss is that of the adapted copy. To
first order that rewards each example's g_task·g_mlm, where equation 3.2 aligns only a batch's
mean. An MLM term keeps the language model from being traded away. The steps are low-rank, so no
copy of the weights is made.
"""

from dataclasses import dataclass
from typing import Any

from numpy.random import Generator
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from nlp_ttt.adaptation.lowrank import PerExample, has_low_rank_steps
from nlp_ttt.heads import TwoHeads
from nlp_ttt.methods.base import require_second_loss
from nlp_ttt.methods.finetune import FineTune, Objective
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Problem, Questions
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens
from transferbench import Range, UsageError, setting


@dataclass(frozen=True, kw_only=True)
class MetaTrained(FineTune):
    inner_step_size: float = setting(1e-3, at_least=0, search=Range(1e-4, 1e-2, log=True))
    mlm_weight: float = setting(0.1, at_least=0)

    def check(self, task: TextTask) -> None:
        super().check(task)
        require_second_loss(task)
        if task.windows > 1 or isinstance(task.data.problem, Questions):
            raise UsageError("meta takes one row for each example, so it cannot read windows.")

    def network(self, task: TextTask, problem: Problem) -> TwoHeads:
        network = super().network(task, problem)
        if not has_low_rank_steps(network):
            raise UsageError(
                f"meta needs low-rank steps, which the layers of {task.model} rule out."
            )
        return network

    def objective(
        self, model: TextModel, inputs: list[Tokens], labels: list[Any], rng: Generator
    ) -> Objective:
        copies, language = PerExample(model.network, len(inputs)), []

        def mlm_losses() -> Tensor:
            language.append(model.mlm_losses([[tokens] for tokens in inputs], [rng] * len(inputs)))
            return language[0]

        # The fused kernels have no second derivative.
        with sdpa_kernel(SDPBackend.MATH), copies.stepped({}, 0):
            gradient = copies.gradient(mlm_losses, differentiable=True)
        with copies.stepped(gradient, self.inner_step_size):
            supervised = model.task_loss(inputs, labels)
        metrics = {"loss": supervised, "mlm_loss": language[0].mean()}
        return supervised + self.mlm_weight * metrics["mlm_loss"], metrics

"""Fine-tuning that keeps up masked language modelling (the thesis's equation 3.4)."""

from dataclasses import dataclass
from typing import Any

from numpy.random import Generator

from nlp_ttt.methods.base import require_second_loss
from nlp_ttt.methods.finetune import FineTune, Objective
from nlp_ttt.model import TextModel
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens
from transferbench import Range, setting


@dataclass(frozen=True, kw_only=True)
class Joint(FineTune):
    """The loss is L_mlm + λ·L_sv. As in the thesis, λ weighs the supervised term."""

    supervised_weight: float = setting(1.0, above=0, search=Range(0.3, 30.0, log=True))

    def check(self, task: TextTask) -> None:
        super().check(task)
        require_second_loss(task)

    def objective(
        self, model: TextModel, inputs: list[Tokens], labels: list[Any], rng: Generator
    ) -> Objective:
        supervised, (language,) = model.task_loss(inputs, labels), model.mlm_losses([inputs], [rng])
        loss = language + self.supervised_weight * supervised
        return loss, {"loss": supervised, "mlm_loss": language}

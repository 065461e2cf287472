"""Domain tuning (Han and Eisenstein, 2019): MLM on target text, then ordinary fine-tuning.

It knows the target domain beforehand, which test-time training does not. That makes it the upper
reference, though no bound.
"""

from dataclasses import dataclass
from typing import Any

from nlp_ttt.methods.base import require_self_supervision
from nlp_ttt.methods.finetune import Batches, FineTune, FineTuner
from nlp_ttt.task import TextTask, hold_out
from nlp_ttt.tokens import Text
from transferbench import Learner, Trainer, Update, UsageError, setting


@dataclass(frozen=True, kw_only=True)
class DomainTuned(FineTune):
    """It takes `domain_steps_ratio` MLM steps for each step of the budget, on top of the budget.

    The corpus is the unlabelled target text and as many source texts. `transductive` adds the
    shifted test texts to it.
    """

    domain_steps_ratio: float = setting(1.0, above=0, at_most=100)
    transductive: bool = False

    def target_texts(self, task: TextTask) -> list[Text]:
        data = task.data
        shifted = [name for name in data.tested if name != "source" and self.transductive]
        return [*data.unlabelled, *(text for name in shifted for text in data.splits[name].texts)]

    def check(self, task: TextTask) -> None:
        super().check(task)
        require_self_supervision(task)
        if self.transductive and task.data.problem.is_causal:
            raise UsageError(
                "transductive would train a language model on the text it is scored on."
            )
        if not self.target_texts(task):
            raise UsageError(
                "domain-tuned needs unlabelled target text, and this data has none. Add some, or "
                "let it read the test texts with --set transductive=true."
            )

    def learner(self, task: TextTask, trainer: Trainer, steps: int) -> Learner:
        return DomainTuner(self, task, trainer, steps)


class DomainTuner(FineTuner):
    def __init__(self, method: DomainTuned, task: TextTask, trainer: Trainer, steps: int) -> None:
        super().__init__(method, task, trainer, steps)
        target = self.model.tokenizer.encode(method.target_texts(task))
        self._corpus = [*target, *hold_out(self.inputs["train"], len(target))[1]]
        self._corpus_batches = Batches(self._corpus, method.batch_size, self.model.seed)
        self._domain_steps = max(1, round(method.domain_steps_ratio * steps))

    def update(self, step: int) -> Update:
        """Both stages' steps, in order, are dealt evenly over the budget."""
        total = self._domain_steps + self.steps
        metrics: dict[str, Any] = {}
        dealt = range(step * total // self.steps, (step + 1) * total // self.steps)
        for turn in dealt:
            if turn >= self._domain_steps:
                if turn == self._domain_steps:
                    self.optimizer.state.clear()
                metrics.update(super().update(turn - self._domain_steps).metrics)
                continue
            self.model.network.train()
            shard = self.trainer.shard(
                [self._corpus[index] for index in self._corpus_batches[turn]]
            )
            (metrics["mlm_loss"],) = self.model.self_supervised_losses([shard.items], [shard.rng])
            self.descend(shard.weight * metrics["mlm_loss"], turn, self._domain_steps)
        return Update(updates=len(dealt), metrics=metrics)

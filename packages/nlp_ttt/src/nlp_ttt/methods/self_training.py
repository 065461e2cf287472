"""Self-training (Lee, 2013): train on the model's most confident answers, as if they were labels.

As in Zou et al. (2018), confidence is ranked within each class, so that the commonest class does
not crowd out the others.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from torch import Tensor

from nlp_ttt.adaptation.frozen import Frozen
from nlp_ttt.adaptation.target import Target
from nlp_ttt.adaptation.tuning import copied, shuffled_batches, tune, upper_weights
from nlp_ttt.methods.retrained import Retrained
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Answer, Classification, Problem, Questions
from nlp_ttt.task import TextTask
from transferbench import setting
from transferbench.errors import UnsuitedError


def most_confident(problem: Problem, answers: Sequence[Answer], share: float) -> list[int]:
    """The indices of that share of each group of answers, by their least sure word.

    A group has one class, or for a tagger one set of tags. Answers to questions are one group.
    """
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, answer in enumerate(answers):
        classes = problem.rows(answer.prediction) if isinstance(problem, Classification) else ()
        groups[frozenset(classes)].append(index)
    chosen = []
    for group in groups.values():
        group.sort(key=lambda index: -min(answers[index].confidences))
        chosen += group[: math.ceil(share * len(group))]
    return sorted(chosen)


@dataclass(frozen=True, kw_only=True)
class SelfTraining(Retrained):
    """One pass with dropout over `confident_share` of the test set, on the top `tuned_share` of
    the layers and the head."""

    confident_share: float = setting(0.5, above=0, at_most=1)
    tuned_share: float = setting(1 / 3, above=0, at_most=1)

    def check(self, task: TextTask) -> None:
        if not isinstance(problem := task.data.problem, Classification | Questions):
            raise UnsuitedError(f"it needs answers to choose from, and the task is {problem.kind}.")
        super().check(task)

    def retrained(self, frozen: Frozen, target: Target) -> TextModel:
        model, answers = copied(frozen.model), frozen.answers(target.inputs)
        chosen = most_confident(model.problem, answers, self.confident_share)
        inputs, labels = [target.inputs[i] for i in chosen], [answers[i].prediction for i in chosen]
        if isinstance(model.problem, Questions):
            labels = [[(text, -1)] for text in labels]  # At its first place in the passage.

        def loss(batch: list[int]) -> Tensor:
            return model.task_loss([inputs[i] for i in batch], [labels[i] for i in batch])

        batches = shuffled_batches(inputs, self.texts_per_step, model.seed)
        weights = upper_weights(model, self.tuned_share)
        tune(model, weights, batches, loss, self.step_size, dropout=True)
        return model

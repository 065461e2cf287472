"""Test-time training: before predicting an example, take SGD steps on its own masked words.

Examples arrive singly, and each starts from the fine-tuned weights. The step size is the one of
`step_sizes` that scores best on the source domain's validation split.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from nlp_ttt.lowrank import Gradient, PerExample
from nlp_ttt.methods.aligned import Aligned
from nlp_ttt.methods.finetune import FineTune, FineTuner
from nlp_ttt.model import TwoHeads
from nlp_ttt.task import SCORED_SPLITS, TextTask
from nlp_ttt.tokens import Tokenizer, Tokens, content_rng, length_batches
from transferbench import Learner, Method, Trainer, Update, UsageError, setting
from transferbench.interfaces import Scores, Stateful

# Each masked token's activations and gradients are kept until its example is predicted.
_KEPT_TOKENS = 1024
_MOST_KEPT_TOKENS = 32_768


@dataclass(frozen=True, kw_only=True)
class TTT(FineTune):
    """Each of `test_steps` steps averages the MLM loss over `maskings` fresh maskings."""

    test_steps: int = setting(1, at_least=0, at_most=100)
    maskings: int = setting(8, at_least=1, at_most=256)
    step_sizes: tuple[float, ...] = setting((1e-5, 1e-4, 1e-3, 1e-2), at_least=0)

    def check(self, task: TextTask) -> None:
        if not self.step_sizes:
            raise UsageError("step_sizes is empty: list at least one.")
        if (tokens := self.test_steps * self.maskings * task.max_length) > _MOST_KEPT_TOKENS:
            raise UsageError(
                f"test_steps × maskings × max_length is {tokens:,} tokens an example, "
                f"and the limit is {_MOST_KEPT_TOKENS:,}."
            )

    def training(self) -> Method:
        return FineTune.from_values(self.values())

    def test_phase(self, trained: FineTuner, trainer: Trainer) -> tuple[Learner, int]:
        stream = Stream(self, trained, trainer)
        return stream, sum(len(batch) for _, batch in stream.batches.values())


@dataclass(frozen=True, kw_only=True)
class AlignedTTT(TTT, Aligned):
    def training(self) -> Method:
        return Aligned.from_values(self.values())


@torch.no_grad()
def adapted_logits(
    method: TTT,
    model: TwoHeads,
    tokenizer: Tokenizer,
    inputs: list[Tokens],
    step_sizes: Sequence[float],
    seed: int,
) -> list[torch.Tensor]:
    """For each step size, the logits of `inputs` after each has adapted to itself alone."""
    model.eval()
    copies, rows = PerExample(model, len(inputs)), len(inputs) * method.maskings
    rngs = [content_rng(seed, tokens) for tokens in inputs]
    groups = [[tokens] * method.maskings for tokens in inputs]
    maskings = [tokenizer.mask(groups, rngs) for _ in range(method.test_steps)]
    clean = tokenizer.pad(inputs)
    gradients: list[Gradient] = []
    logits = []
    for size in step_sizes:
        del gradients[1:]  # The first is taken at the fine-tuned weights, whatever the size.
        for masked in maskings[len(gradients) :]:
            with copies.stepped(gradients, size, rows):
                gradients.append(copies.gradient(partial(model.mlm_losses, masked)))
        with copies.stepped(gradients, size, len(inputs)):
            logits.append(model(clean))
    return logits


class Stream(Learner):
    """Works through the validation split at every step size, then the test splits at the best.

    A step is one example. `predictions[split][index]` has an entry for each size that was tried.
    """

    def __init__(self, method: TTT, trained: FineTuner, trainer: Trainer) -> None:
        self.method, self.trained, self.trainer = method, trained, trainer
        self.predictions: dict[str, dict[int, list[Any]]] = {name: {} for name in SCORED_SPLITS}
        self.step_size: float | None = None
        self.batches: dict[int, tuple[str, list[int]]] = {}  # By the step at which they start.
        step, most_tokens = 0, _KEPT_TOKENS // max(1, method.maskings * method.test_steps)
        for name in SCORED_SPLITS:
            for batch in length_batches(trained.inputs[name], most_tokens):
                self.batches[step] = name, batch
                step += len(batch)

    def update(self, step: int) -> Update:
        trained, (name, batch) = self.trained, self.batches[step]
        if name != "validation" and self.step_size is None:
            self.step_size = self._best_step_size()
        sizes = self.method.step_sizes if self.step_size is None else [self.step_size]
        inputs = [trained.inputs[name][index] for index in batch]
        with self.trainer.autocast():
            logits = adapted_logits(
                self.method, trained.model, trained.tokenizer, inputs, sizes, trained.seed
            )
        for index, *own in zip(batch, *map(trained.task.decode, logits), strict=True):
            self.predictions[name][index] = own
        return Update(steps=len(batch), updates=0)

    def evaluate(self) -> Sequence[Scores]:
        scores = self.trained.scores(self._chosen())
        scores["validation"]["step_size"] = self.step_size or 0.0
        return [scores]

    def outputs(self, index: int) -> Mapping[str, Iterable[Mapping[str, Any]]]:
        columns = {"prediction": self._chosen(), "unadapted_prediction": self.trained.predictions}
        return {"predictions": self.trained.prediction_rows(**columns)}

    def parts(self) -> Mapping[str, Stateful]:
        return {"stream": self}

    def state_dict(self) -> dict[str, Any]:
        return {"predictions": self.predictions, "step_size": self.step_size}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.predictions, self.step_size = state["predictions"], state["step_size"]

    def _best_step_size(self) -> float:
        task, sizes = self.trained.task, self.method.step_sizes

        def score(size: float) -> float:
            predictions = self._column("validation", sizes.index(size))
            value = task.score(predictions, task.splits["validation"].labels)[task.main_metric]
            return value if math.isfinite(value) else -math.inf

        return max(sorted(sizes), key=score)

    def _chosen(self) -> dict[str, list[Any]]:
        best = self.method.step_sizes.index(self.step_size)
        return {name: self._column(name, best * (name == "validation")) for name in SCORED_SPLITS}

    def _column(self, split: str, place: int) -> list[Any]:
        return [own[place] for _, own in sorted(self.predictions[split].items())]

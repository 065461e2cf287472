"""Ordinary fine-tuning on the source domain: AdamW, with a warm-up and then a linear decay."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from numpy.random import Generator, default_rng
from torch import Tensor
from torch.optim import AdamW

from nlp_ttt.model import TwoHeads, Weights
from nlp_ttt.task import SCORED_SPLITS, TEST_SPLITS, TextTask
from nlp_ttt.tokens import Tokenizer, Tokens, length_batches
from transferbench import Learner, Method, Trainer, Update, setting
from transferbench.interfaces import Scores, Stateful

_PREDICTION_TOKENS = 2048
_HEAVY_HIDDEN_SIZE = 256
_BATCHES_SORTED_TOGETHER = 8


@dataclass(frozen=True, kw_only=True)
class FineTune(Method):
    lr: float = setting(4e-5, above=0)
    batch_size: int = setting(32, at_least=1, at_most=4096)
    warmup_share: float = setting(0.1, at_least=0, below=1)
    weight_decay: float = setting(0.01, at_least=0)
    max_grad_norm: float = setting(1.0, above=0)

    def learner(self, task: TextTask, trainer: Trainer, steps: int) -> Learner:
        return FineTuner(self, task, trainer, steps)

    def is_heavy(self, task: TextTask) -> bool:
        return task.pretrained.hidden_size >= _HEAVY_HIDDEN_SIZE

    def objective(
        self, tuner: "FineTuner", inputs: list[Tokens], labels: list[Any]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss to minimise on one batch, and diagnostics to log."""
        loss = tuner.supervised_loss(inputs, labels)
        return loss, {"loss": loss}


class FineTuner(Learner):
    def __init__(self, method: FineTune, task: TextTask, trainer: Trainer, steps: int) -> None:
        self.method, self.task, self.trainer, self.steps = method, task, trainer, steps
        (self.seed,), (self.rng,) = trainer.seeds, trainer.rngs
        self.tokenizer = Tokenizer(task, trainer.device)
        self.inputs = {name: self.tokenizer.encode(own.texts) for name, own in task.splits.items()}
        self.model = trainer.place(TwoHeads(task))
        weights = list(self.model.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [w for w in weights if w.ndim > 1], "weight_decay": method.weight_decay},
            {"params": [w for w in weights if w.ndim == 1], "weight_decay": 0.0},
        ]
        self.optimizer = trainer.prepare(AdamW(groups, method.lr, fused=True))
        self.predictions: dict[str, list[Any]] = {}
        self._batches: dict[int, list[list[int]]] = {}

    def update(self, step: int) -> Update:
        chosen, labels = self.batch(step), self.task.splits["train"].labels
        self.model.train()
        loss, metrics = self.method.objective(
            self, [self.inputs["train"][i] for i in chosen], [labels[i] for i in chosen]
        )
        for group in self.optimizer.param_groups:
            group["lr"] = self.method.lr * rate_factor(step, self.steps, self.method.warmup_share)
        self.trainer.optimize(loss, self.optimizer, self.method.max_grad_norm)
        return Update(metrics=metrics)

    def batch(self, step: int) -> list[int]:
        """Each epoch's order follows from the seed alone, so every method sees the same batches."""
        inputs, size = self.inputs["train"], self.method.batch_size
        epoch, place = divmod(step, math.ceil(len(inputs) / size))
        if epoch not in self._batches:
            lengths, rng = [len(own.ids) for own in inputs], default_rng([self.seed, epoch])
            self._batches = {epoch: epoch_batches(lengths, size, rng)}
        return self._batches[epoch][place]

    def supervised_loss(self, inputs: list[Tokens], labels: list[Any]) -> Tensor:
        with self.trainer.autocast():
            logits = self.model(self.tokenizer.pad(inputs))
        return self.task.loss(logits, labels)

    def predict(self, inputs: list[Tokens]) -> list[Any]:
        self.model.eval()
        predictions: dict[int, Any] = {}
        with torch.no_grad(), self.trainer.autocast():
            for batch in length_batches(inputs, _PREDICTION_TOKENS):
                logits = self.model(self.tokenizer.pad([inputs[i] for i in batch]))
                predictions.update(zip(batch, self.task.decode(logits), strict=True))
        return [predictions[index] for index in range(len(inputs))]

    def evaluate(self) -> Sequence[Scores]:
        self.predictions = {name: self.predict(self.inputs[name]) for name in SCORED_SPLITS}
        return [self.scores(self.predictions)]

    def scores(self, predictions: Mapping[str, list[Any]]) -> Scores:
        return {
            name: {
                **self.task.score(own, self.task.splits[name].labels),
                "truncated": sum(tokens.truncated for tokens in self.inputs[name]),
            }
            for name, own in predictions.items()
        }

    def outputs(self, index: int) -> Mapping[str, Iterable[Mapping[str, Any]]]:
        return {"predictions": self.prediction_rows(prediction=self.predictions)}

    def prediction_rows(self, **columns: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
        """Each test example, with its entry in each of `columns`, which are given by split."""
        for name in TEST_SPLITS:
            for index, (text, label) in enumerate(zip(*self.task.splits[name], strict=True)):
                yield {
                    "split": name,
                    "index": index,
                    **dict(zip(("text", "text_pair"), text, strict=False)),
                    "label": label,
                    **{column: values[name][index] for column, values in columns.items()},
                }

    def parts(self) -> Mapping[str, Stateful]:
        return {"model": Weights(self.model), "optimizer": self.optimizer}

    def model_state(self, index: int) -> Mapping[str, Any]:
        return {"model": Weights(self.model).state_dict()}


def rate_factor(step: int, steps: int, warmup_share: float) -> float:
    """Up to 1 over the warm-up, then down towards 0. No step is wasted at a rate of zero."""
    warmup = int(warmup_share * steps)
    return (step + 1) / warmup if step < warmup else (steps - step) / (steps - warmup)


def epoch_batches(lengths: list[int], size: int, rng: Generator) -> list[list[int]]:
    """Shuffled batches of indices. Sorting a few batches at a time by length saves padding."""
    order, pool = rng.permutation(len(lengths)).tolist(), _BATCHES_SORTED_TOGETHER * size
    for start in range(0, len(order), pool):
        order[start : start + pool] = sorted(order[start : start + pool], key=lengths.__getitem__)
    starts = rng.permutation(range(0, len(order), size))
    return [order[start : start + size] for start in starts]

"""Ordinary fine-tuning on the source domain: AdamW, with a warm-up and then a linear decay."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.random import Generator, default_rng
from torch import Tensor
from torch.optim import AdamW

from nlp_ttt.diagnosis import Diagnosis
from nlp_ttt.heads import TwoHeads, Weights
from nlp_ttt.model import TextModel
from nlp_ttt.problems import Problem
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens, length_batches
from transferbench import Learner, Method, Range, Trainer, Update, setting
from transferbench.interfaces import Scores, Stateful

_HEAVY_HIDDEN_SIZE = 256
_BATCHES_SORTED_TOGETHER = 8
_PIECE_TOKENS = 1536  # About 1.5 GB of BERT-Base's activations.

Objective = tuple[Tensor, dict[str, Tensor]]
"""The loss to minimise on one batch, and diagnostics to log."""


class Piece(NamedTuple):
    """Part of a batch, with its share of the texts or words."""

    inputs: list[Tokens]
    labels: list[Any]
    share: float


@dataclass(frozen=True, kw_only=True)
class FineTune(Method):
    """`diagnosed` is how many examples of each test split get their gradients compared."""

    lr: float = setting(4e-5, above=0, search=Range(1e-5, 1e-3, log=True))
    batch_size: int = setting(32, at_least=1, at_most=4096)
    warmup_share: float = setting(0.1, at_least=0, below=1, search=(0.0, 0.1, 0.2))
    weight_decay: float = setting(0.01, at_least=0)
    max_grad_norm: float = setting(1.0, above=0)
    diagnosed: int = setting(100, at_least=0)

    data_parallel = True

    def learner(self, task: TextTask, trainer: Trainer, steps: int) -> Learner:
        return FineTuner(self, task, trainer, steps)

    def is_heavy(self, task: TextTask) -> bool:
        return task.pretrained.hidden_size >= _HEAVY_HIDDEN_SIZE

    def network(self, task: TextTask, problem: Problem) -> TwoHeads:
        return TwoHeads(task.pretrained, problem)

    def model(self, task: TextTask, problem: Problem, trainer: Trainer) -> TextModel:
        return TextModel.around(self.network(task, problem), task, problem, trainer)

    def objective(
        self, model: TextModel, inputs: list[Tokens], labels: list[Any], rng: Generator
    ) -> Objective:
        loss = model.task_loss(inputs, labels)
        return loss, {"loss": loss}


class FineTuner(Learner):
    def __init__(self, method: FineTune, task: TextTask, trainer: Trainer, steps: int) -> None:
        self.method, self.task, self.trainer, self.steps = method, task, trainer, steps
        self.data = task.data
        self.model = method.model(task, self.data.problem, trainer)
        encode = self.model.tokenizer.encode
        self.inputs = {name: encode(split.texts) for name, split in self.data.splits.items()}
        weights = list(self.model.network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [w for w in weights if w.ndim > 1], "weight_decay": method.weight_decay},
            {"params": [w for w in weights if w.ndim == 1], "weight_decay": 0.0},
        ]
        self.optimizer = trainer.prepare(AdamW(groups, method.lr, fused=True))
        self.diagnosis = Diagnosis(self.model, self.data, self.inputs, method.diagnosed)
        self.predictions: dict[str, list[Any]] = {}
        self._batches = Batches(self.inputs["train"], method.batch_size, self.model.seed)
        self.bounds_memory = method.is_heavy(task) and trainer.device.type == "cpu"

    def update(self, step: int) -> Update:
        shard, labels = self.trainer.shard(self._batches[step]), self.data.splits["train"].labels
        inputs = [self.inputs["train"][index] for index in shard.items]
        self.model.network.train()
        metrics: dict[str, Any] = {}

        def losses() -> Iterator[Tensor]:
            for loss, found in self.terms(inputs, [labels[i] for i in shard.items], shard.rng):
                for name, value in found.items():
                    metrics[name] = metrics.get(name, 0) + value.detach()
                yield shard.weight * loss

        self.descend(losses(), step, self.steps)
        return Update(metrics=metrics)

    def terms(self, inputs: list[Tokens], labels: list[Any], rng: Generator) -> Iterator[Objective]:
        """Their gradients and diagnostics add up to the objective's. One is held at a time."""
        if not self.may_split(FineTune):
            yield self.method.objective(self.model, inputs, labels, rng)
            return
        for piece in self.pieces(inputs, labels, _PIECE_TOKENS):
            loss = piece.share * self.model.task_loss(piece.inputs, piece.labels)
            yield loss, {"loss": loss}

    def may_split(self, known: type[FineTune]) -> bool:
        """An objective that overrides that of `known` may not add up from pieces."""
        return self.bounds_memory and type(self.method).objective is known.objective

    def pieces(self, inputs: list[Tokens], labels: list[Any], most_tokens: int) -> list[Piece]:
        rows = [len(tokens.words) if self.data.problem.by_word else 1 for tokens in inputs]
        return [
            Piece(
                [inputs[place] for place in places],
                [labels[place] for place in places],
                sum(rows[place] for place in places) / sum(rows),
            )
            for places in length_batches([len(tokens.ids) for tokens in inputs], most_tokens)
        ]

    def descend(self, loss: Tensor | Iterable[Tensor], step: int, steps: int) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = self.method.lr * rate_factor(step, steps, self.method.warmup_share)
        self.trainer.optimize(loss, self.optimizer, self.method.max_grad_norm)

    def evaluate(self) -> Sequence[Scores]:
        self.predictions = {
            name: self.model.predict(self.inputs[name]) for name in self.data.scored
        }
        return [self.scores(self.predictions)]

    def scores(self, predictions: Mapping[str, list[Any]]) -> Scores:
        return {
            name: {
                **self.data.problem.score(predicted, self.data.splits[name].labels),
                "examples": len(predicted),
                "truncated": self._truncated(name),
            }
            for name, predicted in predictions.items()
        }

    def _truncated(self, name: str) -> int:
        return self.data.splits[name].cut + sum(tokens.truncated for tokens in self.inputs[name])

    def diagnostics(self, index: int) -> Scores:
        training: dict[str, float] = {
            "examples": len(self.inputs["train"]),
            "truncated": self._truncated("train"),
        }
        return {**self.diagnosis.scores(), "training": training}

    def outputs(self, index: int) -> Mapping[str, Iterable[Mapping[str, Any]]]:
        rows = self.prediction_rows(prediction=self.predictions)
        return {"predictions": rows, "plots": self.diagnosis.plots()}

    def prediction_rows(self, **columns: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
        """Each test example, with its entry in each of `columns`, which are given by split."""
        for name in self.data.tested:
            cosines = self.diagnosis.cosines(name)
            for index, (text, label) in enumerate(self.data.splits[name].examples):
                shown: dict[str, Any] = dict(zip(("text", "text_pair"), text, strict=False))
                if self.data.problem.by_word:
                    shown = {"text": " ".join(text), "tokens": text}
                yield {
                    "split": name,
                    "index": index,
                    **shown,
                    "label": label,
                    **{column: values[name][index] for column, values in columns.items()},
                    "cosine": cosines.get(index),
                }

    def parts(self) -> Mapping[str, Stateful]:
        return {"model": Weights(self.model.network), "optimizer": self.optimizer}

    def model_state(self, index: int) -> Mapping[str, Any]:
        return {
            "model": Weights(self.model.network).state_dict(),
            "problem": self.data.problem.description(),
            "segments": len(self.data.splits["train"].texts[0]),
        }

    def load_model_state(self, state: Mapping[str, Any]) -> None:
        Weights(self.model.network).load_state_dict(state["model"])


class Batches:
    """The indices for each step. They follow from the seed alone, so all methods see the same."""

    def __init__(self, inputs: Sequence[Tokens], size: int, seed: int) -> None:
        self._lengths, self._size, self._seed = [len(tokens.ids) for tokens in inputs], size, seed
        self._epochs: dict[int, list[list[int]]] = {}

    def __getitem__(self, step: int) -> list[int]:
        epoch, place = divmod(step, math.ceil(len(self._lengths) / self._size))
        if epoch not in self._epochs:
            rng = default_rng([self._seed, epoch])
            self._epochs = {epoch: epoch_batches(self._lengths, self._size, rng)}
        return self._epochs[epoch][place]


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

"""Ordinary fine-tuning on the source domain: AdamW, with a warm-up and then a linear decay."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.random import Generator, default_rng
from torch import Tensor
from torch.optim import AdamW

from nlp_ttt.evaluation import Evaluator
from nlp_ttt.heads import Weights
from nlp_ttt.methods.base import TextMethod
from nlp_ttt.model import TextModel
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens, length_batches
from transferbench import Learner, Range, Trainer, Update, UsageError, setting
from transferbench.interfaces import Scores, Stateful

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
class FineTune(TextMethod):
    lr: float = setting(4e-5, above=0, search=Range(1e-5, 1e-3, log=True))
    batch_size: int = setting(32, at_least=1, at_most=4096)
    warmup_share: float = setting(0.1, at_least=0, below=1, search=(0.0, 0.1, 0.2))
    weight_decay: float = setting(0.01, at_least=0)
    max_grad_norm: float = setting(1.0, above=0)

    data_parallel = True

    def learner(self, task: TextTask, trainer: Trainer, steps: int) -> Learner:
        if not task.data.trains:
            return super().learner(task, trainer, steps)
        return FineTuner(self, task, trainer, steps)

    def budget_for(self, task: TextTask, steps: int) -> int:
        return steps if task.data.trains else 0

    @property
    def only_adapts(self) -> bool:
        """Whether it adds nothing to plain fine-tuning but test-time steps, and so can start from a
        model that someone else has fine-tuned."""
        return type(self) is not FineTune and type(self.training()) is FineTune

    def check(self, task: TextTask) -> None:
        if not task.data.trains and not self.only_adapts:
            raise UsageError(
                "there is nothing to train on. Give --train FILE, or methods that train nothing, "
                "as in --methods source,tent."
            )

    def objective(
        self, model: TextModel, inputs: list[Tokens], labels: list[Any], rng: Generator
    ) -> Objective:
        loss = model.task_loss(inputs, labels)
        return loss, {"loss": loss}


class FineTuner(Evaluator):
    def __init__(self, method: FineTune, task: TextTask, trainer: Trainer, steps: int) -> None:
        super().__init__(method.model(task, task.data.problem, trainer), task, method.diagnosed)
        self.method, self.trainer, self.steps = method, trainer, steps
        weights = list(self.model.network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [w for w in weights if w.ndim > 1], "weight_decay": method.weight_decay},
            {"params": [w for w in weights if w.ndim == 1], "weight_decay": 0.0},
        ]
        self.optimizer = trainer.prepare(AdamW(groups, method.lr, fused=True))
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
        by_token = self.data.problem.scores_every_token
        rows = [len(tokens.words) if by_token else 1 for tokens in inputs]
        return [
            Piece(
                [inputs[place] for place in places],
                [labels[place] for place in places],
                sum(rows[place] for place in places) / sum(rows),
            )
            for places in length_batches([tokens.size for tokens in inputs], most_tokens)
        ]

    def descend(self, loss: Tensor | Iterable[Tensor], step: int, steps: int) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = self.method.lr * rate_factor(step, steps, self.method.warmup_share)
        self.trainer.optimize(loss, self.optimizer, self.method.max_grad_norm)

    def diagnostics(self, index: int) -> Scores:
        training: dict[str, float] = {
            "examples": len(self.inputs["train"]),
            "truncated": self.truncated("train"),
        }
        return {**super().diagnostics(index), "training": training}

    def parts(self) -> Mapping[str, Stateful]:
        return {"model": Weights(self.model.network), "optimizer": self.optimizer}

    def model_state(self, index: int) -> Mapping[str, Any]:
        return {"model": Weights(self.model.network).state_dict(), **self.description()}

    def load_model_state(self, state: Mapping[str, Any]) -> None:
        Weights(self.model.network).load_state_dict(state["model"])


class Batches:
    """The indices for each step. They follow from the seed alone, so all methods see the same."""

    def __init__(self, inputs: Sequence[Tokens], size: int, seed: int) -> None:
        self._lengths, self._size, self._seed = [tokens.size for tokens in inputs], size, seed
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

"""Why a test-time step should help or hurt. This reads true labels, and steers nothing.

A step of size η changes an example's task loss by about −η·g_task·g_step, so a positive cosine
between the two gradients predicts a gain. `Diagnosis` takes it for the MLM loss of any trained
model, and `step_cosine` for whatever loss a test-time method steps on.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn

from nlp_ttt.adaptation.adapters import group_batches
from nlp_ttt.adaptation.lowrank import PerExample, has_low_rank_steps
from nlp_ttt.model import TextModel
from nlp_ttt.task import Data, hold_out
from nlp_ttt.tokens import Tokens
from transferbench import plots
from transferbench.interfaces import Scores

MASKINGS = 2
PROBE_STEP_SIZE = 1e-4

Groups = Sequence[Sequence[Tokens]]
Losses = Callable[[TextModel, Groups, Sequence[Generator]], Tensor]
"""A self-supervised objective, in the form of `StepRule.test_losses`."""


class Diagnosis:
    """Of up to `size` examples of each test split. Create it before training, and read it after.

    A model without an MLM head has no second gradient to compare, and is not diagnosed.
    """

    def __init__(
        self, model: TextModel, data: Data, inputs: Mapping[str, list[Tokens]], size: int
    ) -> None:
        self._model, self.size = model, size
        size = 0 if model.network.language is None else size
        self._indices = {
            name: hold_out(range(len(inputs[name])), size)[1] for name in data.tested if size
        }
        self._inputs = {
            name: [inputs[name][i] for i in indices] for name, indices in self._indices.items()
        }
        self._labels = {
            name: [data.splits[name].labels[i] for i in indices]
            for name, indices in self._indices.items()
        }
        self._pretrained_losses = self._mlm_losses()

    def scores(self) -> Scores:
        scores = {}
        for name, (cosine, inner, change) in self._examined.items():
            defined = cosine[~np.isnan(cosine)]
            scores[name] = {
                "mlm_loss_pretrained": self._pretrained_losses[name],
                "mlm_loss": self._losses[name],
                "zero_gradients": len(cosine) - len(defined),
                "probe_loss_change": change.mean(),
            }
            if len(defined):
                scores[name] |= {
                    "cosine": defined.mean(),
                    "cosine_std": defined.std(),
                    "cosine_positive_share": (defined > 0).mean(),
                    "cosine_without_embeddings": np.nanmean(inner),
                    "angle": np.degrees(np.arccos(defined)).mean(),
                }
        return scores

    def cosines(self, split: str) -> dict[int, float]:
        """By each examined example's index."""
        if split not in self._indices:
            return {}
        pairs = zip(self._indices[split], self._examined[split][0].tolist(), strict=True)
        return {index: cosine for index, cosine in pairs if not np.isnan(cosine)}

    def plots(self) -> list[plots.Plot]:
        found, heading = [], "Between each example's MLM and task gradients"
        for name, (cosine, *_) in self._examined.items():
            angle = np.degrees(np.arccos(cosine))
            losses = {"pretrained": self._pretrained_losses[name], "tuned": self._losses[name]}
            found += [
                _histogram(heading, name, "cosine", cosine, np.linspace(-1, 1, 52)),
                _histogram(heading, name, "angle in degrees", angle, np.linspace(0, 180, 62)),
                plots.bars("MLM loss before and after fine-tuning", name, "loss", losses),
            ]
        return found

    def _mlm_losses(self) -> dict[str, float]:
        losses = self._model.own_mlm_losses
        return {name: float(np.mean(losses(inputs))) for name, inputs in self._inputs.items()}

    @cached_property
    def _losses(self) -> dict[str, float]:
        return self._mlm_losses()

    @cached_property
    def _examined(self) -> dict[str, NDArray[Any]]:
        tables = {}
        for name, inputs in self._inputs.items():
            tables[name] = np.zeros((3, len(inputs)))
            read = examine if has_low_rank_steps(self._model.network) else examine_plainly
            for batch in group_batches([[tokens] for tokens in inputs], MASKINGS + 1):
                examples = [inputs[i] for i in batch], [self._labels[name][i] for i in batch]
                tables[name][:, batch] = read(self._model, *examples).cpu().numpy()
        return tables


@torch.no_grad()
def examine(model: TextModel, inputs: Sequence[Tokens], labels: Sequence[Any]) -> Tensor:
    """`[3, examples]`: the cosine, the same without embeddings, and what a small MLM step really
    does to the task loss. A cosine is NaN where either gradient is zero."""
    model.network.eval()
    copies, groups = (
        PerExample(model.network, len(inputs)),
        [[tokens] * MASKINGS for tokens in inputs],
    )
    exact = model.in_fp32()
    task_losses = partial(_task_losses, exact, inputs, labels)
    with copies.stepped({}, 0):
        language = copies.gradient(partial(exact.mlm_losses, groups, model.rngs(inputs)))
        task = copies.gradient(task_losses)
    pairs = (task, language), (task, task), (language, language)
    cosines = _cosines(*starmap(copies.dot, pairs))
    with copies.stepped(language, PROBE_STEP_SIZE):
        after = task_losses()
    return torch.cat([cosines, (after - task_losses())[None]])


@torch.no_grad()
def examine_plainly(model: TextModel, inputs: Sequence[Tokens], labels: Sequence[Any]) -> Tensor:
    """The same as `examine`, from whole gradients and a real step, one example at a time."""
    network, exact = model.network.eval(), model.in_fp32()
    weights = network.shared_parameters()
    tables = {layer.weight for layer in network.modules() if isinstance(layer, nn.Embedding)}
    counted = weights[0].new_tensor([[1, weight not in tables] for weight in weights])
    original, columns = [weight.clone() for weight in weights], []
    for tokens, label in zip(inputs, labels, strict=True):
        with torch.enable_grad():
            before = exact.task_loss([tokens], [label])
            (masked,) = exact.mlm_losses([[tokens] * MASKINGS], model.rngs([tokens]))
            task, language = (
                torch.autograd.grad(loss, weights, materialize_grads=True)
                for loss in (before, masked)
            )
        across, *squares = (
            _layer_products(*pair) @ counted
            for pair in ((task, language), (task, task), (language, language))
        )
        try:
            torch._foreach_add_(weights, language, alpha=-PROBE_STEP_SIZE)
            change = exact.task_loss([tokens], [label]) - before
        finally:
            torch._foreach_copy_(weights, original)
        columns.append(torch.cat([_cosines(across, *squares), change[None]]))
    return torch.stack(columns, dim=1)


def step_cosine(
    model: TextModel,
    losses: Losses,
    inputs: Sequence[Tokens],
    labels: Sequence[Any],
    *,
    size: int,
    arrival: int = 1,
    norms_only: bool = False,
    rows: int = 1,
    grouped: Callable[[Sequence[Tokens]], Groups] | None = None,
) -> dict[str, float]:
    """The mean cosine between the gradient of a step on `losses`, and the task's gradient on the
    examples that are answered after that step. Nothing, if no cosine is defined.

    It reads up to `size` examples, in random order. They step `arrival` at a time, always from
    the unadapted weights. A language model has been scored on a text before it steps on it, so
    there the task's gradient is that of the next arrival. `grouped` puts each input before its
    neighbours, and `rows` is how many rows `losses` makes of such a group.
    """
    model.network.eval()
    chosen = np.random.default_rng(0).permutation(len(inputs))[:size].tolist()
    texts = [inputs[index] for index in chosen]
    groups = grouped(texts) if grouped else [[tokens] for tokens in texts]
    pair = _LossPair(model.in_fp32(), losses, groups, [labels[i] for i in chosen], norms_only, rows)
    is_separate = arrival == 1 and not model.problem.is_causal
    if chosen and is_separate and has_low_rank_steps(model.network, norms_only):
        cosines = pair.low_rank_cosines()
    else:
        cosines = pair.plain_cosines(arrival)
    defined = [cosine for cosine in cosines if not np.isnan(cosine)]
    return {"step_cosine": float(np.mean(defined))} if defined else {}


@dataclass(frozen=True)
class _LossPair:
    """A self-supervised loss and the task's, on examples that are given by their places."""

    model: TextModel
    losses: Losses
    groups: Groups
    labels: Sequence[Any]
    norms_only: bool
    rows: int

    def low_rank_cosines(self) -> Iterator[float]:
        for batch in group_batches(self.groups, self.rows + 1):
            copies = PerExample(self.model.network, len(batch), self.norms_only)
            with copies.stepped({}, 0):
                step = copies.gradient(partial(self._step_losses, batch))
                task = copies.gradient(partial(self._task_losses, batch))
            with torch.no_grad():
                products = starmap(copies.dot, ((task, step), (task, task), (step, step)))
                cosines = _cosines(*products)[0].tolist()
            yield from cosines

    def plain_cosines(self, arrival: int) -> Iterator[float]:
        places = range(len(self.groups))
        units = [places[start : start + arrival] for start in places[::arrival]]
        pairs = pairwise(units) if self.model.problem.is_causal else zip(units, units, strict=True)
        for stepped_on, answered in pairs:
            step = self._gradient(self._step_losses, stepped_on)
            task = self._gradient(self._task_losses, answered)
            products = starmap(_layer_products, ((task, step), (task, task), (step, step)))
            yield _cosines(*(by_layer.sum() for by_layer in products)).item()

    def _step_losses(self, places: list[int]) -> Tensor:
        groups = [self.groups[place] for place in places]
        return self.losses(self.model, groups, self.model.rngs([group[0] for group in groups]))

    def _task_losses(self, places: list[int]) -> Tensor:
        inputs = [self.groups[place][0] for place in places]
        return _task_losses(self.model, inputs, [self.labels[place] for place in places])

    @torch.enable_grad()
    def _gradient(self, losses: Callable[[list[int]], Tensor], unit: range) -> list[Tensor]:
        weights = self.model.network.shared_parameters(self.norms_only)
        total = list(map(torch.zeros_like, weights))
        for batch in group_batches([self.groups[place] for place in unit], self.rows):
            loss = losses([unit[place] for place in batch]).sum()
            torch._foreach_add_(total, torch.autograd.grad(loss, weights, materialize_grads=True))
        return total


def _task_losses(model: TextModel, inputs: Sequence[Tokens], labels: Sequence[Any]) -> Tensor:
    examples = zip(model.logits(inputs), inputs, labels, strict=True)
    return torch.stack(
        [
            model.problem.losses([logits], [tokens], [label]).mean()
            for logits, tokens, label in examples
        ]
    )


def _layer_products(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    return torch.stack([a.flatten().dot(b.flatten()) for a, b in zip(first, second, strict=True)])


def _cosines(products: Tensor, first_squares: Tensor, second_squares: Tensor) -> Tensor:
    lengths = first_squares.sqrt() * second_squares.sqrt()
    return (products / lengths).clamp(-1, 1).where(lengths > 0, torch.nan)


def _histogram(
    heading: str, split: str, label: str, values: NDArray[Any], edges: NDArray[Any]
) -> plots.Plot:
    shares = np.histogram(values[~np.isnan(values)], edges)[0] / len(values)
    centres = (edges[1:] + edges[:-1]) / 2
    return plots.curve(
        heading, f"{split}: {label}", (label, centres), ("share of examples", shares)
    )

"""Why a test-time step should help or hurt. This reads true labels, and steers nothing.

A step of size η changes an example's task loss by about −η·g_task·g_mlm, so a positive cosine
between the two gradients predicts a gain.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nlp_ttt.adaptation.adapters import KEPT_TOKENS
from nlp_ttt.adaptation.lowrank import PerExample
from nlp_ttt.model import TextModel
from nlp_ttt.task import Data, hold_out
from nlp_ttt.tokens import Tokens, length_batches
from transferbench import plots
from transferbench.interfaces import Scores

MASKINGS = 2
PROBE_STEP_SIZE = 1e-4


class Diagnosis:
    """Of up to `size` examples of each test split. Create it before training, and read it after."""

    def __init__(
        self, model: TextModel, data: Data, inputs: Mapping[str, list[Tokens]], size: int
    ) -> None:
        self._model = model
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
            lengths = [len(tokens.ids) for tokens in inputs]
            for batch in length_batches(lengths, KEPT_TOKENS // (MASKINGS + 1)):
                examples = [inputs[i] for i in batch], [self._labels[name][i] for i in batch]
                tables[name][:, batch] = examine(self._model, *examples).cpu().numpy()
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
    exact = replace(model, autocast=nullcontext)  # The probe's effect is below bf16's resolution.

    def task_losses() -> Tensor:
        pairs = zip(exact.logits(inputs), labels, strict=True)
        return torch.stack(
            [model.problem.row_losses(logits, [label]).mean() for logits, label in pairs]
        )

    with copies.stepped({}, 0):
        language = copies.gradient(partial(exact.mlm_losses, groups, model.rngs(inputs)))
        task = copies.gradient(task_losses)
    lengths = copies.dot(task, task).sqrt() * copies.dot(language, language).sqrt()
    cosines = (copies.dot(task, language) / lengths).clamp(-1, 1).where(lengths > 0, torch.nan)
    with copies.stepped(language, PROBE_STEP_SIZE):
        after = task_losses()
    return torch.cat([cosines, (after - task_losses())[None]])


def _histogram(
    heading: str, split: str, label: str, values: NDArray[Any], edges: NDArray[Any]
) -> plots.Plot:
    shares = np.histogram(values[~np.isnan(values)], edges)[0] / len(values)
    centres = (edges[1:] + edges[:-1]) / 2
    return plots.curve(
        heading, f"{split}: {label}", (label, centres), ("share of examples", shares)
    )

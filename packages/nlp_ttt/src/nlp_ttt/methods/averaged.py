"""The control for `agreement`: go straight to the mean prediction, and change no weight."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from nlp_ttt.adaptation.adapters import Adapter, LowRankAdapter
from nlp_ttt.methods.agreement import Agreement, consensus
from nlp_ttt.task import TextTask
from nlp_ttt.tokens import Tokens
from transferbench import UsageError, setting

_ABOUT_GRADIENTS = ("test_steps", "weights", "arrival", "reset", "retrieval")


class Averaging(LowRankAdapter):
    method: "Averaged"
    takes_gradients = False

    @torch.no_grad()
    def logits(self, groups: list[list[Tokens]], sizes: Sequence[float]) -> list[list[Tensor]]:
        self.model.network.eval()
        inputs = [group[0] for group in groups]
        by_view = self.method.view_logits(self.model, inputs, self.model.rngs(inputs))
        return [[_towards_consensus(views, size) for views in by_view] for size in sizes]


def _towards_consensus(views: Tensor, share: float) -> Tensor:
    """Logits whose number or probabilities lie that share of the way from the first view's."""
    moved = consensus(views[:1]).lerp(consensus(views), share)
    return moved if views.shape[2] == 1 else moved.log()


@dataclass(frozen=True, kw_only=True)
class Averaged(Agreement):
    """A step size is the share of the way from an input's own prediction to the mean."""

    step_sizes: tuple[float, ...] = setting((0, 1), at_least=0, at_most=1)

    def check(self, task: TextTask) -> None:
        super().check(task)
        for name in _ABOUT_GRADIENTS:
            if getattr(self, name) != getattr(Averaged, name):
                raise UsageError(f"averaged takes no gradient step, so {name} cannot be set.")

    @property
    def adapter_class(self) -> type[Adapter]:
        return Averaging

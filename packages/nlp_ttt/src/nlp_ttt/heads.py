"""One encoder under two heads: the task's, and the pretrained one for masked words."""

from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from transformers import (
    AutoModelForMaskedLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
)

from nlp_ttt.pretrained import Pretrained
from nlp_ttt.problems import Problem
from nlp_ttt.tokens import IGNORED, Masked


class TwoHeads(nn.Module):
    def __init__(self, pretrained: Pretrained, problem: Problem) -> None:
        super().__init__()
        # Otherwise every load reports that the new head is new, and that the other is unused.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        kind = (
            AutoModelForTokenClassification
            if problem.by_word
            else AutoModelForSequenceClassification
        )
        folder, options = pretrained.folder, {"use_safetensors": True, "dtype": "float32"}
        self.supervised: Any = kind.from_pretrained(
            folder, num_labels=max(1, len(problem.classes)), **options
        )
        self.language: Any = AutoModelForMaskedLM.from_pretrained(folder, **options)
        setattr(self.language, self.language.base_model_prefix, self.encoder)
        self.language.tie_weights()

    @property
    def encoder(self) -> Any:
        return self.supervised.base_model

    @property
    def decoder(self) -> nn.Linear:
        """The MLM head's last layer, whose matrix is usually the encoder's word embeddings."""
        return self.language.get_output_embeddings()

    def shared_layers(self, norms_only: bool = False) -> list[nn.Module]:
        """The layers with weights that both losses reach: the encoder's, except for its pooler."""
        return [
            layer
            for name, layer in self.encoder.named_modules()
            if list(layer.parameters(recurse=False)) and not name.startswith("pooler")
            if isinstance(layer, nn.LayerNorm) or not norms_only
        ]

    def shared_parameters(self, norms_only: bool = False) -> list[Tensor]:
        return [weight for layer in self.shared_layers(norms_only) for weight in layer.parameters()]

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """The task head's logits."""
        return self.supervised(**inputs).logits.float()

    def mean_states(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """The mean of each input's last hidden states."""
        states, real = self.encoder(**inputs).last_hidden_state.float(), inputs["attention_mask"]
        return (states * real.unsqueeze(2)).sum(dim=1) / real.sum(dim=1, keepdim=True)

    def mlm_losses(self, masked: Masked) -> Tensor:
        """Each group's mean cross-entropy. The head runs on the selected positions only."""

        def select(encoder: nn.Module, arguments: Any, output: Any) -> None:
            output.last_hidden_state = output.last_hidden_state.flatten(0, 1)[masked.positions]

        with self.encoder.register_forward_hook(select):
            logits = self.language(**masked.inputs).logits.float()
        losses = nn.functional.cross_entropy(
            logits.flatten(0, 1), masked.targets.flatten(), ignore_index=IGNORED, reduction="none"
        )
        counts = (masked.targets != IGNORED).sum(dim=1).clamp(min=1)
        return losses.view_as(masked.targets).sum(dim=1) / counts


class Weights:
    """A module's state with each weight once, however many heads share it."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module

    def state_dict(self) -> dict[str, Tensor]:
        return dict(self._module.named_parameters())

    @torch.no_grad()
    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        for name, weight in self._module.named_parameters():
            weight.copy_(state[name])

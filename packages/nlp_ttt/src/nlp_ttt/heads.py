"""One encoder under two heads: the task's and, where there is one, that for masked words."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

import nlp_ttt.onednn as onednn
from nlp_ttt.pretrained import Pretrained
from nlp_ttt.problems import Problem, Questions
from nlp_ttt.tokens import IGNORED, Masked
from transferbench import UsageError
from transferbench.nn.onednn import is_faster

NO_MLM_HEAD = (
    "the model has no masked-language-modelling head, and this method needs one. Name the "
    "pretrained model that it came from with --set parent=NAME, or use a method such as tent."
)
# By family, the part of an encoder layer from which on no token is mixed with another. In all
# of these families, a head for whole texts reads the first token alone.
_AFTER_ATTENTION = {
    **dict.fromkeys(
        ("bert", "electra", "roberta", "xlm-roberta"), "encoder.layer.{}.attention.output"
    ),
    "distilbert": "transformer.layer.{}.sa_layer_norm",
}


class TwoHeads(nn.Module):
    """`mlm_source` gives the MLM head, if any. It is `pretrained` itself, or its parent."""

    def __init__(
        self, pretrained: Pretrained, problem: Problem, mlm_source: Pretrained | None
    ) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._finds_answers = isinstance(problem, Questions)
        self._scores_whole_texts = problem.head == "SequenceClassification"
        self.supervised: Any = _with_task_head(pretrained, problem)
        self.supervised.config.update({"pad_token_id": pretrained.padding_id})
        self.language: Any = None
        self._mlm_source = mlm_source
        if mlm_source:
            self.language, _ = _load(transformers.AutoModelForMaskedLM, mlm_source)
            setattr(self.language, self.language.base_model_prefix, self.encoder)
            self.language.tie_weights()
        if is_faster():
            onednn.convert(self)

    @property
    def encoder(self) -> Any:
        return self.supervised.base_model

    @property
    def decoder(self) -> Any:
        """The MLM head's last layer, if any. Its matrix is usually the word embeddings."""
        return None if self.language is None else self.language.get_output_embeddings()

    def load_pretrained_encoder(self) -> None:
        """Put the encoder back to the weights that the MLM head was trained with."""
        if self._mlm_source is None:
            raise UsageError(NO_MLM_HEAD)
        body, _ = _load(transformers.AutoModel, self._mlm_source)
        self.encoder.load_state_dict(body.state_dict(), strict=False)  # Only some have a pooler.

    def shared_layers(self, norms_only: bool = False) -> list[nn.Module]:
        """The layers with weights that both losses reach: the encoder's, except for its pooler."""
        return [
            layer
            for name, layer in self.encoder.named_modules()
            if list(layer.parameters(recurse=False)) and not name.startswith("pooler")
            if "Norm" in type(layer).__name__ or not norms_only
        ]

    def shared_parameters(self, norms_only: bool = False) -> list[Tensor]:
        layers = self.shared_layers(norms_only)
        weights = (weight for layer in layers for weight in layer.parameters(recurse=False))
        return list(dict.fromkeys(weights))  # Two layers may share one.

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """The task head's logits: `[inputs, outputs]`, or `[inputs, tokens, outputs]`."""
        ids = inputs["input_ids"]
        if self._scores_whole_texts and self._after_last_attention():
            firsts = torch.arange(0, ids.numel(), ids.shape[1], device=ids.device)
            with self._only_at(firsts.unsqueeze(1)):
                return self.supervised(**inputs).logits.float()
        output = self.supervised(**inputs)
        if self._finds_answers:
            return torch.stack([output.start_logits, output.end_logits], dim=2).float()
        return output.logits.float()

    def mean_states(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """The mean of each input's last hidden states."""
        states, real = self.encoder(**inputs).last_hidden_state.float(), inputs["attention_mask"]
        return (states * real.unsqueeze(2)).sum(dim=1) / real.sum(dim=1, keepdim=True)

    def mlm_losses(self, masked: Masked) -> Tensor:
        """Each group's mean cross-entropy. The head runs on the selected positions only."""
        if self.language is None:
            raise UsageError(NO_MLM_HEAD)

        with self._only_at(masked.positions):
            logits = self.language(**masked.inputs).logits.float()
        losses = nn.functional.cross_entropy(
            logits.flatten(0, 1), masked.targets.flatten(), ignore_index=IGNORED, reduction="none"
        )
        counts = (masked.targets != IGNORED).sum(dim=1).clamp(min=1)
        return losses.view_as(masked.targets).sum(dim=1) / counts

    def _only_at(self, positions: Tensor) -> RemovableHandle:
        """A hook that drops all other tokens from the encoder, as early as that changes nothing.

        `positions` index the flattened tokens, and their shape replaces `[inputs, tokens]`.
        """

        def select_inputs(layer: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            return tuple(states.flatten(0, 1)[positions] for states in arguments)

        def select_output(encoder: nn.Module, arguments: Any, output: Any) -> None:
            output.last_hidden_state = output.last_hidden_state.flatten(0, 1)[positions]

        if layer := self._after_last_attention():
            return layer.register_forward_pre_hook(select_inputs)
        return self.encoder.register_forward_hook(select_output)

    def _after_last_attention(self) -> nn.Module | None:
        config = self.encoder.config
        path = _AFTER_ATTENTION.get(config.model_type)
        # In training, dropout would draw other numbers for fewer tokens.
        if path is None or self.encoder.training or config.chunk_size_feed_forward:
            return None
        return self.encoder.get_submodule(path.format(config.num_hidden_layers - 1))


def _with_task_head(pretrained: Pretrained, problem: Problem) -> Any:
    """The model's head if it was trained for `problem`, and otherwise a new one."""
    auto_class = getattr(transformers, f"AutoModelFor{problem.head}")
    if pretrained.has_head_for(problem):
        model, missing = _load(auto_class, pretrained)
        if missing:
            raise UsageError(f"the weights of {pretrained.name!r} lack {min(missing)}.")
        return model
    outputs = 2 if isinstance(problem, Questions) else max(1, len(problem.classes))
    if pretrained.problem is None:
        return _load(auto_class, pretrained, num_labels=outputs)[0]
    # Loading it whole would keep the old head wherever that happens to have the same shape.
    config = copy.deepcopy(pretrained.config)
    config.update({"num_labels": outputs, "problem_type": None})
    model = auto_class.from_config(config, dtype="float32")
    body, _ = _load(transformers.AutoModel, pretrained)
    model.base_model.load_state_dict(body.state_dict(), strict=False)  # Only some have a pooler.
    return model.eval()


def _load(auto_class: Any, pretrained: Pretrained, **options: Any) -> tuple[Any, set[str]]:
    """The model, and the names of the weights that its files lack."""
    model, report = auto_class.from_pretrained(
        min(pretrained.weights).parent,
        use_safetensors=True,
        trust_remote_code=False,
        dtype="float32",
        output_loading_info=True,
        **options,
    )
    return model, set(report["missing_keys"])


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

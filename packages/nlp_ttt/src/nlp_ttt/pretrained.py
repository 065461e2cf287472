"""Finds a model and says what it can do, from its configuration. Weights come when first needed."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open

from nlp_ttt.hub import HubError, fetch
from nlp_ttt.problems import (
    Classification,
    Entities,
    LanguageModelling,
    Problem,
    Questions,
    Regression,
    SpanFinding,
    Tagging,
)
from transferbench import UsageError
from transferbench.storage.files import user_path

_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")  # The last: SentencePiece.
_TOKENIZER_FILES = (
    *(*_VOCABULARIES, "merges.txt"),
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
)
# These entries of config.json say where and how it was saved, and nothing about the model.
_CONFIG_ORIGIN = ("_name_or_path", "transformers_version")
_DESCRIPTION = ["*.json", "*.txt", "*.model"]
_WEIGHTS = "model*.safetensors"
_ENTITY_TAG = re.compile(r"O|[BIESLU]-.+")


@dataclass(frozen=True)
class Pretrained:
    """`name` is a folder or a repository on the Hub, and `folder` holds at least its `config`."""

    name: str
    folder: Path
    config: Any

    @property
    def hidden_size(self) -> int:
        return self.config.hidden_size

    @property
    def padding_id(self) -> int:
        """A decoder often has none, and its end token serves."""
        ids = (getattr(self.config, name, None) for name in ("pad_token_id", "eos_token_id"))
        found = next((value for value in ids if value is not None), 0)
        return found[0] if isinstance(found, list) else found

    @cached_property
    def longest_input(self) -> int | None:
        """None for a model that has no table of positions, and so no limit."""
        longest = getattr(self.config, "max_position_embeddings", None)
        for name, layer in self._skeleton("AutoModel").named_modules():
            padding = getattr(layer, "padding_idx", None)
            if name.endswith("position_embeddings") and padding is not None:
                return len(layer.weight) - padding - 1  # RoBERTa's positions start after it.
        return longest if longest and longest > 0 else None

    @cached_property
    def problem(self) -> Problem | None:
        """What its head was trained for, with the head's label names. None if it has no head."""
        architecture, labels = " ".join(self.config.architectures or ()), self.config.id2label
        classes = tuple(str(labels[number]) for number in sorted(labels))
        if "ForTokenClassification" in architecture:
            if set(classes) == set(SpanFinding.classes):
                return SpanFinding(classes)
            typed = all(map(_ENTITY_TAG.fullmatch, classes))
            return Entities(classes) if typed else Tagging(classes)
        if "ForSequenceClassification" in architecture:
            return Classification(classes) if len(classes) > 1 else Regression()
        if "ForQuestionAnswering" in architecture:
            return Questions()
        if self.config.is_encoder_decoder:
            return None
        is_decoder = getattr(self.config, "is_decoder", False) or not self.can_take("MaskedLM")
        return LanguageModelling() if is_decoder and self.can_take("CausalLM") else None

    def can_take(self, head: str) -> bool:
        """Whether transformers can put such a head, say `QuestionAnswering`, on this model."""
        words = re.sub("(?<=[a-z])(?=[A-Z])", "_", head).upper()
        return type(self.config) in getattr(transformers, f"MODEL_FOR_{words}_MAPPING")

    def has_head_for(self, problem: Problem) -> bool:
        """Classes fit if they are the head's label names, or its labels' numbers, in order."""
        if self.problem is None or self.problem.kind != problem.kind:
            return False
        names = self.problem.classes
        return problem.classes in (names, tuple(range(len(names))))

    @cached_property
    def has_mlm_head(self) -> bool:
        """Whether the weights hold one. Its last matrix proves nothing: it is the embeddings."""
        if not self.can_take("MaskedLM"):
            return False
        model = self._skeleton("AutoModelForMaskedLM")
        elsewhere = {*model.base_model.parameters(), *model.get_output_embeddings().parameters()}
        matrices = {
            name
            for name, weight in model.named_parameters()
            if weight.ndim > 1 and weight not in elsewhere
        }
        if not matrices:  # Such a head is the embeddings alone, and only its name shows it.
            return type(model).__name__ in (self.config.architectures or ())
        return matrices <= set().union(*self.weights.values())

    def tokenizer(self, by_word: bool = False) -> Any:
        # Words come without the spaces between them, which byte-level tokenizers must put back.
        options = {"add_prefix_space": True} if by_word else {}
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                self.folder, trust_remote_code=False, **options
            )
        except (OSError, ValueError, ImportError) as error:
            raise UsageError(f"cannot load the tokenizer of {self.name!r}: {error}") from None
        if not tokenizer.is_fast:
            raise UsageError(f"model {self.name!r} needs a tokenizer.json, for its words' places.")
        return tokenizer

    @cached_property
    def weights(self) -> dict[Path, list[str]]:
        """Each file of weights, with the names in it. They are downloaded here."""
        found = sorted(_locate(self.name, [*_DESCRIPTION, _WEIGHTS]).glob("*.safetensors"))
        if not found:
            raise UsageError(
                f"model {self.name!r} has no safetensors weights in {self.folder}. Pickled ones "
                "are not loaded, as they can run code: convert them with save_pretrained."
            )
        try:
            return {path: _tensor_names(path) for path in found}
        except (OSError, SafetensorError) as error:
            raise UsageError(f"cannot read model {self.name!r}: {error}") from None

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        tokenizer = (path for name in _TOKENIZER_FILES for path in sorted(self.folder.glob(name)))
        return {
            "model": "+".join(map(_digest, self.weights)),
            "model_config": _config_digest(json.loads((self.folder / "config.json").read_bytes())),
            "tokenizer": "+".join(map(_digest, tokenizer)),
        }

    def check_is_parent_of(self, child: "Pretrained") -> None:
        """Its MLM head must fit the child's encoder, and mean the same tokens by its outputs."""
        refusal = f"{self.name} is not the parent of {child.name}"
        for name in ("model_type", "hidden_size", "vocab_size"):
            found, wanted = (getattr(model.config, name) for model in (self, child))
            if found != wanted:
                raise UsageError(f"{refusal}: its {name} is {found}, not {wanted}.")
        if self.tokenizer().get_vocab() != child.tokenizer().get_vocab():
            raise UsageError(f"{refusal}: it has another vocabulary.")
        if not self.has_mlm_head:
            raise UsageError(f"the parent {self.name} has no masked-language-modelling head.")

    def check_unchanged(self, fingerprints: dict[str, str]) -> None:
        if fingerprints != self.fingerprints:
            raise UsageError(
                f"model {self.name!r} has changed since this run, which trained nothing and so "
                "kept no copy of it."
            )

    def _skeleton(self, auto_class: str) -> Any:
        """The model's layers, with no memory behind their weights."""
        with torch.device("meta"):
            return getattr(transformers, auto_class).from_config(self.config)


def find_pretrained(name: str) -> Pretrained:
    """Refuse a model that cannot serve, before its weights are downloaded."""
    # Otherwise every load reports that the new head is new, and that the other is unused.
    transformers.logging.set_verbosity_error()
    folder = _locate(name, _DESCRIPTION)
    pretrained = Pretrained(name, folder, _read_config(name, folder))
    config, problem = pretrained.config, pretrained.problem
    is_encoder = pretrained.can_take("MaskedLM") and not config.is_encoder_decoder
    if not (pretrained.can_take(problem.head) if problem else is_encoder):
        raise UsageError(
            f"model {name!r} is of type {config.model_type}, and is no text encoder, no causal "
            "language model, and not fine-tuned to classify, rate, tag or extract answers."
        )
    if problem and len(problem.classes) > 1:
        if getattr(config, "problem_type", None) not in (None, "single_label_classification"):
            raise UsageError(
                f"model {name!r} gives each text several labels or numbers "
                f"({config.problem_type}), and the suite scores one."
            )
        if len(set(problem.classes)) < len(problem.classes):
            raise UsageError(f"model {name!r} has two labels of one name in its config.json.")
    if not any(any(folder.glob(pattern)) for pattern in _VOCABULARIES):
        raise UsageError(f"model {name!r} has no tokenizer: none of {', '.join(_VOCABULARIES)}.")
    return pretrained


def _read_config(name: str, folder: Path) -> Any:
    try:
        family = dict(json.loads((folder / "config.json").read_bytes())).get("model_type")
        if family in transformers.CONFIG_MAPPING:
            return transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # A wrong entry raises whatever that model's class makes of it.
        raise UsageError(f"cannot read model {name!r}: {error}") from None
    raise UsageError(
        f"model {name!r} is of type {family}, which transformers does not know. Code that comes "
        "with a model is never run."
    )


def _locate(name: str, patterns: list[str]) -> Path:
    if name and (folder := user_path(name)).is_dir():
        return folder
    try:
        return fetch(name, "model", patterns)
    except HubError as error:
        raise UsageError(
            f"model {name!r} is not a folder, and cannot be had from the Hub ({error}). "
            "Check the name, or pass --model DIR."
        ) from None


def _tensor_names(path: Path) -> list[str]:
    with safe_open(path, framework="pt") as file:
        return file.keys()


def _config_digest(config: dict[str, Any]) -> str:
    content = {key: value for key, value in config.items() if key not in _CONFIG_ORIGIN}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _digest(path: Path) -> str:
    """Many tasks share a model of hundreds of megabytes, so a process reads each version once."""
    status = path.stat()
    return _version_digest(path.resolve(), status.st_size, status.st_ctime_ns, status.st_mtime_ns)


@cache
def _version_digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]

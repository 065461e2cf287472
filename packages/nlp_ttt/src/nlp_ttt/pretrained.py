"""Finds a pretrained model, and checks that it is usable without loading its weights."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from nlp_ttt.hub import HubError, fetch
from transferbench import UsageError
from transferbench.storage.files import user_path

# The families whose encoders are only linear, embedding and LayerNorm layers, as `lowrank` needs,
# and how the names of their MLM heads' weights begin.
_MLM_HEADS = {
    "bert": "cls.predictions.transform.",
    "distilbert": "vocab_transform.",
    "roberta": "lm_head.dense.",
}
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json")
_TOKENIZER_FILES = (
    *(*_VOCABULARIES, "merges.txt"),
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
)
# These entries of config.json say where and how it was saved, and nothing about the model.
_CONFIG_ORIGIN = ("_name_or_path", "transformers_version")


@dataclass(frozen=True)
class Pretrained:
    folder: Path
    hidden_size: int
    longest_input: int
    fingerprints: dict[str, str]


def find_pretrained(name: str) -> Pretrained:
    """`name` is a folder, or a repository on the Hub."""
    folder = _locate(name)
    weights = sorted(folder.glob("*.safetensors"))
    if not weights:
        raise UsageError(f"model {name!r} has no safetensors weights. Pickled ones are not loaded.")
    if not any((folder / file).exists() for file in _VOCABULARIES):
        raise UsageError(f"model {name!r} has no tokenizer: none of {', '.join(_VOCABULARIES)}.")
    try:
        config = json.loads((folder / "config.json").read_bytes())
        keys = [key for path in weights for key in _keys(path)]
    except (OSError, ValueError, SafetensorError) as error:
        raise UsageError(f"cannot read model {name!r}: {error}") from None
    family = config.get("model_type")
    if family not in _MLM_HEADS:
        raise UsageError(
            f"model {name!r} is of type {family}. Use one of: {', '.join(_MLM_HEADS)}."
        )
    if not any(key.startswith(_MLM_HEADS[family]) for key in keys):
        raise UsageError(
            f"model {name!r} has no masked-language-modelling head. Use a pretrained model, such "
            "as google-bert/bert-base-uncased, rather than a fine-tuned one."
        )
    return Pretrained(
        folder,
        hidden_size=config.get("hidden_size") or config.get("dim", 768),
        longest_input=config.get("max_position_embeddings", 512) - 2 * (family == "roberta"),
        fingerprints={
            "model": "+".join(map(_digest, weights)),
            "model_config": _config_digest(config),
            "tokenizer": "+".join(
                _digest(folder / name) for name in _TOKENIZER_FILES if (folder / name).exists()
            ),
        },
    )


def _locate(name: str) -> Path:
    if name and (folder := user_path(name)).is_dir():
        return folder
    try:
        return fetch(name, "model", ["*.json", "*.txt", "model*.safetensors"])
    except HubError as error:
        raise UsageError(
            f"model {name!r} is not a folder, and cannot be had from the Hub ({error}). "
            "Check the name, or pass --model DIR."
        ) from None


def _keys(path: Path) -> list[str]:
    with safe_open(path, framework="pt") as file:
        return file.keys()


def _config_digest(config: dict[str, Any]) -> str:
    content = {key: value for key, value in config.items() if key not in _CONFIG_ORIGIN}
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]

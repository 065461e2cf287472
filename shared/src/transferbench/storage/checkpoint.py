"""Checkpoints as one safetensors file, so that loading never unpickles anything.

The arrays are the file's tensors. The nest around them is JSON in its header, with each
container and array written as a one-key object that names its kind.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from transferbench.errors import DamagedFileError
from transferbench.storage.files import FORMAT_VERSION, check_version, replacing


def save_checkpoint(path: Path, state: Mapping[str, Any], backup: Path | None = None) -> None:
    tensors: dict[str, torch.Tensor] = {}
    nest = json.dumps(_flatten(state, "", tensors))
    with replacing(path, backup) as scratch:
        try:
            save_file(tensors, scratch, {"format_version": str(FORMAT_VERSION), "state": nest})
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None


def load_checkpoint(path: Path | str) -> dict[str, Any]:
    """The saved state, with its tensors on the CPU."""
    try:
        with safe_open(path, framework="pt") as file:
            header = file.metadata() or {}
            check_version(header.get("format_version"), path)
            return _rebuild(json.loads(header["state"]), file)
    except SafetensorError as error:
        raise DamagedFileError(f"{path} is damaged ({error}). Delete it to start afresh.") from None


def _flatten(node: Any, name: str, tensors: dict[str, torch.Tensor]) -> Any:
    if isinstance(node, torch.Tensor):
        # Copied, because safetensors refuses tied weights and overlapping views.
        tensors[name] = node.detach().to("cpu", copy=True).contiguous()
        return {"tensor": name}
    if isinstance(node, np.ndarray):
        tensors[name] = torch.from_numpy(np.require(node, requirements=["C", "W"]))
        return {"array": name}
    if isinstance(node, Mapping):
        pairs = node.items()
        return {"dict": [[key, _flatten(value, f"{name}/{key}", tensors)] for key, value in pairs]}
    if isinstance(node, list | tuple):
        entries = [_flatten(value, f"{name}/{i}", tensors) for i, value in enumerate(node)]
        return {"tuple" if isinstance(node, tuple) else "list": entries}
    return node.item() if isinstance(node, np.generic) else node


def _rebuild(node: Any, file: Any) -> Any:
    match node:
        case {"tensor": name}:
            return file.get_tensor(name).clone()
        case {"array": name}:
            return file.get_tensor(name).clone().numpy()
        case {"dict": pairs}:
            return {key: _rebuild(value, file) for key, value in pairs}
        case {"list": entries}:
            return [_rebuild(entry, file) for entry in entries]
        case {"tuple": entries}:
            return tuple(_rebuild(entry, file) for entry in entries)
    return node

"""Checkpoints as one safetensors file, so that loading never unpickles anything.

The arrays are the file's tensors. The nest around them is JSON, with each container and array
written as a one-key object that names its kind. That text is one more tensor, of bytes, because
safetensors limits its header to 100 MB. Format 1 kept it in the header, and had no checksum.
"""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from transferbench.errors import DamagedFileError
from transferbench.storage.files import FORMAT_VERSION, check_version, replacing

_NEST = "state"  # The names of all other tensors begin with a slash.


def save_checkpoint(path: Path, state: Mapping[str, Any], backup: Path | None = None) -> None:
    tensors: dict[str, torch.Tensor] = {}
    nest = json.dumps(_flatten(state, "", tensors))
    tensors[_NEST] = torch.frombuffer(bytearray(nest, "ascii"), dtype=torch.uint8)
    header = {"format_version": str(FORMAT_VERSION), "checksum": _checksum(tensors)}
    with replacing(path, backup) as scratch:
        try:
            save_file(tensors, scratch, header)
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None


def load_checkpoint(path: Path | str) -> dict[str, Any]:
    """The saved state, with its tensors on the CPU."""
    try:
        with safe_open(path, framework="pt") as file:
            header = file.metadata() or {}
            check_version(header.get("format_version"), path)
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if header["format_version"] == "1":
            return _rebuild(json.loads(header[_NEST]), tensors)
        if _checksum(tensors) == header["checksum"]:
            return _rebuild(json.loads(tensors[_NEST].numpy().tobytes()), tensors)
        cause = "its checksum does not match"
    except (SafetensorError, KeyError, json.JSONDecodeError) as error:
        cause = str(error)
    raise DamagedFileError(f"{path} is damaged ({cause}).", "Delete it to start afresh.")


def _checksum(tensors: Mapping[str, torch.Tensor]) -> str:
    """CRC-32, which finds accidental damage as well as a hash does, and is faster."""
    checksum = 0
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            # A dimension of one element may have any stride, which a view as bytes would refuse.
            flat = tensor.as_strided([tensor.numel()], [1])
            checksum = zlib.crc32(flat.view(torch.uint8).numpy().data, checksum)
    return f"{checksum:08x}"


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


def _rebuild(node: Any, tensors: Mapping[str, torch.Tensor]) -> Any:
    match node:
        case {"tensor": name}:
            return tensors[name]
        case {"array": name}:
            return tensors[name].numpy()
        case {"dict": pairs}:
            return {key: _rebuild(value, tensors) for key, value in pairs}
        case {"list": entries}:
            return [_rebuild(entry, tensors) for entry in entries]
        case {"tuple": entries}:
            return tuple(_rebuild(entry, tensors) for entry in entries)
    return node

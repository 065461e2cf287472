"""Tells whether a run's files are still as they were written."""

import hashlib
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from transferbench.errors import DamagedFileError
from transferbench.storage.files import read_json, read_jsonl

_CHECKPOINT = "checkpoint.safetensors"
_TEXTS = ("suite", "experiment", "task", "method", "variant", "model", "preset", "config_id")
# The keys that every format has written into each file, with their types.
_KEYS: dict[str, dict[str, Any]] = {
    "config.json": {
        **dict.fromkeys((*_TEXTS, "device", "precision", "backend"), str),
        **dict.fromkeys(("budget", "seed", "evaluations"), int),
        **dict.fromkeys(("task_settings", "method_settings"), dict),
        "report": {
            **dict.fromkeys(("summary", "step_unit"), str),
            **dict.fromkeys(("position", "metrics", "gathered"), list),
            "departures": dict,
        },
    },
    "provenance.json": {"data": dict, "libraries": dict, "hardware": str, "commit": str | None},
    "status.json": {"status": str, "error": str | None},
}
_RECORD_KEYS = {"step": int, "split": str, "metric": str, "value": int | float}


def checksums(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file that a run has written into `folder`."""
    paths = (folder / "config.json", folder / "provenance.json", folder / _CHECKPOINT)
    return {
        path.name: _sha256(path)
        for path in (*paths, *sorted(folder.glob("[!.]*.jsonl")))
        if path.exists()
    }


def read_run_file(path: Path) -> dict[str, Any]:
    """One of a run's JSON files, with all the keys that it must have."""
    if not path.exists():
        raise _damaged(path, "is missing")
    try:
        content = read_json(path)
    except DamagedFileError:
        raise _damaged(path, "is damaged") from None
    _check_keys(content, _KEYS[path.name], path)
    return content


def check_run(folder: Path, is_done: bool) -> None:
    """For a run that has ended. Its checkpoint may be missing: users delete them for space."""
    config = read_run_file(folder / "config.json")
    read_run_file(folder / "provenance.json")
    stored = read_run_file(status := folder / "status.json")
    if stored["status"] not in ("done", "failed"):
        raise _damaged(status, "is damaged")
    if "versions" not in config and "checksums" not in stored:
        _check_format_1(folder, is_done)
        return
    _check_keys(stored, {"checksums": dict}, status)
    for name, checksum in stored["checksums"].items():
        path = folder / Path(name).name
        if not path.is_file() and name != _CHECKPOINT:
            raise _damaged(path, "is missing")
        if path.is_file() and _sha256(path) != checksum:
            raise _damaged(path, "is damaged: it has changed since the run ended")


def _check_format_1(folder: Path, is_done: bool) -> None:
    """That format has no checksums, so only files that are cut short or garbled can be told."""
    costs = set()
    for path in folder.glob("[!.]*.jsonl"):
        try:
            rows = list(read_jsonl(path))
        except DamagedFileError:
            raise _damaged(path, "is damaged") from None
        if path.name == "metrics.jsonl":
            for record in rows:
                _check_keys(record, _RECORD_KEYS, path)
            costs = {record["metric"] for record in rows if record["split"] == "all"}
    if is_done and "test_seconds" not in costs:  # The costs are written after the scores.
        path = folder / "metrics.jsonl"
        raise _damaged(path, "is damaged: it is cut short" if path.exists() else "is missing")
    if (path := folder / _CHECKPOINT).exists():
        try:
            with safe_open(path, framework="numpy"):
                pass
        except SafetensorError:
            raise _damaged(path, "is damaged") from None


def _check_keys(content: dict[str, Any], kinds: dict[str, Any], path: Path) -> None:
    for key, kind in kinds.items():
        is_nest = isinstance(kind, dict)
        if key not in content or not isinstance(content[key], dict if is_nest else kind):
            raise _damaged(path, f"is damaged: it has no valid {key!r}")
        if is_nest:
            _check_keys(content[key], kind, path)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _damaged(path: Path, problem: str) -> DamagedFileError:
    return DamagedFileError(
        f"{path} {problem}.", "Repeat that run's command to redo it, or delete its folder."
    )

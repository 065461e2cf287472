"""Files that are either written whole or not at all."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from transferbench.errors import DamagedFileError, UsageError

FORMAT_VERSION = 2
_READABLE_VERSIONS = ("1", "2")


def user_path(typed: str | Path) -> Path:
    """A path as a user typed it, with `~` or `~name` standing for a home folder."""
    path = Path(os.path.expanduser(typed))
    if "\0" in str(typed):
        raise UsageError(f"{str(typed)!r} is no path: it holds a null character.")
    if str(typed).startswith("~"):
        home = Path(typed).parts[0]
        if not os.path.isdir(os.path.expanduser(home)):
            raise UsageError(f"{typed} starts in the home folder {home}, and there is none.")
    return path


@contextmanager
def replacing(path: Path, backup: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds.

    The file that it replaces becomes `backup`.
    """
    scratch = path.with_name(f".partial.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if backup and path.exists():
            path.replace(backup)
        scratch.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(f"cannot write {path}: {error.strerror}.") from None
    finally:
        scratch.unlink(missing_ok=True)


def check_version(found: object, path: Path | str) -> None:
    if not str(found).isdecimal():
        raise DamagedFileError(f"{path} is damaged: it states no format version.")
    if str(found) not in _READABLE_VERSIONS:
        raise UsageError(
            f"{path} has format version {found}, and this release reads up to version "
            f"{FORMAT_VERSION}. Upgrade transferbench, or use another folder."
        )


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    content = _parse(path.read_bytes(), path)
    check_version(content.pop("format_version", None), path)
    return content


def write_jsonl(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as lines:
        lines.writelines(json.dumps(row) + "\n" for row in rows)


def read_jsonl(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as lines:
        yield from (_parse(line, path) for line in lines)


def _parse(text: bytes, path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        raise DamagedFileError(f"{path} is damaged: it is not valid JSON.") from None

"""Errors that the user can fix. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_NAMES_LISTED = 12


class UsageError(ValueError):
    """A request that cannot be carried out. The message gives the cause and the fix."""


class UnsuitedError(UsageError):
    """A method needs something that the task does not have, whatever its settings."""


class DataUnavailableError(UsageError):
    """A task's data is neither on this machine nor within reach."""


class DamagedFileError(UsageError):
    """A file that we wrote no longer reads as it should."""

    def __init__(self, damage: str, advice: str = "") -> None:
        super().__init__(f"{damage} {advice}".strip())
        self.damage = damage


def unknown(kind: str, name: str, valid: Iterable[str]) -> UsageError:
    """The error for a name that does not exist, pointing at the nearest one that does."""
    names = list(dict.fromkeys(valid))
    message = f"unknown {kind} {name!r}."
    if nearest := get_close_matches(name.lower(), names, n=1, cutoff=0):
        message += f" Did you mean {nearest[0]!r}?"
    if 1 < len(names) <= _MOST_NAMES_LISTED:
        message += f" Choose from: {', '.join(names)}."
    return UsageError(message)

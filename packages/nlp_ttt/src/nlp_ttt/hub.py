"""Repositories of the Hugging Face Hub, as folders on this machine."""

import sys
from pathlib import Path

from huggingface_hub import HfApi, snapshot_download
from huggingface_hub.utils import disable_progress_bars

_PATIENCE_SECONDS = 5


class HubError(Exception):
    """A repository is neither within reach nor in the cache."""


def fetch(repository: str, kind: str, patterns: list[str] | None = None) -> Path:
    """Download the files that match `patterns`, or without a network, find them in the cache."""
    if not sys.stderr.isatty():
        disable_progress_bars()
    cause = None
    try:
        # A download retries for minutes when there is no network, so ask a quick question first.
        HfApi().repo_info(repository, repo_type=kind, timeout=_PATIENCE_SECONDS)
    except Exception as error:  # Its HTTP library's errors share no base with its own.
        cause = error
    try:
        folder = snapshot_download(
            repository,
            repo_type=kind,
            allow_patterns=patterns,
            local_files_only=bool(cause),
        )
    except Exception as error:
        raise HubError(_brief(cause or error)) from None
    return Path(folder)


def _brief(error: Exception) -> str:
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"it answered with HTTP status {status}"
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__

"""Repositories of the Hugging Face Hub, as folders on this machine."""

import sys
from pathlib import Path, PurePosixPath

from huggingface_hub import HfApi, hf_hub_download, snapshot_download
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
        info = HfApi().repo_info(repository, repo_type=kind, timeout=_PATIENCE_SECONDS)
    except Exception as error:  # Its HTTP library's errors share no base with its own.
        cause = error
    try:
        if cause is None:
            # One file at a time, because mirrors of the Hub often lack the listing of a
            # repository's tree that `snapshot_download` asks for.
            for file in getattr(info, "siblings", None) or ():
                if patterns is None or any(_matches(file.rfilename, each) for each in patterns):
                    hf_hub_download(repository, file.rfilename, repo_type=kind)
        # This call only finds the folder. Unless it ignores every file, it refuses a folder that
        # lacks any, even a README, once another program has cached the repository's listing.
        folder = snapshot_download(
            repository, repo_type=kind, local_files_only=True, ignore_patterns="*"
        )
        return Path(folder)
    except Exception as error:
        raise HubError(_brief(cause or error)) from None


def _matches(name: str, pattern: str) -> bool:
    """`*.json` stands for the files at the top, and not for an export's copy in `onnx/`."""
    return PurePosixPath("/", name).match(f"/{pattern}")


def _brief(error: Exception) -> str:
    if status := getattr(getattr(error, "response", None), "status_code", None):
        return f"it answered with HTTP status {status}"
    return str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__

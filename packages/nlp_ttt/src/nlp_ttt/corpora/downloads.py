"""Downloads a pinned file once, checks it, and keeps it in a cache."""

import hashlib
import logging
import os
import sys
from pathlib import Path

import pooch
from requests import RequestException

from nlp_ttt.corpora.sources import Source
from transferbench import UsageError
from transferbench.errors import DataUnavailableError
from transferbench.storage.files import user_path

_GITHUB, _HUB = "https://raw.githubusercontent.com", "https://huggingface.co"
_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE = 5, 60
_CHUNK_BYTES = 2**16


def cache_folder() -> Path:
    named = os.environ.get("TRANSFERBENCH_CACHE")
    return user_path(named) if named else Path(pooch.os_cache("transferbench"))


def address(source: Source) -> str:
    mirror = os.environ.get("TRANSFERBENCH_MIRROR", "").rstrip("/")
    if mirror and not mirror.startswith(("http://", "https://")):
        raise UsageError(f"TRANSFERBENCH_MIRROR must begin with http:// or https://: {mirror!r}.")
    if source.host == "github":
        return f"{mirror or _GITHUB}/{source.repository}/{source.revision}/{source.path}"
    hub = os.environ.get("HF_ENDPOINT", "").rstrip("/") or mirror or _HUB
    return f"{hub}/datasets/{source.repository}/resolve/{source.revision}/{source.path}"


def is_intact(source: Source, path: Path) -> bool:
    """Whether `path` is there, and has the checksum of `source` if that is one of bytes."""
    algorithm, _, expected = source.checksum.partition(":")
    if not path.is_file() or algorithm == "examples":
        return path.is_file()
    content = path.read_bytes()
    if algorithm == "git":
        return hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() == expected
    return hashlib.new(algorithm, content).hexdigest() == expected


def download(source: Source, path: Path) -> None:
    """Put the file at `path`. One that is cut short or has the wrong checksum is not kept."""
    url, on_terminal = address(source), sys.stderr.isatty()
    fetch = pooch.HTTPDownloader(
        progressbar=on_terminal,
        chunk_size=_CHUNK_BYTES,
        timeout=(_SECONDS_TO_CONNECT, _SECONDS_OF_SILENCE),
    )

    def fetch_and_check(url: str, scratch: str, _: object) -> None:
        fetch(url, scratch, None)
        if not is_intact(source, Path(scratch)):
            raise UsageError(
                f"what came from {url} does not have the checksum {source.checksum}, and was not "
                "kept. Try again, or check TRANSFERBENCH_MIRROR."
            )

    if on_terminal:
        print(f"{source.corpus}: {path.name}", file=sys.stderr)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        path.unlink(missing_ok=True)
        pooch.retrieve(url, None, path.name, path.parent, downloader=fetch_and_check)
    except RequestException as error:
        raise DataUnavailableError(f"cannot download {url} ({_brief(error)}).") from None
    except OSError as error:
        raise UsageError(
            f"cannot write {path} ({error.strerror}). Name another folder in TRANSFERBENCH_CACHE."
        ) from None


def _brief(error: RequestException) -> str:
    if error.response is not None:
        return f"it answered with HTTP status {error.response.status_code}"
    return "the download was cut short" if "IncompleteRead" in str(error) else "no connection"

"""Finds a corpus: in the user's folder if there is one, and otherwise by downloading it."""

import hashlib
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nlp_ttt.corpora.downloads import cache_folder, download, is_intact
from nlp_ttt.corpora.sources import Source, notice, pinned_sources
from nlp_ttt.reading.rows import Columns, Row
from nlp_ttt.reading.tables import EXTENSIONS, read_table
from transferbench import UsageError
from transferbench.errors import DataUnavailableError
from transferbench.storage.files import user_path
from transferbench.storage.tables import as_number

_UPSTREAM = "upstream"


@dataclass(frozen=True)
class Corpus:
    """`name` is its folder under `--data-dir`, and its name in `sources.csv`.

    `arrange` takes a split's name and rows, and gives those that are used, in their order.
    """

    name: str
    columns: Columns
    arrange: Callable[[str, list[Row]], list[Row]] = lambda split, rows: rows

    def load(
        self, data_dir: str | None, *splits: str, optional: tuple[str, ...] = ()
    ) -> list[list[Row]]:
        """The rows of each of `splits`. One of `optional` that is not there has none."""
        if not data_dir:
            return self._download(splits, optional)
        root = user_path(data_dir)
        if not root.is_dir():
            raise UsageError(f"{root}, from --data-dir or TRANSFERBENCH_DATA, is not a folder.")
        return [self._find(root, split, split in optional) for split in splits]

    def _sources(self, split: str) -> list[Source]:
        wanted = self.name.lower(), split
        return [source for source in pinned_sources() if (source.corpus, source.split) == wanted]

    def _read(self, split: str, paths: list[Path]) -> list[Row]:
        rows = [row for path in paths for row in read_table(path, self.columns)]
        if paths and not rows:
            raise UsageError(f"{paths[0]} has no rows.")
        return self.arrange(split, rows)

    def _find(self, root: Path, split: str, optional: bool) -> list[Row]:
        names = [split + extension for extension in EXTENSIONS]
        folders = [p for p in root.iterdir() if p.name.lower() == self.name.lower() and p.is_dir()]
        found = sorted(p for folder in folders for p in folder.iterdir() if p.name.lower() in names)
        if len(found) > 1:
            raise UsageError(f"{found[0]} and {found[1]} are the same split. Keep one of them.")
        sources = self._sources(split)
        if found or (not folders and (found := _upstream_copies(root, sources))) or optional:
            return self._read(split, found)
        or_download = ", or leave out --data-dir and TRANSFERBENCH_DATA to download it"
        # A corpus that is partly there was meant to be used, so nothing may stand in for it.
        raise (UsageError if folders else DataUnavailableError)(
            f"{root} has no {self.name}/{split}.jsonl (or .csv, .tsv, .parquet, .conll, .conllu). "
            f"Put it there{or_download if sources else ''}."
        )

    def _download(self, splits: tuple[str, ...], optional: tuple[str, ...]) -> list[list[Row]]:
        required = [split for split in splits if split not in optional]
        advice = (
            f"Pass --data-dir DIR, where DIR/{self.name}/ holds a file for each of "
            f"{', '.join(required)}."
        )
        if not all(map(self._sources, required)):
            raise DataUnavailableError(f"{self.name} has no download. {advice}")
        cache = cache_folder() / _UPSTREAM
        sources = (source for split in splits for source in self._sources(split))
        missing = [one for one in sources if not is_intact(one, cache / one.relative_path)]
        try:
            for source in missing:
                download(source, cache / source.relative_path)
        except DataUnavailableError as error:
            raise DataUnavailableError(f"{error} {advice}") from None
        if missing:
            print(f"Downloaded {self.name} into {cache}. {notice(self.name)}", file=sys.stderr)
        return [self._read_cached(split, cache) for split in splits]

    def _read_cached(self, split: str, cache: Path) -> list[Row]:
        sources = self._sources(split)
        paths = [cache / source.relative_path for source in sources]
        if not (sources and sources[0].checksum.startswith("examples:")):
            return self._read(split, paths)
        # Nothing has vouched for the bytes, so a damaged file shows only now.
        try:
            rows = self._read(split, paths)
        except UsageError as error:
            paths[0].unlink(missing_ok=True)
            raise UsageError(f"{error} That download was not kept. Try again.") from None
        if sources[0].checksum != f"examples:{examples_digest(rows)}":
            print(
                f"warning: {paths[0]} does not hold the examples behind the published results, so "
                "runs on it get other ids. Delete it to download it again.",
                file=sys.stderr,
            )
        return rows


def _upstream_copies(root: Path, sources: list[Source]) -> list[Path]:
    """A data folder may hold the pinned files themselves, as the cache does."""
    paths = [root / _UPSTREAM / source.relative_path for source in sources]
    if not all(path.exists() for path in paths):
        return []
    for source, path in zip(sources, paths, strict=True):
        if not is_intact(source, path):
            raise UsageError(f"{path} does not have the checksum {source.checksum}.")
    return paths


def examples_digest(rows: list[Row]) -> str:
    """The same for the same rows in the same order, whichever format they were read from."""

    def content(row: Row, key: str) -> Any:
        if isinstance(row.cells[key], list):
            return row.tags(key)
        return as_number(row.cells[key]) if key in ("label", "score") else row.text(key)

    examples = [[content(row, key) for key in sorted(row.cells)] for row in rows]
    return hashlib.sha256(json.dumps(examples).encode()).hexdigest()

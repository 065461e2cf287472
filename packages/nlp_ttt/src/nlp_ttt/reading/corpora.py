"""Finds a corpus: in the user's folder if there is one, and otherwise on the Hub."""

from dataclasses import dataclass
from pathlib import Path

import datasets

from nlp_ttt.hub import HubError, fetch
from nlp_ttt.reading.rows import Columns, Row, as_rows
from nlp_ttt.reading.tables import EXTENSIONS, read_table
from transferbench import UsageError
from transferbench.errors import DataUnavailableError


@dataclass(frozen=True)
class Corpus:
    """`name` is its folder under `--data-dir`. On the Hub it is `subset` of `repository`."""

    name: str
    columns: Columns
    repository: str | None = None
    subset: str | None = None

    def load(
        self, data_dir: str | None, *splits: str, optional: tuple[str, ...] = ()
    ) -> list[list[Row]]:
        """The rows of each of `splits`. One of `optional` that is not there has none."""
        if not data_dir:
            return self._download(splits, optional)
        root = Path(data_dir).expanduser()
        if not root.is_dir():
            raise UsageError(f"{root}, from --data-dir or TRANSFERBENCH_DATA, is not a folder.")
        return [self._read(root, split, split in optional) for split in splits]

    def _read(self, root: Path, split: str, optional: bool) -> list[Row]:
        names = [split + extension for extension in EXTENSIONS]
        folders = [p for p in root.iterdir() if p.name.lower() == self.name.lower() and p.is_dir()]
        found = sorted(p for folder in folders for p in folder.iterdir() if p.name.lower() in names)
        if len(found) > 1:
            raise UsageError(f"{found[0]} and {found[1]} are the same split. Keep one of them.")
        if found:
            if not (rows := read_table(found[0], self.columns)):
                raise UsageError(f"{found[0]} has no rows.")
            return rows
        if optional:
            return []
        hub = ", or leave out --data-dir and TRANSFERBENCH_DATA to use the Hub"
        # A corpus that is partly there was meant to be used, so nothing may stand in for it.
        raise (UsageError if folders else DataUnavailableError)(
            f"{root} has no {self.name}/{split}.jsonl (or .csv, .tsv, .parquet, .conll, .conllu). "
            f"Put it there{hub if self.repository else ''}."
        )

    def _download(self, splits: tuple[str, ...], optional: tuple[str, ...]) -> list[list[Row]]:
        required = ", ".join(split for split in splits if split not in optional)
        advice = f"Pass --data-dir DIR, where DIR/{self.name}/ holds a file for each of {required}."
        if not self.repository:
            raise DataUnavailableError(f"{self.name} is not fetched from the Hub. {advice}")
        try:
            patterns = ["README.md", f"{self.subset}/*"] if self.subset else None
            folder = fetch(self.repository, "dataset", patterns)
            datasets.disable_progress_bars()
            loaded = datasets.load_dataset(str(folder), self.subset)
        except (HubError, FileNotFoundError) as error:
            raise DataUnavailableError(
                f"cannot get {self.repository} from the Hub ({error}). {advice}"
            ) from None
        return [
            as_rows(
                (
                    (f"{self.repository} {split}, row {n}", record)
                    for n, record in enumerate(loaded.get(split, ()), start=1)
                ),
                self.columns,
            )
            for split in splits
        ]

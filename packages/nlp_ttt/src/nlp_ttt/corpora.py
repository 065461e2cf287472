"""Finds a corpus: in the user's folder if there is one, and otherwise on the Hub."""

from dataclasses import dataclass
from pathlib import Path

import datasets

from nlp_ttt.hub import HubError, fetch
from nlp_ttt.tables import EXTENSIONS, Columns, Row, as_rows, read_table
from transferbench import UsageError
from transferbench.errors import DataUnavailableError


@dataclass(frozen=True)
class Corpus:
    """`name` is its folder under `--data-dir`, and `repository` its name on the Hub."""

    name: str
    repository: str
    columns: Columns
    splits: tuple[str, ...] = ("train", "validation", "test")

    def load(self, data_dir: str | None) -> dict[str, list[Row]]:
        if not data_dir:
            return self._download()
        root = Path(data_dir).expanduser()
        if not root.is_dir():
            raise UsageError(f"{root}, from --data-dir or TRANSFERBENCH_DATA, is not a folder.")
        return {split: read_table(self._file(root, split), self.columns) for split in self.splits}

    def _file(self, root: Path, split: str) -> Path:
        names = [split + extension for extension in EXTENSIONS]
        folders = [p for p in root.iterdir() if p.name.lower() == self.name and p.is_dir()]
        found = sorted(p for folder in folders for p in folder.iterdir() if p.name.lower() in names)
        if len(found) > 1:
            raise UsageError(f"{found[0]} and {found[1]} are the same split. Keep one of them.")
        if not found:
            # A corpus that is partly there was meant to be used, so nothing may stand in for it.
            raise (UsageError if folders else DataUnavailableError)(
                f"{root} has no {self.name}/{split}.jsonl (or .csv, .tsv, .parquet). Put it there, "
                "or leave out --data-dir and TRANSFERBENCH_DATA to use the Hub."
            )
        return found[0]

    def _download(self) -> dict[str, list[Row]]:
        try:
            folder = fetch(self.repository, "dataset")
            datasets.disable_progress_bars()
            loaded = datasets.load_dataset(str(folder))
        except (HubError, FileNotFoundError) as error:
            raise DataUnavailableError(
                f"cannot get {self.repository} from the Hub ({error}). Pass --data-dir DIR, where "
                f"DIR/{self.name}/ holds a file for each of {', '.join(self.splits)}."
            ) from None
        return {
            split: as_rows(
                (
                    (f"{self.repository} {split}, row {n}", r)
                    for n, r in enumerate(loaded[split], 1)
                ),
                self.columns,
            )
            for split in self.splits
        }

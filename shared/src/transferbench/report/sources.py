"""Finds the results under a folder, whether as runs or as the rows of a `results.csv`."""

import os
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from transferbench.errors import DamagedFileError, UsageError
from transferbench.planning.identity import read_identities
from transferbench.report.results import COLUMNS, Result, load_results, read_csv
from transferbench.storage.files import read_json
from transferbench.storage.store import Store

if TYPE_CHECKING:
    import pandas

_RUN_DEPTH = 4  # A run lies in OUT/SUITE/EXPERIMENT/METHOD/seed-N.


@dataclass(frozen=True, eq=False)
class Source:
    """The ended runs of one `--out` folder, or else the rows of its `results.csv`."""

    folder: Path
    results: list[Result]


def read_results(folder: str | os.PathLike[str]) -> "pandas.DataFrame":
    """The results under `folder`, at any depth, with the columns of `results.csv`.

    It warns of runs that are left out, and of runs that it found more than once.
    """
    sources, notes = find_sources(Path(os.path.expanduser(folder)))
    results = [result for source in sources for result in source.results]
    copies = Counter(tuple(result.labels.values()) for result in results)
    if repeated := sum(count > 1 for count in copies.values()):
        notes.append(f"{repeated} run(s) are in several folders under {folder}, and so repeat.")
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return as_frame(results)


def as_frame(results: list[Result]) -> "pandas.DataFrame":
    import pandas  # Half a second that no command needs.

    rows = [row for result in results for row in result.rows()]
    return pandas.DataFrame(rows, columns=list(COLUMNS)).astype({"value": float})


def find_sources(top: Path) -> tuple[list[Source], list[str]]:
    """Every source under `top`, in the order of their paths, and notes on what is left out."""
    if not top.is_dir():
        raise UsageError(f"{top} is not a folder.")
    for folder in (top, *top.resolve().parents):
        Store(folder).check_reportable()
    sources, notes, seen = [], [], set()
    for name, subfolders, files in os.walk(top, followlinks=True):
        folder = Path(name)
        if is_tuning := Store(folder).tuning_marker.name in files:
            notes.append(f"{folder} holds the trials of `transferbench tune`, and is left out.")
        if is_tuning or folder.resolve() in seen:
            subfolders.clear()
            continue
        seen.add(folder.resolve())
        subfolders[:] = sorted(child for child in subfolders if not child.startswith("."))
        if runs := Store(folder).folders():
            sources.append(Source(folder, load_results(Store(folder))))
            if unfinished := len(runs) - len(sources[-1].results):
                notes.append(f"{unfinished} run(s) in {folder} have not ended, and are left out.")
        elif "results.csv" in files:
            sources.append(Source(folder, read_rows(folder)))
    return sources or [_part_of_a_store(top)], notes


def read_rows(folder: Path) -> list[Result]:
    """The runs in `folder`'s `results.csv`, with what the files beside it say of their tasks."""
    identities, hashes = read_identities(folder), _format_1_hashes(folder / "tasks.json")
    return [
        replace(result, identity=identities.get(key), task_id=hashes.get(key, ""))
        for result in read_csv(folder / "results.csv")
        for key in [result.config["config_id"]]
    ]


def _format_1_hashes(path: Path) -> dict[str, str]:
    """In place of identities, that format kept a hash of the task of each `config_id`."""
    hashes = read_json(path).get("task_ids") if path.exists() else {}
    if not isinstance(hashes, dict):
        raise DamagedFileError(f"{path} is damaged: it has no valid 'task_ids'.")
    return {config_id: str(hashed) for config_id, hashed in hashes.items()}


def _part_of_a_store(top: Path) -> Source:
    """For a folder within an `--out` folder, such as one method's or one seed's."""
    whole = top.resolve()
    for depth, root in enumerate(whole.parents[:_RUN_DEPTH], start=1):
        if any(whole.glob("*/" * (_RUN_DEPTH - depth) + "status.json")):
            results = load_results(Store(root))
            return Source(
                top, [r for r in results if r.folder and r.folder.path.is_relative_to(whole)]
            )
    raise UsageError(
        f"{top} holds neither runs nor a results.csv. Give the --out folder of "
        "`transferbench run`, or a folder above it."
    )

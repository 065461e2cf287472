"""Reads what is to be compared: runs and published rows, at any depth under the given folders."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from transferbench.compare.claims import CLAIMS_FILE
from transferbench.compare.judging import Judgement, judge_claims
from transferbench.errors import UsageError
from transferbench.registry import Registry
from transferbench.report.labels import placed, with_tasks
from transferbench.report.published import matching_published, track_rows, tracks_of
from transferbench.report.results import Origin, Result
from transferbench.report.sources import Source, find_sources
from transferbench.storage.published import PUBLISHED
from transferbench.storage.store import DONE, slug

_CONFIGURATION = ("suite", "experiment", "preset", "method", "variant", "budget", "config_id")
_ROUNDING = 1e-9  # A spreadsheet saves no more digits than this leaves.


@dataclass
class Inputs:
    results: list[Result] = field(default_factory=list)
    claims: list[Judgement] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_inputs(folders: Sequence[Path], registry: Registry, published: bool = False) -> Inputs:
    """With `published`, the published rows that match those of `folders` come first."""
    inputs = Inputs()
    sources: dict[Path, Source] = {}
    for folder in folders:
        found, notes = find_sources(folder)
        if not any(result.status == DONE for source in found for result in source.results):
            raise UsageError(f"{folder} holds no run that has finished. Repeat its command first.")
        inputs.notes += notes
        sources |= {source.folder.resolve(): source for source in found}
    chosen = list(sources.values())
    if published:
        chosen[:0] = _published(chosen, registry, inputs.notes)
    results = []
    for place, source in enumerate(chosen):
        is_published = source.folder.resolve().is_relative_to(PUBLISHED)
        origin = Origin(place, "published" if is_published else str(source.folder), is_published)
        results += [replace(result, origin=origin) for result in source.results]
        if (path := source.folder / CLAIMS_FILE).exists():
            inputs.claims += judge_claims(path, with_tasks(source.results, registry))
    results = _merged(with_tasks(results, registry), inputs.notes)
    for name in dict.fromkeys(result.origin.name for result in results if not result.task_id):
        inputs.notes.append(
            f"{name} has rows that no identities.json describes. They meet only other such rows, "
            "and nothing shows that those had the same task settings and data."
        )
    inputs.results = placed(results, registry)
    inputs.claims = list(
        {(c.claim.suite, c.claim.claim, c.evidence): c for c in inputs.claims}.values()
    )
    return inputs


def _published(given: list[Source], registry: Registry, notes: list[str]) -> list[Source]:
    results = [result for source in given for result in source.results]
    # A track's rows all come, since its methods may differ in their budgets.
    tracks = tracks_of(results, registry)
    labels = {track.label for track in tracks}
    others = [result for result in results if result.config["preset"] not in labels]
    matches = matching_published(others, registry)
    if matches := [*matches, *(row for track in tracks for row in track_rows(track))]:
        return [Source(PUBLISHED, matches)]
    if not given:
        return find_sources(PUBLISHED)[0]
    notes.append(
        "No published row has the task settings, data, preset and budget of any of these runs, "
        "so none is compared with them."
    )
    folders = sorted({PUBLISHED / slug(result.config["suite"]) for result in results})
    return [source for path in folders if path.is_dir() for source in find_sources(path)[0]]


def _merged(results: list[Result], notes: list[str]) -> list[Result]:
    """Joins the seeds that several folders have of one configuration.

    A seed with the same scores counts once. Other scores for one seed are no further sample, since
    they share its random draws, so all of that folder's seeds stand apart as a repeat.
    """
    found: dict[tuple[Any, ...], dict[Origin, dict[int, Result]]] = defaultdict(dict)
    for result in results:
        key = tuple(result.config[name] for name in _CONFIGURATION)
        found[key].setdefault(result.origin, {})[result.config["seed"]] = result
    merged: list[Result] = []
    copies: dict[str, int] = defaultdict(int)
    for (_, experiment, _, method, variant, *_), by_origin in found.items():
        versions: list[dict[int, Result]] = []
        for origin, seeds in by_origin.items():
            if (version := next((v for v in versions if _agree(v, seeds)), None)) is None:
                versions.append(version := {})
                if len(versions) > 1:
                    notes.append(
                        f"{origin.name} repeats seeds of {f'{method} {variant}'.strip()} on "
                        f"{experiment} with other scores. The repeat is listed apart."
                    )
            first = next(iter(version.values()), None)
            is_repeat = version is not versions[0]
            copies[origin.name] += len(version.keys() & seeds.keys())
            for seed, result in seeds.items():
                # A repeat is known by the name of its first folder.
                named = first.origin if first and is_repeat else origin
                version.setdefault(seed, replace(result, origin=named, is_repeat=is_repeat))
        merged += [result for version in versions for result in version.values()]
    notes += [
        f"{count} run(s) in {name} have the same scores in an earlier folder, and count once."
        for name, count in copies.items()
        if count
    ]
    return merged


def _agree(first: dict[int, Result], second: dict[int, Result]) -> bool:
    return all(_same_scores(first[seed], second[seed]) for seed in first.keys() & second.keys())


def _same_scores(first: Result, second: Result) -> bool:
    """Whether two runs ended alike, apart from how long they took."""
    return first.status == second.status and all(
        math.isclose(first.finals[column], second.finals[column], rel_tol=_ROUNDING)
        for column in first.finals.keys() & second.finals.keys()
        if not column[0].endswith("seconds")
    )

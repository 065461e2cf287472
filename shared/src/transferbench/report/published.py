"""The published rows that a user's runs can be set beside."""

from transferbench.registry import Registry
from transferbench.report.labels import known_identities, published_identities, shared_task_ids
from transferbench.report.results import Result
from transferbench.report.sources import read_rows
from transferbench.storage.published import PUBLISHED
from transferbench.storage.store import slug
from transferbench.tracks import Track


def track_rows(track: Track) -> list[Result]:
    folders = {PUBLISHED / slug(stage.suite) for stage in track.stages}
    rows = (row for path in sorted(folders) if path.is_dir() for row in read_rows(path))
    return [row for row in rows if row.config["preset"] == track.label]


def tracks_of(results: list[Result], registry: Registry) -> list[Track]:
    presets = {result.config["preset"] for result in results}
    return [track for track in registry.tracks.values() if track.label in presets]


def matching_published(results: list[Result], registry: Registry) -> list[Result]:
    """Those with the task, data, preset and budget of one of `results`."""
    published = published_identities(results)
    known = known_identities(results, published)
    results = [result for result in results if result.config["config_id"] in known]
    # Most sweeps match nothing, and this much is known without reading rows or loading tasks.
    sizes = {(r.config["suite"], r.config["task"], r.config["budget"]) for r in results}
    candidates = {k: v for k, v in published.items() if (v.suite, v.task, v.budget) in sizes}
    if not candidates:
        return []
    ids = shared_task_ids(known | candidates, published, registry)

    def terms(result: Result) -> tuple[str | None, str, int]:
        config = result.config
        return ids.get(config["config_id"]), config["preset"], config["budget"]

    wanted = set(map(terms, results))
    suites = sorted({identity.suite for identity in candidates.values()})
    rows = (result for suite in suites for result in read_rows(PUBLISHED / slug(suite)))
    return [result for result in rows if terms(result) in wanted]

"""Works out what results do not state: which ran on the same task, and their places in tables."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from transferbench.planning.identity import Identity, read_identities, task_ids
from transferbench.registry import Registry
from transferbench.report.results import Result, identities_of, in_order
from transferbench.report.summary import shorten
from transferbench.storage.published import PUBLISHED
from transferbench.storage.store import slug

_TITLE_LABELS = ("suite", "experiment", "preset", "budget", "model", "variant")

Identities = Mapping[str, Identity]


def with_tasks(results: list[Result], registry: Registry) -> list[Result]:
    """`results` with their `task_id`s, and a `task_label` where one name covers several tasks."""
    published = published_identities(results)
    tasks = _tasks(known_identities(results, published), published, registry)
    ids = task_ids(tasks, Registry())
    # Format 1 kept only a hash of each task. Any run that has it and an identity translates it.
    translated = {
        hashed: ids[config_id]
        for result in results
        if (config_id := result.config["config_id"]) in ids
        for hashed in (result.task_id, result.identity and _format_1_hash(result.identity))
        if hashed
    }
    labelled = []
    models: dict[str, str] = {}
    for result in results:
        config = result.config
        task_id = ids.get(config["config_id"]) or translated.get(result.task_id, result.task_id)
        if task_id:  # It covers the model's files, so their path may be spelt in any way.
            config = config | {"model": models.setdefault(task_id, config["model"])}
        labelled.append(replace(result, config=config, task_id=task_id))
    return _told_apart(labelled, {ids[key]: task for key, task in tasks.items()})


def published_identities(results: Iterable[Result]) -> dict[str, Identity]:
    """Those of all published rows in the suites of `results`."""
    folders = {PUBLISHED / slug(result.config["suite"]) for result in results}
    return {key: value for folder in folders for key, value in read_identities(folder).items()}


def known_identities(results: list[Result], published: Identities) -> dict[str, Identity]:
    """Those of `results`. A `config_id` that is published needs nothing stored beside it."""
    keys = sorted({result.config["config_id"] for result in results})
    known = {**identities_of(results), **published}
    return {key: known[key] for key in keys if key in known}


def shared_task_ids(
    identities: Identities, published: Identities, registry: Registry
) -> dict[str, str]:
    """For each `config_id`, a hash that is equal where `source` and `shifted` mean the same."""
    return task_ids(_tasks(identities, published, registry), Registry())


def _tasks(identities: Identities, published: Identities, registry: Registry) -> Identities:
    """`identities` without their methods and further splits, with settings that compare.

    Bringing settings up to date imports the task's libraries, which takes seconds. Published ones
    name no paths, so they compare as they are unless the task gained a setting between them.
    """
    shapes, unpublished = defaultdict(set), set()
    for key, identity in identities.items():
        shapes[identity.suite, identity.task].add(frozenset(identity.task_settings))
        if key not in published:
            unpublished.add((identity.suite, identity.task))
    tasks = {}
    for key, identity in identities.items():
        name, entry = (
            (identity.suite, identity.task),
            registry.shelf(identity.suite).tasks.get(identity.task),
        )
        extra = entry.extra_tests if entry else ()
        settings = {k: value for k, value in identity.task_settings.items() if k not in extra}
        task = replace(identity, method="", task_settings=settings)
        tasks[key] = (
            task.updated(registry) if name in unpublished or len(shapes[name]) > 1 else task
        )
    return tasks


def _format_1_hash(identity: Identity) -> str:
    text = json.dumps([identity.task_settings, identity.fingerprints])
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _told_apart(results: list[Result], tasks: Mapping[str, Identity]) -> list[Result]:
    """`--set horizon=10` changes the task and none of its names, so the label must say it."""

    def names(result: Result) -> tuple[Any, ...]:
        return tuple(result.config[name] for name in _TITLE_LABELS)

    namesakes: dict[tuple[Any, ...], set[str]] = defaultdict(set)
    for result in results:
        namesakes[names(result)].add(result.task_id)
    labels = {key: _task_labels(ids, tasks) for key, ids in namesakes.items()}
    return [replace(r, task_label=labels[names(r)][r.task_id]) for r in results]


def _task_labels(ids: set[str], tasks: Mapping[str, Identity]) -> dict[str, str]:
    """For each task, the settings in which it differs from the others, or else its id."""
    if len(ids) == 1:
        return dict.fromkeys(ids, "")
    stated = {
        task_id: [
            f"{name}={json.dumps(value, separators=(',', ':'))}"
            for name, value in tasks[task_id].task_settings.items()
        ]
        for task_id in ids & tasks.keys()
    }
    labels = {
        task_id: shorten(" ".join(s for s in settings if not all(s in o for o in stated.values())))
        for task_id, settings in stated.items()
    }
    texts = list(labels.values())
    clear = {key: text for key, text in labels.items() if text and texts.count(text) == 1}
    return {task_id: clear.get(task_id, f"task={task_id or 'unknown'}") for task_id in ids}


def placed(results: list[Result], registry: Registry) -> list[Result]:
    """Sorts results from several folders, and gives rows the `report` entry that runs have.

    A method gets one position, and so one colour, whichever plugins each folder was made with.
    """
    methods: dict[str, list[str]] = {}
    variants: dict[tuple[str, str], int] = {}
    described = []
    for result in sorted(results, key=lambda result: result.config["method"]):
        config, shelf = result.config, registry.shelf(result.config["suite"])
        suite = registry.suites.get(config["suite"])
        experiment = shelf.experiments.get(config["experiment"])
        names = methods.setdefault(config["suite"], list(shelf.methods))
        if config["method"] not in names:
            names.append(config["method"])
        listed = list(experiment.variants) if experiment else []
        variant = config["variant"]
        later = len(listed) + variants.setdefault((config["experiment"], variant), len(variants))
        report = {
            "summary": experiment.summary if experiment else "",
            "step_unit": suite.step_unit if suite else "steps",
            "metrics": suite.metrics if suite else _shifted_metrics(result),
            "departures": {},
            **config.get("report", {}),
            "position": (
                names.index(config["method"]),
                listed.index(variant) if variant in listed else later,
            ),
        }
        described.append(replace(result, config={**config, "report": report}))
    return in_order(described)


def _shifted_metrics(result: Result) -> list[str]:
    return sorted(metric for metric, split in result.finals if split == "shifted")

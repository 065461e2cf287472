"""Finds planned runs among those stored or published, so that they keep their ids."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from transferbench.errors import DamagedFileError, UsageError
from transferbench.planning.identity import Identity, read_identities
from transferbench.planning.recipes import Recipe, Run, training_identity
from transferbench.registry import Registry
from transferbench.storage.published import PUBLISHED
from transferbench.storage.store import Store, slug


class _Known(NamedTuple):
    config_id: str
    training_id: str | None
    identity: Identity


def recognised(runs: list[Run], store: Store, registry: Registry) -> list[Run]:
    """`runs`, under the ids and model labels that `store` or else the published rows give them."""
    recipes = list(dict.fromkeys(run.recipe for run in runs))
    tasks = {(recipe.suite.name, recipe.labels["task"]) for recipe in recipes}
    configurations, trainings, models = defaultdict(list), defaultdict(list), defaultdict(list)
    for known in (*_stored(store), *_published({suite for suite, _ in tasks})):
        if (known.identity.suite, known.identity.task) in tasks:
            identity = known.identity.updated(registry)
            configurations[identity.key].append(known)
            if identity.model:
                models[identity.task_key].append(known)
            if known.training_id and (training := _training(known.identity, identity, registry)):
                trainings[training.key].append(known)

    def recognise(recipe: Recipe) -> Recipe:
        def with_its_data(candidates: list[_Known]) -> Iterator[_Known]:
            return (known for known in candidates if known.identity.had_data(recipe.fingerprints))

        identity = recipe.identity
        same = next(with_its_data(configurations[identity.key]), None)
        same_model = same or next(with_its_data(models[identity.task_key]), None)
        trained = with_its_data(trainings[training_identity(identity, recipe.method).key])
        return replace(
            recipe,
            labels=recipe.labels | ({"model": same_model.identity.model} if same_model else {}),
            known_id=same.config_id if same else None,
            stored_training_ids=tuple(dict.fromkeys(str(known.training_id) for known in trained)),
        )

    found = {recipe: recognise(recipe) for recipe in recipes}
    return [replace(run, recipe=found[run.recipe]) for run in runs]


def _stored(store: Store) -> list[_Known]:
    found: dict[str, _Known] = {}
    for folder in store.folders():
        with suppress(DamagedFileError):  # The sweep says so, and redoes that run.
            config = folder.config()
            # A whole identity, from a seed that was added later, says more than a partial one.
            if (key := config["config_id"]) not in found or found[key].identity.partial:
                training_id = config.get("training_id")
                known = _Known(key, training_id and slug(training_id), Identity.of_run(folder))
                if key not in found or not known.identity.partial:
                    found[key] = known
    return list(found.values())


def _published(suites: set[str]) -> Iterator[_Known]:
    for suite in suites:
        for config_id, identity in read_identities(PUBLISHED / slug(suite)).items():
            yield _Known(config_id, None, identity)


def _training(stored: Identity, updated: Identity, registry: Registry) -> Identity | None:
    """What a stored run trained, if today's code would still train the same."""
    if entry := registry.shelf(stored.suite).methods.get(stored.method):
        with suppress(UsageError, TypeError):  # Its settings no longer fit the class.
            return training_identity(updated, entry.load().from_values(stored.method_settings))
    return None

"""What makes two runs the same configuration, whichever release or command made them.

A new configuration's `config_id` is a hash of its identity. The hash alone cannot tell that a
stored run is the same, since a class may have gained settings in the meantime. So stored identities
are brought up to date and compared by content, and one that matches keeps its `config_id`.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from transferbench.errors import DamagedFileError
from transferbench.registry import Entry, Registry
from transferbench.settings import Settings
from transferbench.storage.files import FORMAT_VERSION, read_json, write_text
from transferbench.storage.store import RunFolder

IDENTITIES_FILE = "identities.json"


@dataclass(frozen=True, kw_only=True)
class Identity:
    """Everything that affects a run's results, except its seed.

    `device` is the kind of device. `versions` holds those of the `task`, the `method` and its
    `training` that are not 1. `model` is the label that the run goes by, and identifies nothing.
    Format 1 took fewer fingerprints, so an identity from it is `partial`. `parent` is the
    `config_id` of the finished run whose model this one starts from, if any.
    """

    suite: str
    task: str
    method: str
    task_settings: Mapping[str, Any]
    method_settings: Mapping[str, Any]
    fingerprints: Mapping[str, str]
    budget: int
    evaluations: int
    precision: str
    device: str
    processes: int = 1
    versions: Mapping[str, Any] = field(default_factory=dict)
    model: str = ""
    partial: bool = False
    parent: str = ""

    @classmethod
    def of_run(cls, folder: RunFolder) -> "Identity":
        config = folder.config()
        stored = {name: config[name] for name in cls.__dataclass_fields__ if name in config}
        stored["device"] = config["device"].partition(":")[0]
        fingerprints = folder.provenance()["data"]
        return cls(**stored, fingerprints=fingerprints, partial="versions" not in config)

    def updated(self, registry: Registry) -> "Identity":
        """As the installed classes would state it. A setting that they have gained since counts as
        having been at its default, which is the behaviour from before it existed."""
        shelf = registry.shelf(self.suite)
        return replace(
            self,
            task_settings=_updated(self.task_settings, shelf.tasks.get(self.task)),
            method_settings=_updated(self.method_settings, shelf.methods.get(self.method)),
        )

    @property
    def task_key(self) -> str:
        """Equal for equal tasks, apart from their data."""
        return _key(self.suite, self.task, self.task_settings, self.versions.get("task"))

    @property
    def conditions(self) -> tuple[Any, ...]:
        return self.budget, self.evaluations, self.precision, self.device, self.processes

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for equal configurations, apart from their data."""
        method = _key(self.method, self.method_settings, self.versions, self.parent)
        return self.task_key, self.conditions, method

    def had_data(self, fingerprints: Mapping[str, str]) -> bool:
        if self.partial:
            return self.fingerprints.items() <= fingerprints.items()
        return self.fingerprints == fingerprints

    def digest(self) -> str:
        content = [
            (self.suite, self.task, self.task_settings, self.fingerprints),
            (self.method, self.method_settings),
            (self.budget, self.evaluations, self.precision, self.device),
            *([self.processes] if self.processes > 1 else []),
            *([self.versions] if self.versions else []),
            *([self.parent] if self.parent else []),
        ]
        return _hash(json.dumps(content, sort_keys=True))


def identifying(settings: Mapping[str, Any], owner: type[Settings]) -> dict[str, Any]:
    """`settings` without those whose values do not tell one run from another."""
    ignored = owner.unidentifying_names()
    return {name: value for name, value in settings.items() if name not in ignored}


def task_ids(identities: Mapping[str, Identity], registry: Registry) -> dict[str, str]:
    """For each `config_id`, a hash that is equal for equal task settings and data."""
    by_task: dict[str, dict[str, Identity]] = defaultdict(dict)
    for config_id, identity in identities.items():
        by_task[identity.updated(registry).task_key][config_id] = identity
    ids = {}
    for task_key, group in by_task.items():
        whole = {_key(i.fingerprints): i.fingerprints for i in group.values() if not i.partial}
        for config_id, identity in group.items():
            # A partial identity belongs with a whole one only if no other fits it as well.
            fitting = [key for key, data in whole.items() if identity.had_data(data)]
            data_key = fitting[0] if len(fitting) == 1 else _key(identity.fingerprints)
            ids[config_id] = _hash(task_key + data_key)
    return ids


def read_identities(folder: Path) -> dict[str, Identity]:
    """Those of the rows in `folder`'s `results.csv`, by `config_id`, if they were kept."""
    if not (path := folder / IDENTITIES_FILE).exists():
        return {}
    try:
        return {key: Identity(**fields) for key, fields in read_json(path)["identities"].items()}
    except (KeyError, TypeError, AttributeError):
        raise DamagedFileError(f"{path} is damaged: it is not a list of identities.") from None


def write_identities(folder: Path, identities: Mapping[str, Identity]) -> None:
    """One to a line, so that a diff shows which configurations came and went."""
    lines = (f"{json.dumps(k)}: {json.dumps(asdict(identities[k]))}" for k in sorted(identities))
    opening = f'{{"format_version": {FORMAT_VERSION}, "identities": {{\n'
    write_text(folder / IDENTITIES_FILE, opening + ",\n".join(lines) + "\n}}\n")


def _updated(settings: Mapping[str, Any], entry: Entry | None) -> Mapping[str, Any]:
    if entry is None:
        return settings
    owner = entry.load()
    return identifying({**owner.defaults(), **settings}, owner)


def _key(*content: Any) -> str:
    """Text that is equal for equal values, whether a tuple or a list, and whether 1 or 1.0."""

    def number(text: str) -> float | int:
        return int(value) if (value := float(text)).is_integer() else value

    return json.dumps(json.loads(json.dumps(content), parse_float=number), sort_keys=True)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]

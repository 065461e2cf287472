"""Settings as users write them: in a YAML file, or as the text of a flag."""

from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from transferbench.errors import UsageError

MOST_BYTES = 1_000_000
MOST_LEVELS = 16
MOST_VALUES = 500_000


def read_config(path: Path) -> dict[str, Any]:
    """The `key: value` pairs of a YAML or JSON file."""
    try:
        with path.open("rb") as file:
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read --config {path}: {error.strerror}.") from None
    if len(text) > MOST_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MOST_BYTES:,} bytes.")
    values = load_yaml(text, str(path))
    if not isinstance(values, dict | None):
        raise UsageError(f"{path} must hold lines of the form `key: value`.")
    return {setting_name(str(key)): value for key, value in (values or {}).items()}


def setting_name(typed: str) -> str:
    """`Batch-Size` and `batch_size` are the same key. In `TASK/METHOD.KEY`, names keep `-`."""
    experiment, slash, rest = typed.strip().lower().rpartition("/")
    method, dot, key = rest.rpartition(".")
    return experiment + slash + method + dot + key.replace("-", "_")


def load_yaml(text: str | bytes, source: str) -> Any:
    """Plain values only, within limits on their number and depth. Errors name `source`."""
    try:
        check_yaml_size(text, source)
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise UsageError(f"{source} is not plain YAML: {' '.join(str(error).split())}") from None


def check_yaml_size(text: str | bytes, source: str) -> None:
    """Measure the document from its parser's events, before anything is built.

    An alias counts as all that it stands for, since ten lines of aliases to aliases can stand for
    a billion values, and an alias within its own anchor for infinitely many.
    """
    anchors: dict[str | None, tuple[int, int]] = {}  # The number of values, and of levels.
    unclosed: list[tuple[str | None, int]] = []  # A collection's anchor, and the values before it.
    deepest = [0]  # The deepest level reached within the document and each unclosed collection.
    values = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            anchors[event.anchor] = MOST_VALUES, 0
            unclosed.append((event.anchor, values))
            deepest.append(len(unclosed))
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), level = unclosed.pop(), deepest.pop()
            anchors[anchor] = values - before + 1, level - len(unclosed)
            deepest[-1] = max(deepest[-1], level)
        elif isinstance(event, yaml.AliasEvent):
            count, levels = anchors.get(event.anchor, (1, 0))
            values += count
            deepest[-1] = max(deepest[-1], len(unclosed) + levels)
        elif isinstance(event, yaml.ScalarEvent):
            values += 1
        if deepest[-1] > MOST_LEVELS:
            raise UsageError(f"{source} is nested more than {MOST_LEVELS} levels deep.")
        if values >= MOST_VALUES:
            raise UsageError(f"{source} has aliases that stand for over {MOST_VALUES:,} values.")


class _Loader(yaml.SafeLoader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            value = super().construct_object(node, deep)
        except (ValueError, KeyError, AttributeError, IndexError):
            # PyYAML lets Python's errors through, as for a thirteenth month or `!!bool maybe`.
            kind = node.tag.rpartition(":")[2]
            problem = f"{str(node.value)[:40]!r} is no valid {kind}. If it is text, quote it"
            raise yaml.MarkedYAMLError(problem=f"line {_line(node)}: {problem}.") from None
        # No setting is a date, so `out: 2026-12-01` names a folder.
        return node.value if node.tag.endswith(":timestamp") else value

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = Counter(setting_name(key.value) for key, _ in node.value if key.id == "scalar")
        if repeated := [key for key, count in keys.items() if count > 1]:
            raise yaml.MarkedYAMLError(problem=f"{repeated[0]} is given twice. Keep one.")
        return super().construct_mapping(node, deep)


def _line(node: yaml.Node) -> int:
    return node.start_mark.line + 1

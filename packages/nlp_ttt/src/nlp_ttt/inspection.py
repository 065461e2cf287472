"""`transferbench inspect`: what a run would read from a file, without the run."""

import json
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from nlp_ttt.experiments import CUSTOM
from nlp_ttt.problems import Problem
from nlp_ttt.reading.rows import ColumnError
from nlp_ttt.summary import class_counts, example_line, file_lines, split_line, token_shares
from nlp_ttt.task import Split
from nlp_ttt.tasks.custom import Custom, examples
from transferbench import UsageError
from transferbench.cli import assignments
from transferbench.errors import unknown
from transferbench.registry import Plugin

_UNLABELLED = "unlabelled"


def inspect(flags: dict[str, Any], plugins: Iterable[Plugin] = ()) -> None:
    """The file is read as `--train`, or with a fine-tuned model, as a `--test` for that model."""
    path, settings = flags["file"], assignments(flags, "set")
    settings |= {"model": flags["model"]} if "model" in flags else {}
    for name in settings.keys() - Custom.setting_names():
        raise unknown("setting", name, Custom.setting_names())
    head = Custom.from_values(settings).pretrained.problem if "model" in settings else None
    default_model = CUSTOM.presets["quick"].settings["model"]
    task = Custom.from_values({"model": default_model, **settings, "train": None if head else path})
    try:
        problem, (file,) = task.read([], [path], head)
        kind = problem.kind
    except ColumnError as error:
        if task.label_column or task.test_label_column or task.kind != "auto":
            raise
        try:
            problem, (file,) = replace(task, kind="language").read([], [path], None)
        except ColumnError:
            raise error from None
        kind = _UNLABELLED
    split = examples(file, problem, paired="pair" in file.header.used)
    shares = _shares(task, problem, split, must_succeed="model" in settings)
    account, (text, label) = file.account(), split.examples[0]
    if flags.get("json"):
        report = {
            "kind": kind,
            "rows": account.kept,
            "skipped": sum(account.skipped.values()),
            "skipped_for": account.skipped,
            "columns": account.header.used,
            "ignored": account.header.ignored,
            "classes": class_counts(problem, split.labels),
            "truncated": shares.get("truncated"),
            "unknown": shares.get("unknown"),
            "example": {**problem.shown(text), "label": label},
        }
        print(json.dumps(report, indent=2))
        return
    print(*file_lines([account]), f"Task: {kind}", sep="\n")
    print(
        split_line("file", problem, split.labels, shares),
        example_line(problem, text, label),
        sep="\n",
    )


def _shares(task: Custom, problem: Problem, split: Split, must_succeed: bool) -> dict[str, float]:
    """A file can be inspected without a network, unless the user has asked about a model."""
    try:
        return token_shares(task.tokenizer(problem), split.texts)
    except UsageError as error:
        if must_succeed:
            raise
        print(f"warning: no tokens were counted, because {error}", file=sys.stderr)
        return {}

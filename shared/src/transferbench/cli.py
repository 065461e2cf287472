"""The command line. Heavy libraries are imported only by the commands that need them."""

import argparse
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from rich.console import Console
from rich.table import Table

from transferbench.configs import setting_name
from transferbench.errors import UsageError, unknown
from transferbench.planning.request import Request, Tuning
from transferbench.registry import ALL_SUITES, Plugin, Registry, discover
from transferbench.storage.files import user_path
from transferbench.storage.published import published_experiments
from transferbench.storage.store import Store

_COMMANDS = {
    "run": "train an experiment's runs, then report on them",
    "tune": "search each method's settings, with equal trials, on seeds that are never reported",
    "list": "show the suites, experiments and methods",
    "report": "rebuild results.csv and report.html from a folder of runs",
    "compare": "put folders of runs, and published results, on one scale",
    "prefetch": "download the models and corpora of a run, for nodes without a network",
    "render": "film a finished run",
    "evaluate": "score finished runs under other settings, such as new contexts, without training",
    "continue": "train finished runs on to a larger budget, as new runs",
}
_RUN_FLAGS = {
    "--suite": ("NAME", "one from `transferbench list`, or all (required)"),
    "--experiment": ("NAME", "default: the suite's first in `transferbench list`"),
    "--preset": ("NAME", "smoke, quick (default), standard or paper"),
    "--methods": ("A,B", "default: the experiment's"),
    "--seeds": ("N", "how many seeds; default: the preset's"),
    "--first-seed": ("K", "run seeds K to K+N-1; default 0"),
    "--steps": ("N", "budget per run, in the suite's unit: environment or optimiser steps"),
    "--config": ("FILE", "a YAML file of settings and options; flags override it"),
    "--out": ("DIR", "default: runs/EXPERIMENT-PRESET; repeating a command resumes it"),
    "--device": ("NAME", "auto (default), cpu, cuda, cuda:N or mps"),
    "--precision": ("NAME", "auto (default: bf16 only where it is faster), fp32 or bf16"),
    "--backend": ("NAME", "fabric (default) or accelerate"),
    "--workers": ("N", "jobs at a time; default: one for each core, or up to four for each GPU"),
    "--launcher": ("NAME", "local (default) or slurm"),
    "--model": ("NAME_OR_DIR", "for tasks that take a pretrained model: on the Hub, or a folder"),
    "--train": ("FILE", "with --experiment custom: labelled data of the source domain"),
    "--test": ("FILE", "with --experiment custom: labelled data of a shift; may be repeated"),
    "--data-dir": ("DIR", "holds CORPUS/SPLIT.EXT; default: $TRANSFERBENCH_DATA, or downloads"),
    "--set": ("KEY=VALUE", "any other setting; METHOD.KEY=VALUE for one method"),
    "--grid": ("KEY=A,B", "run every value"),
}
_SEQUEL_FLAGS = ("--set", "--device", "--workers", "--launcher", "--data-dir", "--train", "--test")
_REPEATABLE = ("--test", "--set", "--grid")


def main(argv: Sequence[str] | None = None, plugins: Iterable[Plugin] = ()) -> int:
    """Run a command, with `plugins` registered beside the installed ones.

    Returns the exit status: 0 for success, 1 if a run failed, 2 for bad input, 130 on Ctrl-C
    and 143 on SIGTERM.
    """
    try:
        plugins = tuple(plugins)
        registry = discover(plugins)
        values = _parse(list(sys.argv[1:] if argv is None else argv), registry)
        command = values.pop("command")
        if command in registry.commands:
            registry.commands[command].load()(values, plugins)
        elif command == "list":
            _list(registry, values.get("suite", ALL_SUITES))
        elif command == "report":
            _report(user_path(values["dir"]), registry)
        elif command == "compare":
            _compare(values, registry)
        elif command == "render":
            _render(user_path(values["run"]), values.get("out"), plugins)
        elif command == "prefetch":
            _prefetch(_request(values), registry)
        elif command in ("evaluate", "continue"):
            return 0 if _sequel(values, registry, trains=command == "continue") else 1
        elif command == "tune":
            return 0 if _tune(values, registry) else 1
        elif not _run(values, registry):
            return 1
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as stop:
        print("Stopped. Repeat the command to continue.", file=sys.stderr)
        return 143 if isinstance(stop, _Terminated) else 130
    return 0


class _Terminated(KeyboardInterrupt):
    """SIGTERM stops a sweep as Ctrl-C does."""


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    def stop(*_: object) -> NoReturn:
        raise _Terminated

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")


def _parse(argv: list[str], registry: Registry) -> dict[str, Any]:
    """The arguments that were given, still as text: `Request` and the settings convert them."""
    summaries = _COMMANDS | {name: added.summary for name, added in registry.commands.items()}
    if argv and not argv[0].startswith("-") and argv[0] not in summaries:
        raise unknown("command", argv[0], summaries)
    parser = _Parser(prog="transferbench", description="Benchmark adaptation to unseen conditions.")
    commands = parser.add_subparsers(dest="command", required=True)
    parsers = {
        name: commands.add_parser(
            name,
            help=text,
            description=text,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        for name, text in summaries.items()
    }
    for name, added in registry.commands.items():
        added.arguments(parsers[name])
    run, tune, listing, report, compare, prefetch, render, *sequels = map(
        parsers.__getitem__, _COMMANDS
    )
    for command in (run, tune, prefetch):
        _add_run_flags(command, _RUN_FLAGS)
    for command, suffix in zip(sequels, ("evaluated", "continued"), strict=True):
        command.add_argument("runs", nargs="+", metavar="RUN", help="seed-N, or a folder of runs")
        command.add_argument(
            "--out", metavar="DIR", help=f"default: runs/EXPERIMENT-PRESET-{suffix}"
        )
        _add_run_flags(command, _SEQUEL_FLAGS)
    parsers["continue"].add_argument("--steps", metavar="N", required=True, help="the whole budget")
    run.add_argument("--track", metavar="NAME", help="in place of --suite: run it, and be ranked")
    run.add_argument("--dry-run", action="store_true", help="list the runs, and train nothing")
    tune.add_argument("--track", metavar="NAME", help="in place of --suite: tune on each task")
    tune.add_argument(
        "--trials", metavar="N", help=f"for each method; default {Tuning.trials}, or the track's"
    )
    tune.add_argument("--dry-run", action="store_true", help="say what would be searched")
    listing.add_argument("--suite", metavar="NAME", help="show this suite only")
    report.add_argument("dir", metavar="DIR", help="the --out folder of `run`")
    compare.add_argument("dirs", nargs="*", metavar="DIR", help="runs or rows, at any depth")
    compare.add_argument("--against", metavar="METHOD", help="default: the suite's baseline")
    compare.add_argument("--published", action="store_true", help="add the matching published rows")
    compare.add_argument("--out", metavar="DIR", default="comparison", help="default: comparison")
    render.add_argument("run", metavar="RUN", help="a run's folder, called seed-N")
    render.add_argument("--out", metavar="FILE", help="default: RUN/video.mp4")
    namespace, extra = parser.parse_known_args(argv)
    if extra and namespace.command in ("run", "tune") and extra[0].startswith("-"):
        known = [*_RUN_FLAGS, "--dry-run", "--track", *["--trials"] * (namespace.command == "tune")]
        raise unknown("flag", extra[0].partition("=")[0], known)
    if extra:
        parser.error(f"unexpected argument {extra[0]!r}")
    return vars(namespace)


def _add_run_flags(parser: argparse.ArgumentParser, flags: Iterable[str]) -> None:
    for flag in flags:
        metavar, text = _RUN_FLAGS[flag]
        action = "append" if flag in _REPEATABLE else "store"
        parser.add_argument(flag, action=action, metavar=metavar, help=text)


def _request(flags: dict[str, Any]) -> Request:
    config, settings, grid = flags.pop("config", None), assignments(flags, "set"), {}
    for key, values in _pairs(flags.pop("grid", []), "grid"):
        if key in grid:
            raise UsageError(f"--grid {key} is given twice. List its values once: {key}=A,B.")
        grid[key] = values
    if len(flags.get("test", ())) == 1:
        (flags["test"],) = flags["test"]
    return Request.layered(config, settings | flags, grid)


def assignments(flags: dict[str, Any], flag: str) -> dict[str, str]:
    """Take the `KEY=VALUE` texts of a repeated flag out of `flags`. A key's last value counts."""
    return dict(_pairs(flags.pop(flag, []), flag))


def _pairs(texts: list[str], flag: str) -> Iterator[tuple[str, str]]:
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals:
            raise UsageError(f"--{flag} takes key=value, not {text!r}.")
        yield setting_name(key), value


def _run(flags: dict[str, Any], registry: Registry) -> bool:
    # The names come first, so that a wrong one need not wait for the imports.
    track = registry.tracks[flags.pop("track")] if "track" in flags else None
    request = _request(flags)
    if not track:
        registry.chosen_suites(request.suite)

    from transferbench.execution.sweep import sweep, sweep_track

    with stopping_on_sigterm():
        done = sweep_track(track, request, registry) if track else sweep(request, registry)
    return done.succeeded


def _tune(flags: dict[str, Any], registry: Registry) -> bool:
    track = registry.tracks[flags.pop("track")] if "track" in flags else None
    if track and not track.trials:
        raise UsageError(
            f"the track {track.name} has nothing to tune on but its test data. "
            "See `transferbench --help` for the command that selects its settings."
        )
    tuning = Tuning.from_values({"trials": track.trials, **flags} if track else flags)
    flags.pop("trials", None)
    request = _request(flags)
    if not track:
        registry.chosen_suites(request.suite)

    from transferbench.tuning.tuner import tune, tune_track

    with stopping_on_sigterm():
        if track:
            return tune_track(track, request, tuning.trials, registry)
        return tune(request, tuning.trials, registry)


def _sequel(flags: dict[str, Any], registry: Registry, trains: bool) -> bool:
    folders = list(map(user_path, flags.pop("runs")))
    request = _request(flags)

    from transferbench.execution.sweep import sweep_sequels

    with stopping_on_sigterm():
        return sweep_sequels(folders, request, registry, trains).succeeded


def _prefetch(request: Request, registry: Registry) -> None:
    from transferbench.planning.plan import plan

    labels = (run.recipe.labels for run in plan(request, registry, stand_ins=False))
    for parts in dict.fromkeys((row["suite"], row["experiment"], row["model"]) for row in labels):
        print("Ready:", *filter(None, parts))


def _report(folder: Path, registry: Registry) -> None:
    from transferbench.report import write_report

    store = Store(folder)
    store.check_reportable()
    if not store.folders():
        raise UsageError(f"{folder} holds no runs. Give the --out folder of `transferbench run`.")
    with store.locked():
        write_report(store, registry)


def _compare(flags: dict[str, Any], registry: Registry) -> None:
    from transferbench.compare import compare

    folders, out = list(map(user_path, flags.get("dirs", []))), user_path(flags["out"])
    compare(folders, out, registry, flags.get("against"), flags.get("published", False))


def _render(folder: Path, out: str | None, plugins: Iterable[Plugin]) -> None:
    from transferbench.storage.saved import render

    path = user_path(out) if out else folder / "video.mp4"
    render(folder, path, plugins)
    print(f"Video: {path}")


def _list(registry: Registry, name: str) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for suite in registry.chosen_suites(name):
        shelf = registry.shelf(suite.name)
        console.print(f"{suite.name}: {suite.summary}", style="bold")
        untried = shelf.experiments.keys() - published_experiments(suite.name)
        for kind, entries in (("experiment", shelf.experiments), ("method", shelf.methods)):
            table = Table(kind, "", box=None, padding=(0, 0, 0, 2))
            table.columns[0].no_wrap = True
            for entry_name, entry in entries.items():
                is_untried = kind == "experiment" and entry_name in untried
                table.add_row(entry_name, entry.summary + " (smoke only)" * is_untried)
            console.print(table)
        console.print()
    console.print("smoke only: tested at the smoke size, with no published rows from a larger one.")
    for track in registry.tracks.values() if name == ALL_SUITES else ():
        console.print(f"--track {track.name}: {track.summary}")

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

from transferbench.errors import UsageError, unknown
from transferbench.planning.grids import parse_grid
from transferbench.planning.request import Request
from transferbench.registry import ALL_SUITES, Plugin, Registry, discover
from transferbench.settings import read_config, setting_name
from transferbench.storage.store import Store

_COMMANDS = {
    "run": "train an experiment's runs, then report on them",
    "list": "show the suites, experiments and methods",
    "report": "rebuild results.csv and report.html from a folder of runs",
    "compare": "put folders of runs, and published results, on one scale",
    "prefetch": "download the models and corpora of a run, for nodes without a network",
    "render": "film a finished metarl run",
}
_RUN_FLAGS = {
    "--suite": ("NAME", "rl, metarl, nlp or all (required)"),
    "--experiment": ("NAME", "default: the suite's first in `transferbench list`"),
    "--preset": ("NAME", "smoke, quick (default), standard or paper"),
    "--methods": ("A,B", "default: the experiment's"),
    "--seeds": ("N", "how many seeds; default: the preset's"),
    "--first-seed": ("K", "run seeds K to K+N-1; default 0"),
    "--steps": ("N", "budget per run: environment steps, or optimiser steps in nlp"),
    "--config": ("FILE", "a YAML file of settings and options; flags override it"),
    "--out": ("DIR", "default: runs/EXPERIMENT-PRESET; repeating a command resumes it"),
    "--device": ("NAME", "auto (default), cpu, cuda, cuda:N or mps"),
    "--precision": ("NAME", "auto (default: bf16 only where it is faster), fp32 or bf16"),
    "--backend": ("NAME", "fabric (default) or accelerate"),
    "--workers": ("N", "jobs at a time; default: one for each core, or for each GPU"),
    "--launcher": ("NAME", "local (default) or slurm"),
    "--model": ("NAME_OR_DIR", "nlp: a pretrained model on the Hub, or a folder"),
    "--train": ("FILE", "nlp, with --experiment custom: labelled data of the source domain"),
    "--test": ("FILE", "nlp, with --experiment custom: labelled data of the shifted domain"),
    "--data-dir": ("DIR", "nlp: holds CORPUS/SPLIT.EXT; default: $TRANSFERBENCH_DATA, or the Hub"),
}


def main(argv: Sequence[str] | None = None, plugins: Iterable[Plugin] = ()) -> int:
    """Run a command, with `plugins` registered beside the installed ones.

    Returns the exit status: 0 for success, 1 if a run failed, 2 for bad input, 130 on Ctrl-C
    and 143 on SIGTERM.
    """
    try:
        values = _parse(list(sys.argv[1:] if argv is None else argv))
        command = values.pop("command")
        if command == "list":
            _list(discover(plugins), values.get("suite", ALL_SUITES))
        elif command == "report":
            _report(Path(values["dir"]))
        elif command == "compare":
            _compare(values["dirs"], values["out"], discover(plugins))
        elif command == "render":
            _render(Path(values["run"]), values.get("out"), plugins)
        elif command == "prefetch":
            _prefetch(_request(values), discover(plugins))
        elif not _run(_request(values), discover(plugins)):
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
def _stopping_on_sigterm() -> Iterator[None]:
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


def _parse(argv: list[str]) -> dict[str, Any]:
    """The arguments that were given, still as text: `Request` and the settings convert them."""
    if argv and not argv[0].startswith("-") and argv[0] not in _COMMANDS:
        raise unknown("command", argv[0], _COMMANDS)
    parser = _Parser(prog="transferbench", description="Benchmark adaptation to unseen conditions.")
    commands = parser.add_subparsers(dest="command", required=True)
    run, listing, report, compare, prefetch, render = (
        commands.add_parser(
            name,
            help=text,
            description=text,
            allow_abbrev=False,
            argument_default=argparse.SUPPRESS,
        )
        for name, text in _COMMANDS.items()
    )
    for own in (run, prefetch):
        for flag, (metavar, text) in _RUN_FLAGS.items():
            own.add_argument(flag, metavar=metavar, help=text)
        own.add_argument("--set", action="append", metavar="KEY=VALUE", help="any other setting")
        own.add_argument("--grid", action="append", metavar="KEY=A,B", help="run every value")
    run.add_argument("--dry-run", action="store_true", help="list the runs, and train nothing")
    listing.add_argument("--suite", metavar="NAME", help="show this suite only")
    report.add_argument("dir", metavar="DIR", help="the --out folder of `run`")
    compare.add_argument("dirs", nargs="+", metavar="DIR", help="runs, or benchmarks/results")
    compare.add_argument("--out", metavar="DIR", required=True, help="for the page and its tables")
    render.add_argument("run", metavar="RUN", help="a run's folder, called seed-N")
    render.add_argument("--out", metavar="FILE", help="default: RUN/video.mp4")
    namespace, extra = parser.parse_known_args(argv)
    if extra and namespace.command == "run" and extra[0].startswith("-"):
        raise unknown(
            "flag", extra[0].partition("=")[0], [*_RUN_FLAGS, "--set", "--grid", "--dry-run"]
        )
    if extra:
        parser.error(f"unexpected argument {extra[0]!r}")
    return vars(namespace)


def _request(flags: dict[str, Any]) -> Request:
    values = read_config(Path(flags.pop("config"))) if "config" in flags else {}
    grid, own_grid = parse_grid(values.pop("grid", {})), parse_grid(_assignments(flags, "grid"))
    own = {**_assignments(flags, "set"), **flags}
    # The command line's choice for a key, one value or several, replaces the file's.
    values = {key: value for key, value in values.items() if key not in own_grid}
    grid = {key: value for key, value in grid.items() if key not in own} | own_grid
    return Request.parse({**values, "grid": grid, **own})


def _assignments(flags: dict[str, Any], flag: str) -> dict[str, str]:
    found = {}
    for assignment in flags.pop(flag, []):
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--{flag} takes key=value, not {assignment!r}.")
        found[setting_name(key)] = value
    return found


def _run(request: Request, registry: Registry) -> bool:
    registry.chosen_suites(request.suite)  # A wrong name need not wait for the imports.

    from transferbench.execution.sweep import sweep

    with _stopping_on_sigterm():
        return sweep(request, registry)


def _prefetch(request: Request, registry: Registry) -> None:
    from transferbench.planning.plan import plan

    labels = (run.recipe.labels for run in plan(request, registry, stand_ins=False))
    for parts in dict.fromkeys((own["suite"], own["experiment"], own["model"]) for own in labels):
        print("Ready:", *filter(None, parts))


def _report(folder: Path) -> None:
    from transferbench.report import write_report

    store = Store(folder)
    if not store.folders():
        raise UsageError(f"{folder} holds no runs. Give the --out folder of `transferbench run`.")
    with store.locked():
        write_report(store)


def _compare(folders: list[str], out: str, registry: Registry) -> None:
    from transferbench.compare import compare

    compare([Path(own).expanduser() for own in folders], Path(out).expanduser(), registry)


def _render(folder: Path, out: str | None, plugins: Iterable[Plugin]) -> None:
    from transferbench.storage.saved import render

    path = Path(out).expanduser() if out else folder / "video.mp4"
    render(folder, path, plugins)
    print(f"Video: {path}")


def _list(registry: Registry, name: str) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    for suite in registry.chosen_suites(name):
        shelf = registry.shelf(suite.name)
        console.print(f"{suite.name}: {suite.summary}", style="bold")
        for kind, entries in (("experiment", shelf.experiments), ("method", shelf.methods)):
            table = Table(kind, "", box=None, padding=(0, 0, 0, 2))
            table.columns[0].no_wrap = True
            for entry_name, entry in entries.items():
                table.add_row(entry_name, entry.summary)
            console.print(table)
        console.print()

"""Progress bars with time left. Where there is no terminal, occasional lines replace them."""

import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeRemainingColumn,
)

_LINE_SECONDS = 30.0


class Bars:
    """One bar for each label that is under way, on standard error."""

    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("left"),
            console=self._console,
            transient=True,
            refresh_per_second=2,
            speed_estimate_period=120,
            disable=not self._console.is_terminal,
        )
        self._bars: dict[str, TaskID] = {}
        self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._console.is_terminal:
            self._progress.stop()

    def show(self, label: str, done: float, total: float) -> None:
        if label not in self._bars:
            self._bars[label] = self._progress.add_task(label, total=total, completed=int(done))
        self._progress.update(self._bars[label], completed=done, total=total)
        if not self._console.is_terminal and time.monotonic() - self._last_line >= _LINE_SECONDS:
            self._last_line = time.monotonic()
            for bar in self._progress.tasks:
                seconds = bar.time_remaining
                left = "" if seconds is None else f", {timedelta(seconds=int(seconds))} left"
                self.say(f"{bar.description}: {bar.percentage:.0f}%{left}")

    def remove(self, label: str) -> None:
        if label in self._bars:
            self._progress.remove_task(self._bars.pop(label))

    def say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)

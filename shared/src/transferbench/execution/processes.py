"""Child processes that never outlive their parent, and teams of them for data parallelism."""

import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from torch import distributed

_PATIENCE = timedelta(days=1)  # The others wait while the first process evaluates.
# Slurm warns every process of a job. The leader needs its helpers to finish the present update.
_LEADERS_SIGNALS = (signal.SIGUSR2, signal.SIGTERM)


def follow_parent() -> None:
    """Call it first thing in a child. On Ctrl-C, it is the parent that ends its children."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def team(size: int, on_gpus: bool, assist: Callable[[], object]) -> Iterator[None]:
    """Within this, the present process leads `size - 1` others, each of which calls `assist`."""
    if size == 1:
        yield
        return
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        meeting = (size, on_gpus, Path(folder, "meeting"))
        helpers = [
            context.Process(target=_help, args=(assist, r, *meeting)) for r in range(1, size)
        ]
        try:
            # A child keeps its parent's blocked signals, and so is safe while it is starting up.
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, _LEADERS_SIGNALS)
            try:
                for helper in helpers:
                    helper.start()
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            with _joined(0, *meeting):
                yield
        finally:
            for helper in filter(lambda helper: helper.pid, helpers):
                helper.kill()
                helper.join()


def _help(assist: Callable[[], object], rank: int, size: int, on_gpus: bool, meeting: Path) -> None:
    follow_parent()
    for number in _LEADERS_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    with _joined(rank, size, on_gpus, meeting):
        assist()
        threading.Event().wait()  # Leaving early could cut off what the leader has yet to read.


@contextmanager
def _joined(rank: int, size: int, on_gpus: bool, meeting: Path) -> Iterator[None]:
    """The team meets through a file and talks over loopback, so nothing listens on the network."""
    loopback = "lo" if sys.platform == "linux" else "lo0"
    settings = {
        **dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)),
        **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(size)),
        **dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), loopback),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "0",
    }
    before = dict(os.environ)
    os.environ.update(settings)
    try:
        distributed.init_process_group(
            "nccl" if on_gpus else "gloo", meeting.as_uri(), _PATIENCE, size, rank
        )
        yield
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()
        os.environ.clear()
        os.environ.update(before)

"""Runs jobs as Slurm job arrays, through submitit. The folder must be one that the nodes share."""

import hashlib
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from transferbench.errors import UsageError
from transferbench.execution.jobs import Job
from transferbench.planning.request import Request
from transferbench.storage.files import write_text
from transferbench.storage.store import Store
from transferbench.training.trainer import Paused, pause

_LARGEST_ARRAY = 1000  # Slurm's default limit.
_MOST_TIMEOUTS = 100
_POLL_SECONDS = (1.0, 30.0)
_WARNING_SECONDS = 90
_GRACE_SECONDS = 60  # Of the warning, this much is for the trainer and the rest for the requeue.


def check(store: Store) -> None:
    if not find_spec("submitit"):
        raise UsageError('--launcher slurm needs submitit: pip install ".[slurm]".')
    if not shutil.which("sbatch"):
        raise UsageError("--launcher slurm needs Slurm's commands, and sbatch is not on the PATH.")
    if set(str(store.root.resolve())) & set("%\\\n\r"):
        raise UsageError("Slurm cannot use an --out whose path has a %, a \\ or a line break.")


def launch(jobs: list[Job], request: Request) -> None:
    """Submit `jobs` and wait for them. Each of their runs ends up marked as done or as failed."""
    import submitit

    store = jobs[0].store
    executor = submitit.SlurmExecutor(store.slurm_folder, max_num_timeout=_MOST_TIMEOUTS)
    executor.update_parameters(
        job_name=_name(store),
        partition=request.slurm_partition,
        account=request.slurm_account,
        qos=request.slurm_qos,
        gres=request.slurm_gres,
        # Slurm refuses a job that asks for GPUs in both ways.
        gpus_per_node=None if "gpu" in (request.slurm_gres or "") else request.slurm_gpus or None,
        signal_delay_s=_WARNING_SECONDS,
        cpus_per_task=request.slurm_cpus,
        mem=f"{round(1024 * request.slurm_memory_gb)}M",
        time=request.slurm_minutes,
        array_parallelism=request.workers or _LARGEST_ARRAY,
        stderr_to_stdout=True,
        wckey=None,
        additional_parameters={"requeue": True},
    )
    for job in jobs:
        job.start("cpu")  # The node replaces this machine's provenance with its own.
    submitted: list[Any] = []
    most, queued = request.slurm_max_jobs, 0
    while len(submitted) < len(jobs):
        if queued > most // 2:  # Topping up one job at a time would make an array of each.
            queued = wait(store, most // 2)
        wave = jobs[len(submitted) :][: min(most - queued, _LARGEST_ARRAY)]
        write_text(_marker(store), "Slurm may still hold jobs of this folder.\n")
        try:
            submitted += executor.submit_array(list(map(_Task, wave)))
        except submitit.core.utils.FailedJobError as error:
            raise UsageError(
                f"Slurm refused the jobs: {str(error).strip()}\nA site may need slurm_account or "
                "slurm_qos, or limit how many jobs are queued: see slurm_max_jobs."
            ) from None
        queued += len(wave)
        print(f"Submitted {len(submitted)} of {len(jobs)} jobs as {_name(store)}.", file=sys.stderr)
    wait(store)
    for job, slurm_job in zip(jobs, submitted, strict=True):
        job.close(
            f"Slurm job {slurm_job.job_id} ended without a result. See {slurm_job.paths.stdout}."
        )


def wait(store: Store, at_most: int = 0) -> int:
    """Until Slurm holds `at_most` jobs of this folder, whenever they were submitted.

    Returns how many it holds. Ctrl-C cancels them.
    """
    if not (_marker(store).exists() and shutil.which("squeue")):
        return 0
    selection = ["--me", "--name", _name(store)]
    shortest, longest = _POLL_SECONDS
    started, shown = time.monotonic(), None
    try:
        while True:
            # Without --all, jobs in hidden partitions would look finished.
            command = ["squeue", *selection, "--all", "--noheader", "--array", "--format", "%i"]
            answer = subprocess.run(command, capture_output=True, text=True)
            queued = len(answer.stdout.split())
            if not answer.returncode and queued <= at_most:
                if not queued:
                    _marker(store).unlink()
                return queued
            # A controller that is out of reach for a while says nothing about the jobs.
            news = answer.stderr.strip() or f"{queued} jobs left on Slurm."
            if news != shown:
                print(shown := news, file=sys.stderr)
            time.sleep(min(longest, max(shortest, (time.monotonic() - started) / 20)))
    except KeyboardInterrupt:
        subprocess.run(["scancel", *selection], check=False)
        raise


def _marker(store: Store) -> Path:
    return store.slurm_folder / "submitted.txt"


def _name(store: Store) -> str:
    return f"transferbench-{hashlib.sha256(bytes(store.root.resolve())).hexdigest()[:12]}"


class _Task:
    """What runs on a node."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __call__(self) -> None:
        # submitit would requeue at once, in mid-update. Let the trainer save a checkpoint first.
        received: list[int] = []

        def note(number: int, frame: Any) -> None:
            received.append(number)
            pause.set()
            signal.alarm(_GRACE_SECONDS)

        def stop_waiting(number: int, frame: Any) -> None:
            """A long evaluation would outlast the warning, so the last checkpoint has to do."""
            raise Paused

        signal.signal(signal.SIGALRM, stop_waiting)
        requeue: Any = signal.signal(signal.SIGUSR2, note)
        signal.signal(signal.SIGTERM, note)
        job = self.job.remaining()
        if not job.runs:
            return
        try:
            job.start(job.runs[0].recipe.device)
            job.close(job.attempt(lambda *_: None))
            signal.alarm(0)
        except Paused:
            signal.alarm(0)
            # After SIGTERM alone, Slurm knows whether the job was pre-empted or cancelled.
            if signal.SIGUSR2 in received:
                requeue(signal.SIGUSR2, None)
            sys.exit(128 + signal.SIGTERM)

    def checkpoint(self) -> Any:
        """What submitit runs after a requeue: the same, which finds its checkpoint on disk."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self)
